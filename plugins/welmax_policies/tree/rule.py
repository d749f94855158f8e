"""A fitted tree."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, NonNegativeInt, model_validator

import welmax as wm

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Test = wm.Interval | wm.OneOf
Path = dict[int, Test]
"""The splits above a node, as one test for each feature."""


class Branch(NamedTuple):
    test: Test
    """Without the levels and missing values that cannot reach it."""
    child: "Split | Leaf"
    path: Path


class Leaf(BaseModel):
    model_config = wm.Rule.model_config

    arm: NonNegativeInt


class Split(BaseModel):
    """A number goes left if it is at most `threshold`, and a category as `levels` lists it.

    With neither, every known value goes left.
    """

    model_config = wm.Rule.model_config

    feature: NonNegativeInt
    threshold: float | None = None
    levels: tuple[tuple[NonNegativeInt, ...], tuple[NonNegativeInt, ...]] | None = None
    missing: Literal["left", "right"]
    """Where a missing value or a new category goes."""
    left: "Split | Leaf"
    right: "Split | Leaf"

    @model_validator(mode="after")
    def _unambiguous(self) -> Self:
        if self.levels and (self.threshold is not None or set(self.levels[0]) & set(self.levels[1])):
            raise ValueError("a split has either a threshold or two separate sets of levels")
        return self

    def goes_left(self, X: NDArray[np.float64]) -> NDArray[np.bool_]:
        return self._tests()[0].holds(X)

    def branches(self, above: Path) -> list[Branch]:
        found = []
        for test, child in zip(self._tests(), (self.left, self.right), strict=True):
            both = _both(above.get(self.feature), test)
            shown = both if isinstance(both, wm.OneOf) else replace(test, missing=both.missing)
            found.append(Branch(shown, child, above | {self.feature: both}))
        return found

    def _tests(self) -> tuple[Test, Test]:
        feature, left = self.feature, self.missing == "left"
        if self.levels:
            return wm.OneOf(feature, self.levels[0], left), wm.OneOf(feature, self.levels[1], not left)
        threshold = math.inf if self.threshold is None else self.threshold
        return wm.Interval(feature, high=threshold, missing=left), wm.Interval(
            feature, low=threshold, missing=not left
        )


class TreeRule(wm.Rule):
    root: Split | Leaf

    def segments(self) -> list[wm.Segment]:
        if isinstance(self.root, Leaf):
            return [wm.Segment((), self.root.arm)]
        return [
            wm.Segment(tuple(path.values()), child.arm)
            for _, (_, child, path) in _walk(self.root, {})
            if isinstance(child, Leaf)
        ]

    def locate(self, X: NDArray[np.float64]) -> NDArray[np.intp]:
        place = np.empty(len(X), dtype=np.intp)
        pending, leaves = [(self.root, np.arange(len(X)))], 0
        while pending:
            node, rows = pending.pop()
            if isinstance(node, Leaf):
                place[rows], leaves = leaves, leaves + 1
            else:
                left = node.goes_left(X)[rows]
                pending += [(node.right, rows.compress(~left)), (node.left, rows.compress(left))]
        return place

    def describe(self, columns: Sequence[wm.Column], arms: Sequence[str]) -> str:
        if isinstance(self.root, Leaf):
            return super().describe(columns, arms)
        lines, numbers = [], itertools.count(1)
        for depth, (test, child, _) in _walk(self.root, {}):
            leaf = f" [{next(numbers)}] {arms[child.arm]}" if isinstance(child, Leaf) else ""
            lines.append(f"{'    ' * depth}if {test.describe(columns)}:{leaf}")
        return "\n".join(lines)

    def draw(self, axes: "Axes", columns: Sequence[wm.Column], arms: Sequence[str]) -> None:
        from welmax_policies.tree.drawing import draw_tree

        draw_tree(axes, self.root, columns, arms)


def _walk(split: Split, above: Path, depth: int = 0) -> Iterator[tuple[int, Branch]]:
    """Every branch with its depth, in the order in which they are printed."""
    for branch in split.branches(above):
        yield depth, branch
        if isinstance(branch.child, Split):
            yield from _walk(branch.child, branch.path, depth + 1)


def _both(earlier: Test | None, test: Test) -> Test:
    """One test for two on the same feature."""
    if isinstance(earlier, wm.Interval) and isinstance(test, wm.Interval):
        low, high = max(earlier.low, test.low), min(earlier.high, test.high)
        return wm.Interval(test.feature, low, high, earlier.missing and test.missing)
    if isinstance(earlier, wm.OneOf) and isinstance(test, wm.OneOf):
        codes = tuple(sorted(set(earlier.codes) & set(test.codes)))
        return wm.OneOf(test.feature, codes, earlier.missing and test.missing)
    return test
