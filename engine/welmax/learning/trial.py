"""The honest gain: winners, judged on rows that had no part in fitting or choosing them."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.optimize import linprog

from welmax.arrays import Floats, Ints
from welmax.contract.constraint import Constraint
from welmax.contract.problem import chosen
from welmax.inference.estimate import ZERO, Estimate
from welmax.inference.evidence import Evidence
from welmax.learning.fitter import Fitter
from welmax.learning.procedure import Procedure, Winner
from welmax.scoring.crossfit import net_rewards
from welmax.study.folds import Sample, Split, rows_of


@dataclass(frozen=True)
class Trial:
    fitter: Fitter
    sample: Sample
    """The rows from which the returned rule was learned."""
    returned: Winner
    splits: Sequence[Split]
    winners: Sequence[Winner]
    """One for each split. With test rows there is one split, and its winner is the returned one."""

    @classmethod
    def outer_loop(cls, procedure: Procedure) -> "Trial":
        crossfit = procedure.fitter.crossfit
        sample = crossfit.folds.everyone
        splits = crossfit.splits(sample)
        returned, *winners = procedure.run(sample, splits)
        return cls(procedure.fitter, sample, returned, splits, winners)

    @classmethod
    def on_test_rows(cls, procedure: Procedure, share: float) -> "Trial":
        crossfit = procedure.fitter.crossfit
        split = crossfit.folds.reserve(crossfit.folds.everyone, share)
        winners = procedure.run(split.train)
        crossfit.prepare([], detailed=[split])
        return cls(procedure.fitter, split.train, winners[0], [split], winners)

    @cached_property
    def evidence(self) -> Evidence:
        return Evidence(self.fitter.crossfit.study, self.fitter.crossfit.held_out(*self.splits))

    @cached_property
    def assignment(self) -> Ints:
        """Each held-out person's arm, from the winner that never saw them."""
        return self._assign(self.fitter)

    def gain(self) -> Estimate:
        return self._over(self.evidence.allocation(0))

    def gain_over_constant(self) -> Estimate:
        # One rival for all folds. Were it chosen fold by fold, a near tie between arms would give each fold
        # the arm that does worse there, and targeting would seem to pay when it does not.
        return self._over(self._untargeted())

    def constraint_table(self) -> pd.DataFrame | None:
        """What each constraint allowed, what was realised, and the gain forgone, all on held-out rows."""
        task, evidence = self.fitter.task, self.evidence
        people = task.people.take(evidence.scored.rows)
        rows = []
        for constraint in task.restrictions:
            row: dict[str, object] = {"constraint": str(constraint)}
            limits = constraint.limits(people) if isinstance(constraint, Constraint) else ()
            used = [(limit.at_most, people.weights @ chosen(limit.load, self.assignment)) for limit in limits]
            row["limit"], row["realised"] = max(
                used, key=lambda pair: pair[1] - pair[0], default=(np.nan, np.nan)
            )
            free = self.fitter.for_task(task.without(constraint))
            free.fit([(winner.candidate, winner.sample) for winner in self.winners])
            cost = evidence.gain(
                evidence.allocation(self._assign(free)), evidence.allocation(self.assignment)
            )
            rows.append(row | {"welfare_cost": cost.value, "std_error": cost.std_error})
        return pd.DataFrame(rows) if rows else None

    def stability(self, splits: Sequence[Split]) -> float | None:
        """How often two rules agree on a person: the folds' winners or, with test rows, the chosen class's
        rules on the selection's `splits`."""
        winners = (
            self.winners
            if len(self.winners) > 1
            else [Winner(self.returned.candidate, s.train) for s in splits]
        )
        rows = rows_of(self.sample)
        rows = rows[:: 1 + len(rows) // 50_000]
        arms = [self.fitter.assign(winner.candidate, winner.sample, rows) for winner in winners]
        agreement = [np.mean(one == other) for one, other in itertools.combinations(arms, 2)]
        return float(np.mean(agreement)) if agreement else None

    def _assign(self, fitter: Fitter) -> Ints:
        pairs = zip(self.winners, self.splits, strict=True)
        return np.concatenate(
            [fitter.assign(w.candidate, w.sample, rows_of(split.held_out)) for w, split in pairs]
        )

    @cached_property
    def _returned_allocation(self) -> Floats:
        winner = self.returned
        return self.evidence.allocation(
            self.fitter.assign(winner.candidate, winner.sample, self.evidence.scored.rows)
        )

    def _over(self, rival: Floats) -> Estimate:
        evidence = self.evidence
        if np.abs(self._returned_allocation - rival).max() < 1e-9:
            return ZERO
        allocation = evidence.allocation(self.assignment)
        # Where the rule changes with the rows, the folds' estimates are correlated and the returned rule's
        # gain differs from theirs. Both errors scale with the welfare at stake where the rules disagree.
        disagreement = evidence.values(self._returned_allocation - allocation)
        extra = evidence.sampling.variance(disagreement) if disagreement.any() else 0.0
        return evidence.gain(allocation, rival, extra)

    def _untargeted(self) -> Floats:
        """The best single arm or, under constraints, the best lottery, on the returned rule's training rows."""
        crossfit = self.fitter.crossfit
        scored = crossfit.within(self.returned.sample)
        task = self.fitter.task.take(scored.rows)
        gains = task.over_baseline(net_rewards(crossfit.study, scored)).sum(axis=0)
        chances = np.eye(len(gains))[np.argmax(gains)]
        loads, limits = task.rows()
        if np.any(loads.sum(axis=1) @ chances > limits):
            scaled = -gains / (np.abs(gains).max() or 1)
            best = linprog(scaled, loads.sum(axis=1), limits, np.ones((1, len(gains))), [1])
            chances = best.x if best.success else np.eye(len(gains))[0]
        allocation = chances * self.fitter.task.allowed[self.evidence.scored.rows]
        allocation[:, 0] += 1 - allocation.sum(axis=1)
        return np.asarray(allocation)
