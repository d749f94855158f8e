"""From a search's tree, which cuts integer codes, to a rule in the user's values."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

import welmax as wm
from welmax_policies.tree.rule import Leaf, Split, TreeRule
from welmax_solvers.trees.tree import Fork, Node

if TYPE_CHECKING:
    from welmax_policies.tree.policy_class import Tree
    from welmax_solvers.trees.axes import Axes


def to_rule(tree: Node, axes: "Axes", policy_class: "Tree", problem: wm.Problem) -> TreeRule:
    """Splits that leave a side empty, or that give both sides one arm, are dropped."""
    return TreeRule(
        root=_translate(tree, np.arange(len(problem.X), dtype=np.int32), axes, policy_class, problem)
    )


def _translate(
    node: Node, rows: NDArray[np.int32], axes: "Axes", policy_class: "Tree", problem: wm.Problem
) -> Split | Leaf:
    # Not a closure: a recursive one is a reference cycle, which would keep the arrays alive after the search.
    translate = partial(_translate, axes=axes, policy_class=policy_class, problem=problem)
    if not isinstance(node, Fork):
        return Leaf(arm=int(node))
    goes_left = axes.goes_left(node, rows)
    sides = rows.compress(goes_left), rows.compress(~goes_left)
    if not len(sides[0]) or not len(sides[1]):
        return translate(node.left if len(sides[0]) else node.right, rows)
    left, right = translate(node.left, sides[0]), translate(node.right, sides[1])
    if isinstance(left, Leaf) and left == right:
        return left
    feature = int(axes.feature[node.axis])
    column, x = problem.columns[feature], problem.X[:, feature]
    values = [x[side] for side in sides]
    gaps = [np.isnan(side) for side in values]
    if gaps[0].all():
        left, right, sides, values, gaps = right, left, sides[::-1], values[::-1], gaps[::-1]
    heavier = int(problem.weights[sides[1]].sum() > problem.weights[sides[0]].sum())
    missing = next((side for side in (0, 1) if gaps[side].any()), heavier)
    threshold, levels = None, None
    if column.categorical:
        seen = [set(side[~gap].astype(int).tolist()) for side, gap in zip(values, gaps, strict=True)]
        seen[heavier] |= set(range(len(column.levels))) - seen[1 - heavier]
        levels = tuple(sorted(seen[0])), tuple(sorted(seen[1]))
    elif not gaps[1].all():
        if policy_class.max_bins:  # keep to the edges of the bins, which all nodes share
            everywhere = axes.goes_left(node)
            values = [x[everywhere], x[~everywhere]]
        threshold = column.between(np.fmax.reduce(values[0]), np.fmin.reduce(values[1]))
    return Split(
        feature=feature,
        threshold=threshold,
        levels=levels,
        missing="right" if missing else "left",
        left=left,
        right=right,
    )
