"""Boxes whose open points span only a subspace, a flat, as discrete and collinear data make common.

No halving parts such points, so the flat's points are searched on their own, in fewer dimensions. With
the other points as the box settles them, that bounds the box. The bound is attained if the box holds a
normal of the flat, since a slight tilt then moves only the points within it.
"""

import math
import weakref
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from welmax_solvers.arrays import Bools, Floats, Ints
from welmax_solvers.linear.halfspace.bounds import FLOOR, RANK, SolvedFlats
from welmax_solvers.linear.points import ANY_COST
from welmax_solvers.linear.separate import COLLINEAR, separate

if TYPE_CHECKING:
    from welmax_solvers.linear.halfspace.search import Halfspace

Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]

MOST_SOLVED = 256
MOST_WAITING = 512


class Flats:
    """The flats of one search. `searches`, by the `ids` of their points, is shared with the searches within."""

    def __init__(
        self, owner: "Halfspace", ids: Ints, step: float, searches: "dict[bytes, Halfspace]"
    ) -> None:
        # A strong reference would be a cycle, and keep every subset's table until the next collection.
        self.owner: Halfspace = weakref.proxy(owner)
        self.ids, self.step, self.searches = ids, step, searches
        self.solved = SolvedFlats(np.empty((owner.dims + 1, 0)), np.empty((0, 3)))
        self.waiting: dict[Halfspace, list[Floats]] = {}
        self.unresolved = math.inf
        """The least floor among assignments that need a margin below the tolerance."""
        self._listed: set[Halfspace] = set()
        self._refused: set[bytes] = set()

    @property
    def floor(self) -> float:
        return float(
            min([self.unresolved, *(box[FLOOR] for boxes in self.waiting.values() for box in boxes)])
        )

    @property
    def crowded(self) -> bool:
        return sum(map(len, self.waiting.values())) > MOST_WAITING

    def settle(self, boxes: list[Floats], run: Map) -> list[Floats]:
        """Take in more boxes, give their flats' searches a round, and return the boxes that must be split."""
        owner = self.owner
        to_split = [box for box in boxes if box[FLOOR] <= owner.room[0] and self._examine(box)]
        for search, held in list(self.waiting.items()):
            held[:] = [box for box in held if box[FLOOR] <= owner.room[0]]
            if owner.flag[0]:
                break
            if held and not search.finished:
                owner.work -= search.work
                search.advance(run)
                owner.work += search.work
            if search.finished or not held:
                to_split += [box for box in self.waiting.pop(search) if self._examine(box)]
        return to_split

    def _examine(self, box: Floats) -> bool:
        """Close the box or leave it waiting. True if it must be split instead."""
        owner, rank = self.owner, int(box[RANK])
        owner.work += 60 * owner.table.size + 10**6
        scores = box[: owner.dims] @ owner.points
        is_open = np.abs(scores) <= box[owner.dims : FLOOR] @ np.abs(owner.points) + COLLINEAR
        spans, loners = _spans(owner.points[:, is_open], rank)
        # First with no constraints, which serves every box on the flat, and then with this box's own rooms.
        for constrained in (False, True):
            alone = np.zeros_like(is_open)
            alone[is_open] = loners & (not constrained)
            axes, size = spans[constrained], rank - np.count_nonzero(alone)
            inside = (is_open & ~alone) | (np.abs(axes[size:] @ owner.points).max(axis=0) < COLLINEAR)
            treated = np.where(alone, owner.costs[0] < 0, scores > 0) & ~inside
            spent = owner.costs @ treated
            room = np.append(ANY_COST, (owner.room - spent)[1:] if constrained else [])
            search = self._search(inside, axes[:size], room)
            if not search.finished:
                self.waiting.setdefault(search, []).append(box)
                return False
            least = min(search.cost, search.flats.unresolved)
            if not constrained:
                self._list(search, inside, least)
            self.unresolved = min(self.unresolved, spent[0] + search.flats.unresolved)
            if spent[0] + search.cost > owner.room[0]:
                return False
            box[FLOOR] = max(box[FLOOR], spent[0] + least)
            treated[inside] = search.best @ search.points > 0
            if np.all(owner.costs[1:] @ treated <= owner.room[1:] + 1e-15):
                break
        normals, others = spans[True][rank:], ~inside & ~alone
        return not self._attain(box, treated, spent[0] + search.cost, normals, others)

    def _attain(self, box: Floats, treated: Bools, cost: float, normals: Floats, others: Bools) -> bool:
        """Seek coefficients for the assignment that bounds a box. True if that closes the box."""
        owner = self.owner
        key, sides = np.packbits(treated).tobytes(), np.where(treated, 1.0, -1.0)
        if key in self._refused:
            return False
        w = separate(owner.points * sides)
        if w is not None:
            owner.keep(w, cost)
            return True
        # If a normal of the flat suits all the other points, only the tolerance stood in the way.
        along = (normals @ owner.points * sides)[:, others]
        if not along.size or (np.abs(along).max(axis=0).min() > COLLINEAR and separate(along) is not None):
            self.unresolved = min(self.unresolved, box[FLOOR])
            return True
        self._refused.add(key)
        return False

    def _search(self, inside: Bools, axes: Floats, room: Floats) -> "Halfspace":
        owner, ids = self.owner, self.ids[inside]
        key = np.array([len(axes), len(room), *room]).tobytes() + ids.tobytes()
        if key not in self.searches:
            rows = [
                axes @ owner.points,
                owner.costs[: len(room)],
                owner.table[owner.dims + len(owner.room) :],
            ]
            self.searches[key] = owner.within(
                np.compress(inside, np.vstack(rows), axis=1), len(axes), room, ids
            )
        return self.searches[key]

    def _list(self, search: "Halfspace", inside: Bools, least: float) -> None:
        """Let the kernel use this flat's optimum in every box near it."""
        members, rows = self.solved
        start, size = members.shape[1], np.count_nonzero(inside)
        if search not in self._listed and len(rows) < MOST_SOLVED and start < 4 * len(inside) + 10**6:
            self._listed.add(search)
            points = np.compress(inside, self.owner.table[: self.owner.dims + 1], axis=1)
            self.solved = SolvedFlats(np.hstack([members, points]), np.vstack([rows, [start, size, least]]))


def _spans(points: Floats, rank: int) -> tuple[tuple[Floats, Floats], Bools]:
    """Axes for the points without their loners and with them, those that span them first, and the loners.

    A loner is independent of all the other points, so it can take either side whatever they do.
    """
    padded = np.hstack([points, np.zeros((len(points), len(points)))])
    axes, _, shares = np.linalg.svd(padded, full_matrices=False)
    loners = np.square(shares[:rank, : points.shape[1]]).sum(axis=0) > 1 - 1e-9
    size = rank - np.count_nonzero(loners)
    if 0 < size < rank:
        padded[:, np.flatnonzero(loners)] = 0
        core = np.linalg.svd(padded, full_matrices=False)[0].T
        if np.abs(core[size:] @ padded).max() < COLLINEAR:
            return (core, axes.T), loners
    return (axes.T, axes.T), np.zeros_like(loners)
