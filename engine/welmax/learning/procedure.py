"""Adaptive welfare maximisation: fit each candidate, judge it on held-out rows, keep the best."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from welmax.arrays import Floats
from welmax.contract.policy_class import PolicyClass
from welmax.errors import InfeasibleError
from welmax.inference.evidence import Evidence
from welmax.inference.fingerprint import fingerprint
from welmax.learning.candidates import Candidate
from welmax.learning.fitter import Fitter
from welmax.learning.selection import Selection
from welmax.optimise.search import Solution
from welmax.policy.policy import Policy
from welmax.study.folds import Sample, Split, rows_of, size_of


@dataclass(frozen=True, repr=False)
class Choice:
    """A rule, and how it was chosen."""

    policy: Policy
    selected: PolicyClass
    """The class that it came from."""
    solution: Solution
    """The search that found it. Its value is in sample, and is no estimate of the gain."""
    candidates: pd.DataFrame
    """A row per class. The winner's held-out gain is biased upward by its winning."""

    @property
    def selected_name(self) -> str:
        """The chosen candidate, as the table spells it."""
        return str(self.candidates["class"][self.candidates["selected"]].iloc[0])

    def __repr__(self) -> str:
        return str(self.policy)


@dataclass(frozen=True)
class Winner:
    candidate: Candidate
    sample: Sample
    """The rows that its rule is fitted on."""


@dataclass(frozen=True)
class Procedure:
    fitter: Fitter
    candidates: Sequence[Candidate]
    selection: Selection

    def run(self, sample: Sample, outer: Sequence[Split] = ()) -> list[Winner]:
        """The winner on `sample`, then on each outer split's training rows, with all of them fitted."""
        crossfit = self.fitter.crossfit
        samples = [sample, *(split.train for split in outer)]
        finals = [self.selection.final_sample(crossfit.folds, each) for each in samples]
        self.fitter.final_rows = size_of(finals[0])
        contested = samples if len(self.candidates) > 1 else [sample]
        inner = [split for each in contested for split in self.splits(each)]
        crossfit.prepare([*finals, *(split.train for split in inner)], inner, [*outer, *self.splits(sample)])
        Evidence(crossfit.study, crossfit.held_out(*(outer or self.splits(sample)))).check_instrument()

        self.fitter.fit(
            [(candidate, split.train) for candidate in self.candidates for split in inner], later=2
        )
        self.fitter.retry(later=2)
        chosen = [self._choose(each) if len(self.candidates) > 1 else self.candidates[0] for each in samples]
        jobs = list(zip(chosen, finals, strict=True))
        rivals = [
            self.fitter.solution(chosen[0], split.train).policy.rule
            for split in self.splits(sample)
            if self.fitter.class_for(chosen[0], split.train) == chosen[0].policy_class
        ]
        self.fitter.fit(jobs, rivals={jobs[0]: rivals})
        return [Winner(*job) for job in jobs]

    def splits(self, sample: Sample) -> list[Split]:
        return self.selection.splits(self.fitter.crossfit.folds, sample)

    def choice(self, sample: Sample, winner: Winner) -> Choice:
        study = self.fitter.crossfit.study
        solution = self.fitter.solution(winner.candidate, winner.sample)
        policy = replace(solution.policy, study=study.settings())
        seen = (rows_of(sample), np.arange(len(study)))
        policy = replace(
            policy, fingerprints=tuple(dict.fromkeys(fingerprint(policy, study, r) for r in seen))
        )
        table = self._table(sample, winner)
        return Choice(policy, winner.candidate.policy_class, replace(solution, policy=policy), table)

    def _contest(self, sample: Sample) -> tuple[Evidence, dict[Candidate, Floats]]:
        """Each feasible candidate's gain over the baseline, for every held-out person."""
        splits, fitter = self.splits(sample), self.fitter
        evidence = Evidence(fitter.crossfit.study, fitter.crossfit.held_out(*splits))
        held_out = [fitter.task.take(rows_of(split.held_out)) for split in splits]
        gains, failures = {}, []
        for candidate in self.candidates:
            try:
                rules = [fitter.solution(candidate, split.train).policy.rule for split in splits]
            except InfeasibleError as error:
                failures.append(error)
                continue
            arms = [
                task.assign(candidate.policy_class, rule) for task, rule in zip(held_out, rules, strict=True)
            ]
            gains[candidate] = (
                evidence.values(evidence.allocation(np.concatenate(arms))) - evidence.rewards[:, 0]
            )
        if not gains:
            raise failures[-1]
        return evidence, gains

    def _choose(self, sample: Sample) -> Candidate:
        evidence, gains = self._contest(sample)
        sampling, caution = evidence.sampling, self.selection.caution
        best = max(gains.values(), key=sampling.mean)

        def close_enough(values: Floats) -> bool:
            margin = caution * math.sqrt(sampling.variance(best - values)) if caution else 0
            return not sampling.mean(best - values) > margin

        return next(candidate for candidate, values in gains.items() if close_enough(values))

    def _table(self, sample: Sample, winner: Winner) -> pd.DataFrame:
        evidence, gains = self._contest(sample)
        rows = []
        for candidate in self.candidates:
            fits = [
                fit
                for (c, _), fit in self.fitter.fits.items()
                if c is candidate and isinstance(fit, Solution)
            ]
            gain = evidence.sampling.estimate(gains[candidate]) if candidate in gains else None
            rows.append(
                {
                    "class": candidate.label,
                    "gain": gain.value if gain else math.nan,
                    "std_error": gain.std_error if gain else math.nan,
                    "solver": fits[-1].solver if gain else "infeasible",
                    "optimal": bool(gain) and all(fit.optimal for fit in fits),
                    "gap": max((fit.gap for fit in fits), default=math.nan),
                    "seconds": sum(fit.seconds for fit in fits),
                    "vc_dimension": math.nan
                    if candidate.vc_dimension is None
                    else float(candidate.vc_dimension),
                    "selected": candidate is winner.candidate,
                }
            )
        return pd.DataFrame(rows)
