"""Finding coefficients for an assignment, or the few points that show there are none."""

import numpy as np

from welmax_solvers.linear.conflicts import widest_margin
from welmax_solvers.linear.terms import COLLINEAR, Floats, Ints


class Separator:
    """Seeks w with w·p > 0 for each column p. Only points that have been in the way enter the LP."""

    def __init__(self, count: int) -> None:
        self.working: Ints = np.arange(0, count, count // 64 + 1)
        self.conflict: Ints = self.working[:0]

    def __call__(self, points: Floats, mixing: Floats, signs: Floats, margin: float) -> Floats | None:
        """The columns are those of `mixing @ points`, and w has the `signs` that are not zero.

        On failure, `conflict` lists the columns to blame.
        """
        demands = np.diag(signs)[signs != 0]
        while True:
            count = len(self.working)
            rows = np.zeros((count + len(demands), len(mixing) + 1))
            rows[:count, :-1], rows[count:, :-1] = (mixing @ points[:, self.working]).T, demands
            rows /= np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None] + 1e-300
            w, blame = np.empty(len(mixing)), np.empty(len(rows), np.bool_)
            if not widest_margin(rows, margin, w, blame):
                self.conflict = self.working[blame[:count]]
                return None
            if count == points.shape[1]:
                return w
            scores = w @ mixing @ points
            least = scores[self.working].min()
            near = np.flatnonzero(scores < least - abs(least) / 2)
            if not len(near):
                return w
            most = 8 * len(w)
            worst = near[np.argpartition(scores[near], most)[:most]] if len(near) > most else near
            self.working = np.concatenate([self.working, worst])


def separate(points: Floats, margin: float = COLLINEAR) -> Floats | None:
    return Separator(points.shape[1])(points, np.eye(len(points)), np.zeros(len(points)), margin)
