"""The compiled search, as a solver."""

import itertools
from dataclasses import dataclass
from typing import TYPE_CHECKING

import welmax as wm
from welmax_policies.tree.translate import binning_notes, to_rule

if TYPE_CHECKING:
    from welmax_policies.tree.policy_class import Tree

_WORTH_SHARING = 2e9
"""In rows × features^depth, with a factor for the cuts of each level above the last two."""


@dataclass(frozen=True)
class BranchAndBound(wm.Solver):
    root_features: range | None = None
    """On a cluster, this worker's share of the first split."""

    name = "branch-and-bound"
    max_constraints = 1
    categories = True
    missing = True

    def solve(self, policy_class: "Tree", problem: wm.Problem) -> wm.Answer:
        from welmax_solvers.trees.solve import Outcome, solve

        def answer(outcome: Outcome) -> wm.Answer:
            rule = (
                None if outcome.tree is None else to_rule(outcome.tree, outcome.axes, policy_class, problem)
            )
            notes = binning_notes(policy_class) + _subset_notes(policy_class, problem, outcome.skipped)
            return wm.Answer(rule, outcome.bound, outcome.finished, notes)

        def report(outcome: Outcome) -> None:
            problem.control.report(answer(outcome).rule, outcome.bound)

        outcome = solve(
            problem.X,
            [column.categorical for column in problem.columns],
            problem.gains,
            problem.control,
            depth=policy_class.depth,
            min_leaf=policy_class.min_leaf,
            max_bins=policy_class.max_bins,
            budget=(problem.loads[0], float(problem.limits[0])) if len(problem.limits) else None,
            root_features=self.root_features,
            report=report if problem.control.listener else None,
        )
        return answer(outcome)

    def parts(self, policy_class: "Tree", problem: wm.Problem, workers: int) -> list[wm.Solver]:
        (rows, features), depth = problem.X.shape, policy_class.depth
        cuts = min(rows**0.5, policy_class.max_bins or rows)
        if depth < 2 or len(problem.limits) or rows * features**depth * cuts ** (depth - 2) < _WORTH_SHARING:
            return [self]
        count = min(workers, features)
        ends = [features * part // count for part in range(count + 1)]
        return [BranchAndBound(range(start, end)) for start, end in itertools.pairwise(ends)]


def _subset_notes(policy_class: "Tree", problem: wm.Problem, skipped: tuple[int, ...]) -> tuple[str, ...]:
    if not skipped:
        return ()
    names = ", ".join(repr(problem.columns[feature].name) for feature in skipped)
    where = "" if policy_class.min_leaf > 1 or len(problem.limits) else " above the last split"
    return (
        f"There are too many levels in {names} to try every subset{where}, so there they were split in order "
        "of mean gain. Merge rare levels to get a proof.",
    )
