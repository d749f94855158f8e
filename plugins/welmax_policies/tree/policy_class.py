"""Policy trees."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field, PositiveInt

import welmax as wm
from welmax_policies.tree.branch_and_bound import BranchAndBound
from welmax_policies.tree.milp import TreeMilp
from welmax_policies.tree.rule import TreeRule

MAX_DEPTH = 12


@dataclass(frozen=True)
class Tree(wm.PolicyClass):
    """At most `depth` yes-or-no questions, each about one feature, lead to an arm.

    Every leaf holds at least `min_leaf` of the rows that the tree is fitted on. With `max_bins`, a number
    is split only between at most that many quantile bins.
    """

    depth: Annotated[int, Field(ge=0, le=MAX_DEPTH)] = 2
    features: tuple[str | int, ...] | None = None
    min_leaf: PositiveInt = 1
    max_bins: Annotated[int, Field(ge=2)] | None = None

    name = "tree"
    rule = TreeRule
    solvers = (BranchAndBound(), TreeMilp())

    def vc_dimension(self, columns: Sequence[wm.Column], rows: int) -> float:
        """The most points that the trees could shatter, by counting the trees that differ on them."""

        def log2_trees(points: int) -> float:
            # Missing values can go to either side of each threshold.
            thresholds = 2 * min(points, self.max_bins or points)
            splits = sum(2 ** min(len(c.levels), points) if c.categorical else thresholds for c in columns)
            leaves: int = 2**self.depth
            return leaves + (leaves - 1) * math.log2(max(1, splits))

        points = max(1, rows)
        while points > (most := int(log2_trees(points))):
            points = most
        return points
