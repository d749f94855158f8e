"""A fitted tree."""

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, NonNegativeInt, model_validator

import welmax as wm

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Test = wm.Interval | wm.OneOf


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

    def branches(self) -> tuple[tuple[Test, "Split | Leaf"], tuple[Test, "Split | Leaf"]]:
        """Each child, with the test that leads to it."""
        left = self.missing == "left"
        if self.levels:
            return (
                (wm.OneOf(self.feature, self.levels[0], left), self.left),
                (wm.OneOf(self.feature, self.levels[1], not left), self.right),
            )
        threshold = math.inf if self.threshold is None else self.threshold
        return (
            (wm.Interval(self.feature, high=threshold, missing=left), self.left),
            (wm.Interval(self.feature, low=threshold, missing=not left), self.right),
        )


class TreeRule(wm.Rule):
    root: Split | Leaf

    def segments(self) -> list[wm.Segment]:
        def below(node: Split | Leaf, path: dict[int, Test]) -> Iterator[wm.Segment]:
            if isinstance(node, Leaf):
                yield wm.Segment(tuple(path.values()), node.arm)
                return
            for test, child in node.branches():
                yield from below(child, path | {node.feature: _both(path.get(node.feature), test)})

        return list(below(self.root, {}))

    def locate(self, X: NDArray[np.float64]) -> NDArray[np.intp]:
        place = np.empty(len(X), dtype=np.intp)
        pending, leaves = [(self.root, np.arange(len(X)))], 0
        while pending:
            node, rows = pending.pop()
            if isinstance(node, Leaf):
                place[rows], leaves = leaves, leaves + 1
            else:
                left = node.branches()[0][0].holds(X)[rows]
                pending += [(node.right, rows.compress(~left)), (node.left, rows.compress(left))]
        return place

    def describe(self, columns: Sequence[wm.Column], arms: Sequence[str]) -> str:
        if isinstance(self.root, Leaf):
            return super().describe(columns, arms)
        lines: list[str] = []

        def write(split: Split, indent: str, leaves: int) -> int:
            for test, child in split.branches():
                opening = f"{indent}if {test.describe(columns)}:"
                if isinstance(child, Leaf):
                    leaves += 1
                    lines.append(f"{opening} [{leaves}] {arms[child.arm]}")
                else:
                    lines.append(opening)
                    leaves = write(child, indent + "    ", leaves)
            return leaves

        write(self.root, "", 0)
        return "\n".join(lines)

    def draw(self, axes: "Axes", columns: Sequence[wm.Column], arms: Sequence[str]) -> None:
        from welmax_policies.tree.drawing import draw_tree

        draw_tree(axes, self.root, columns, arms)


def _both(earlier: Test | None, test: Test) -> Test:
    """One test for two on the same feature."""
    if isinstance(earlier, wm.Interval) and isinstance(test, wm.Interval):
        low, high = max(earlier.low, test.low), min(earlier.high, test.high)
        return wm.Interval(test.feature, low, high, earlier.missing and test.missing)
    if isinstance(earlier, wm.OneOf) and isinstance(test, wm.OneOf):
        codes = tuple(sorted(set(earlier.codes) & set(test.codes)))
        return wm.OneOf(test.feature, codes, earlier.missing and test.missing)
    return test
