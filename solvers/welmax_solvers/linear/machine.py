"""Several scores at once: each point takes the label whose score is largest, and label 0 scores 0.

With many arms the labels are the arms. With several rules, label 0 is "treated" and label r is "fails
rule r", so that score is the rule's own, negated.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from welmax_solvers.linear.halfspace import Halfspace
from welmax_solvers.linear.points import FORBIDDEN
from welmax_solvers.linear.separate import Separator
from welmax_solvers.linear.terms import COLLINEAR, Floats, Ints
from welmax_solvers.monitor import Monitor

STARTS = 6
MOST_SWEEPS = 8


@dataclass(frozen=True, eq=False)
class Machine:
    points: Floats
    """coordinates × points; the first coordinate is the intercept's."""
    signs: Floats
    """What each coordinate's coefficients must have in an arm's score or a rule's, or 0."""
    arms: int
    rules: int

    @cached_property
    def arm_of(self) -> Ints:
        """The arm of each label."""
        return np.arange(self.arms) if self.rules == 1 else np.array([1] + [0] * self.rules)

    @cached_property
    def pairs(self) -> list[tuple[int, int]]:
        """The (higher, lower) labels whose boundary matters, because their arms differ."""
        pairs = itertools.combinations(range(len(self.arm_of)), 2)
        return [(high, low) for low, high in pairs if self.arm_of[high] != self.arm_of[low]]

    @property
    def label_signs(self) -> Floats:
        return self.signs if self.rules == 1 else -self.signs

    def realise(self, labels: Ints) -> Floats | None:
        """Coefficients, labels × coordinates, that give these labels their arms."""
        columns, _ = self._demands(labels)
        found = self._solve(Separator(columns.shape[1]), columns)
        return None if found is None else np.vstack([0 * self.signs, found.reshape(-1, len(self.signs))])

    def conflicts(self, labels: Ints) -> Iterator[Ints]:
        """Small sets of points whose labels no coefficients give at once."""
        columns, owners = self._demands(labels)
        while len(owners):
            separator = Separator(len(owners))
            if self._solve(separator, columns) is not None:
                return
            yield np.unique(owners[separator.conflict])
            kept = np.arange(len(owners)) != separator.conflict[0]
            columns, owners = columns[:, kept], owners[kept]

    def _demands(self, labels: Ints) -> tuple[Floats, Ints]:
        """A column for each point and rival label, which the stacked coefficients must score above 0."""
        unit, columns, owners = np.eye(len(self.arm_of))[:, 1:], [], []
        for pair in self.pairs:
            for winner, loser in (pair, pair[::-1]):
                owners.append(np.flatnonzero(labels == winner))
                columns.append(np.kron((unit[winner] - unit[loser])[:, None], self.points[:, owners[-1]]))
        return np.hstack(columns), np.concatenate(owners)

    def _solve(self, separator: Separator, columns: Floats) -> Floats | None:
        return separator(
            columns, np.eye(len(columns)), np.tile(self.label_signs, len(self.arm_of) - 1), COLLINEAR
        )


def ascend(machine: Machine, costs: Floats, room: Floats, step: float, monitor: Monitor) -> Floats | None:
    """Good coefficients, with no proof: refit one score at a time to the others, from several starts.

    `costs` is (the cost, then the loads) × points × arms, and the first of `room` is above any cost.
    """
    labels, dims = len(machine.arm_of), len(machine.points)
    costs, everyone = costs[:, :, machine.arm_of], np.arange(costs.shape[1])
    movable = np.arange(0 if labels > 2 and machine.rules == 1 and not machine.signs.any() else 1, labels)

    def price(scores: Floats) -> float:
        spent = costs[:, everyone, (scores @ machine.points).argmax(axis=0)].sum(axis=1)
        return float(spent[0]) if np.all(spent <= room) else math.inf

    best, least, random = None, math.inf, np.random.default_rng(0)
    for start in range(STARTS if labels > 2 else 1):
        scores = np.zeros((labels, dims))
        scores[1:, 0] = -1
        if start > 1:
            scores[1:] = random.normal(size=(labels - 1, dims))
            scores = np.where(scores * machine.label_signs < 0, -scores, scores)
        cost, idle = price(scores), 0
        for label in np.tile(np.roll(movable[:: -1 if start % 2 else 1], -1), MOST_SWEEPS):
            if idle == len(movable) or monitor.stopped():
                break
            wanted = np.concatenate([[min(room[0], cost - step)], room[1:]])
            trial, idle = _refit(machine, scores, label, costs, wanted, step, monitor), idle + 1
            if trial is not None and price(trial) < cost:
                scores, cost, idle = trial, price(trial), 1
        if cost < least - step:
            best, least = scores, cost
    return best


def _refit(
    machine: Machine, scores: Floats, label: int, costs: Floats, room: Floats, step: float, monitor: Monitor
) -> Floats | None:
    """To beat the best rival is to pass a threshold, with the rival's score as a term of negative sign."""
    rivals, everyone = scores @ machine.points, np.arange(costs.shape[1])
    rivals[label] = -np.inf
    otherwise = costs[:, everyone, rivals.argmax(axis=0)]
    change = costs[:, :, label] - otherwise
    matter = change.any(axis=0)
    points, signs, rival = machine.points[:, matter], machine.label_signs, rivals.max(axis=0)[matter]
    size = float(np.abs(rival).mean()) if len(rival) else 0.0
    if size:
        points, signs = np.vstack([points, rival / size]), np.append(signs, -1)
    forbidden = np.zeros((len(costs), np.count_nonzero(signs)))
    forbidden[0] = FORBIDDEN
    table = np.block([[points, -np.diag(signs)[:, signs != 0]], [change[:, matter], forbidden]])
    if not matter.any():
        return None
    search = Halfspace(
        np.ascontiguousarray(table), len(points), room - otherwise.sum(axis=1), step, monitor.flag
    )
    search.screen()
    while not search.finished and search.rounds < (2 if len(scores) > 2 else 7) and not monitor.stopped():
        search.advance()
    if search.cost == math.inf:
        return None
    w, trial = search.coefficients, scores.copy()
    trial[label] = w[:-1] * (size / -w[-1]) if size else w / np.abs(w).max()
    trial -= trial[0].copy()
    return trial
