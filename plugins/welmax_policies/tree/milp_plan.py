"""What the tree MILP starts from. Its own relaxation is weak, so easier problems come first."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

import welmax as wm
from welmax_policies.milp import Formulation, Value, distinct_rows
from welmax_policies.tree.milp_subsets import SubsetSplits
from welmax_policies.tree.relaxations import Relaxations
from welmax_policies.tree.rule import Leaf, Split, TreeRule
from welmax_policies.tree.translate import binning_notes, to_rule
from welmax_solvers.trees.axes import ABOVE_LAST, UNORDERED, Axes, prepare
from welmax_solvers.trees.milp import TreeModel, count_entries
from welmax_solvers.trees.polish import Polisher
from welmax_solvers.trees.tree import Codes, Fork, Node

if TYPE_CHECKING:
    from welmax_policies.tree.policy_class import Tree

MAX_ENTRIES = 10_000_000
SLOW_ENTRIES = 30_000

SHRINK = "Lower depth or max_bins, list fewer features, or keep to a single budget."


class Plan:
    def __init__(self, policy_class: "Tree", problem: wm.Problem) -> None:
        self.policy_class, self.problem = policy_class, problem
        self.axes = _axes(policy_class, problem)
        self.groups = distinct_rows(self.axes.codes.T)[1]
        distinct = int(self.groups.max()) + 1
        self.depth = min(policy_class.depth, distinct - 1)
        self.entries = count_entries(distinct, len(self.axes), problem.arms, self.depth)
        self.amounts = np.concatenate([problem.gains[None], problem.loads])
        self.start: wm.Rule | None = None
        self.value, self.bound = -math.inf, problem.ceiling
        self.notes = binning_notes(policy_class)
        priced = len(problem.limits) > 0 and self.depth > 1
        self._polish(0, problem.control.sharing(0.1) if priced else problem.control)
        # Without constraints the model stands alone, which makes it a check on the other solver.
        if priced:
            self._relax()
        elif len(problem.limits) and not problem.control.stopped():
            self._split_categories()

    @property
    def proved(self) -> bool:
        return self.bound <= self.value + wm.TOLERANCE * self.problem.scale / 2

    def early_answer(self) -> wm.Answer | None:
        """The answer, where building the model would add nothing."""
        control, bound = self.problem.control, max(self.bound, self.value)
        if self.proved:
            return wm.Answer(self.start, bound, True, self.notes)
        if control.stopped():
            return wm.Answer(self.start, bound, False, self.notes)
        if self.entries > MAX_ENTRIES and self.start is not None:
            note = f"The problem is too large for a proof. {SHRINK}"
            return wm.Answer(self.start, bound, False, (*self.notes, note))
        if self.entries > SLOW_ENTRIES and control.remaining() == math.inf:
            control.say(
                f"Proving the best {self.policy_class} as a MILP may take hours. {SHRINK} "
                "With a time limit, or on Ctrl-C, you get the best tree so far and its gap."
            )
        return None

    def formulation(self) -> Formulation:
        if self.entries > MAX_ENTRIES:
            raise wm.InputError(
                f"The MILP of {self.policy_class} would have about {self.entries:,} entries, and the limit "
                f"is {MAX_ENTRIES:,}. {SHRINK}"
            )
        built = TreeModel(self.axes, self.groups, self.problem.arms, self.depth, self.policy_class.min_leaf)

        def decode(value: Value) -> TreeRule:
            return self.rule(built.decode(value(built.uses), value(built.sends), value(built.picks)))

        return Formulation(
            built.model,
            built.assignment,
            decode,
            self.groups,
            start=self.start,
            bound=self.bound,
            encode=lambda rule: built.encode(self.node(rule.root)),
            notes=self.notes,
        )

    def rule(self, tree: Node) -> TreeRule:
        return to_rule(tree, self.axes, self.policy_class, self.problem)

    def node(self, node: Split | Leaf, rows: Codes | None = None) -> Node:
        """The tree on the axes that treats the training rows as the rule does."""
        if isinstance(node, Leaf):
            return node.arm
        rows = np.arange(len(self.groups), dtype=np.int32) if rows is None else rows
        left = node.goes_left(self.problem.X)[rows]
        sides = (
            (self.node(node.left, rows[left]), rows[left]),
            (self.node(node.right, rows[~left]), rows[~left]),
        )
        for axis in np.flatnonzero(self.axes.feature == node.feature).tolist():
            for (first, low), (second, high) in (sides, sides[::-1]):
                codes = self.axes.codes[axis, low]
                if self.axes.role[axis] == UNORDERED:
                    return Fork(axis, tuple(np.unique(codes).tolist()), first, second)
                if codes.max() < self.axes.codes[axis, high].min():
                    return Fork(axis, int(codes.max()), first, second)
        raise AssertionError("every split of a fitted tree is a cut on some axis")

    def _polish(self, tree: Node, control: wm.Control) -> None:
        problem, min_leaf = self.problem, self.policy_class.min_leaf
        polisher = Polisher(self.axes, self.amounts, problem.limits, self.depth, min_leaf, control.stopped)
        self._offer(self.rule(polisher.polish(tree)))

    def _offer(self, rule: wm.Rule | None, bound: float = math.inf) -> None:
        if rule is not None and self.problem.feasible(rule) and self.problem.value(rule) > self.value:
            self.start, self.value = rule, self.problem.value(rule)
        self.bound = min(self.bound, bound)
        self.problem.control.report(self.start, max(self.bound, self.value))

    def _split_categories(self) -> None:
        """The local search has tried every other single split, so this settles a depth of 1."""
        splits = SubsetSplits(self.problem, self.axes, self.policy_class.min_leaf, self.rule)
        bound = self.value
        for answer in splits.answers() if self.depth else ():
            self._offer(answer.rule)
            bound = max(bound, answer.bound)
        self._offer(None, bound)

    def _relax(self) -> None:
        control, relaxations = self.problem.control, Relaxations(self.policy_class, self.problem)
        for found in relaxations.priced(control.sharing(0.4)):
            self._offer(*found)
        polishing = control.sharing(0.3)
        for leader in relaxations.leaders():
            self._polish(self.node(leader.root), polishing)
        if self.proved or len(self.problem.limits) == 1:
            return
        for rule, bound in relaxations.blended(control.sharing(0.9)):
            self._offer(rule, bound)
            if isinstance(rule, TreeRule) and not self.proved:
                self._polish(self.node(rule.root), control)
            if self.proved:
                return


def _axes(policy_class: "Tree", problem: wm.Problem) -> Axes:
    """The model gives each level its own variable, so one unordered axis holds all of a category's subsets."""
    categorical = [column.categorical for column in problem.columns]
    axes = prepare(
        problem.X, categorical, problem.gains, policy_class.max_bins, exact_levels=3, unordered=True
    )
    return replace(axes, each=tuple(axis for axis in axes.each if axis.role != ABOVE_LAST))
