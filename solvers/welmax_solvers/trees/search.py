"""Exhaustive search for the best tree."""

import numpy as np

from welmax_solvers.trees.axes import Axes, Codes, Floats
from welmax_solvers.trees.tree import Fork, Node


def search(axes: Axes, gains: Floats, depth: int, min_leaf: int) -> tuple[float, Node]:
    def best(order: Codes, depth: int) -> tuple[float, Node]:
        totals = gains[order[0]].sum(axis=0)
        value, tree = float(totals.max()), int(totals.argmax())
        found: Node = tree
        for axis in range(len(order) if depth else 0):
            codes = axes.codes[axis, order[axis]]
            ends = np.flatnonzero(codes[1:] != codes[:-1])
            ends = ends[(ends + 1 >= min_leaf) & (len(codes) - ends - 1 >= min_leaf)]
            if depth == 1 and len(ends):
                sums = gains[order[axis]].cumsum(axis=0)[ends]
                k = (sums.max(axis=1) + (totals - sums).max(axis=1)).argmax()
                if (total := sums[k].max() + (totals - sums[k]).max()) > value:
                    arms = int(sums[k].argmax()), int((totals - sums[k]).argmax())
                    value, found = total, Fork(axis, int(codes[ends[k]]), *arms)
                continue
            for cut in codes[ends]:
                goes_left = (axes.codes[axis] <= cut)[order]
                left, right = (
                    best(order[s].reshape(len(order), -1), depth - 1) for s in (goes_left, ~goes_left)
                )
                if left[0] + right[0] > value:
                    value, found = left[0] + right[0], Fork(axis, int(cut), left[1], right[1])
        return value, found

    return (
        best(axes.order, depth) if len(axes) else (gains.sum(axis=0).max(), int(gains.sum(axis=0).argmax()))
    )
