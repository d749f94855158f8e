"""Cells under any constraints: a binary for each cell and arm."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

import welmax as wm
from welmax_policies.cells.grid import Grid, Subset
from welmax_policies.cells.rule import CellsRule
from welmax_policies.cells.search import best_subset
from welmax_policies.milp import Formulation, MilpSolver, Value, distinct_rows, group_sums
from welmax_solvers.cells.greedy import fill

if TYPE_CHECKING:
    from welmax_policies.cells import Cells

MAX_JOINT_ENTRIES = 50_000_000
"""People × arms × subsets, for the one model over all subsets that export needs."""


class CellsMilp(MilpSolver):
    categories = True
    missing = True

    def formulate(self, policy_class: "Cells", problem: wm.Problem) -> Formulation:
        grid = Grid(policy_class, problem)
        if grid.subset_count > max(1, MAX_JOINT_ENTRIES // problem.gains.size):
            raise wm.InputError(
                f"One model over all {grid.subset_count:,} subsets of features is too large to export. "
                "List fewer features or lower max_features."
            )
        return _formulation(grid, list(grid.subsets()), problem)

    def solve(
        self,
        policy_class: "Cells",
        problem: wm.Problem,
        backend: str = "highs",
        export: str | os.PathLike[str] | None = None,
    ) -> wm.Answer:
        """A small model for each promising subset is far quicker than one model over them all."""
        if export is not None or (policy_class.max_features or len(problem.columns)) >= len(problem.columns):
            return super().solve(policy_class, problem, backend, export)
        from welmax_policies.milp.search import search

        grid = Grid(policy_class, problem)
        # One subset's bounds say nothing about the class, so they are not passed on.
        quiet = replace(problem, control=replace(problem.control, listener=None))

        def solve_one(subset: Subset) -> wm.Answer:
            return search(_formulation(grid, [subset], problem), quiet, backend, None)

        return best_subset(grid, problem, solve_one)


def _formulation(grid: Grid, subsets: Sequence[Subset], problem: wm.Problem) -> Formulation:
    from scipy import sparse

    from welmax_solvers import milp

    cells, places = zip(*map(grid.cells, subsets), strict=True)
    counts = [len(each) for each in cells]
    owner = np.repeat(np.arange(len(subsets)), counts)
    # A group is the people who share a cell in every subset.
    if len(subsets) == 1:
        rows, groups = np.arange(counts[0])[:, None], places[0]
    else:
        rows, groups = distinct_rows(np.column_stack(places) + np.cumsum([0, *counts[:-1]]))
    entries = np.ones(rows.size), rows.ravel(), np.arange(len(rows) + 1) * len(subsets)
    member = sparse.csr_array(entries, shape=(len(rows), len(owner)))

    model = milp.Model()
    used, gets = model.binary(len(subsets)), model.binary((len(owner), problem.arms))
    model.add(used.sum() == 1, gets.sum(axis=1) == used[owner])

    def decode(value: Value) -> CellsRule:
        k = int(value(used).argmax())
        return grid.rule(subsets[k], cells[k], value(gets)[owner == k].argmax(axis=1))

    gains, loads = (group_sums(table, places[0], counts[0]) for table in (problem.gains, problem.loads))
    greedy = fill(gains, loads, problem.limits, problem.control.sharing(0.5))
    return Formulation(model, member @ gets, decode, groups, start=grid.rule(subsets[0], cells[0], greedy))
