"""Fitting candidates to samples: each pair once, side by side, inside one time limit."""

import logging
import signal
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from welmax.arrays import Floats, Ints
from welmax.contract.control import Control
from welmax.contract.policy_class import PolicyClass
from welmax.contract.rule import Rule
from welmax.errors import InfeasibleError
from welmax.learning.candidates import Candidate
from welmax.learning.smoothing import smooth
from welmax.optimise.cluster import parts_for
from welmax.optimise.search import Solution, choose_solver, search
from welmax.optimise.task import Task
from welmax.scoring.crossfit import CrossFit, net_rewards
from welmax.study.folds import Sample, rows_of, size_of
from welmax.study.observations import Observations
from welmax.workers import time_share

Job = tuple[Candidate, Sample]

SMOOTHING_TIME = 0.4
"""The share of the time left that smoothing may take."""


@dataclass
class Fitter:
    crossfit: CrossFit
    task: Task
    control: Control
    rewards: dict[tuple[Sample, bool], Floats]
    """Raw and smoothed, for `rows_of(sample)`. They do not depend on the constraints, so tasks share them."""
    fits: dict[Job, Solution | InfeasibleError]
    final_rows: int = 1
    """How many rows the returned rule is fitted on, which is what a class's settings refer to."""

    def for_task(self, task: Task) -> "Fitter":
        return replace(self, task=task, fits={})

    def class_for(self, candidate: Candidate, sample: Sample) -> PolicyClass:
        return candidate.policy_class.on_share(size_of(sample) / self.final_rows)

    def solution(self, candidate: Candidate, sample: Sample) -> Solution:
        fit = self.fits[candidate, sample]
        if isinstance(fit, InfeasibleError):
            raise fit
        return fit

    def assign(self, candidate: Candidate, sample: Sample, rows: Ints) -> Ints:
        """The arms that the rule fitted on `sample` gives to other rows."""
        rule = self.solution(candidate, sample).policy.rule
        return self.task.take(rows).assign(candidate.policy_class, rule)

    def fit(
        self, jobs: Sequence[Job], later: int = 0, rivals: Mapping[Job, Sequence[Rule]] | None = None
    ) -> None:
        """Leave time for `later` more jobs. A search that is cut short may fall back on one of its `rivals`."""
        jobs = [job for job in dict.fromkeys(jobs) if job not in self.fits]
        self._prepare_rewards(jobs)
        rivals = rivals or {}
        for job in rivals.keys() & jobs:
            self._fit_in_parts(job, 1 / (len(jobs) + later), rivals[job])
        jobs = [job for job in jobs if job not in self.fits]
        workers = self.crossfit.workers
        width, control = workers.width(), replace(self.control, threads=workers.threads_each(len(jobs)))
        arguments = [
            (
                self.class_for(candidate, sample),
                sample,
                self.rewards[sample, candidate.smoothed],
                control,
                time_share(width, len(jobs) - done + later * width),
                rivals.get((candidate, sample), ()),
            )
            for done, (candidate, sample) in enumerate(jobs)
        ]
        with _stopping_searches(control):
            self.fits.update(
                zip(jobs, workers.map("Searching for rules", _solve, self.task, arguments), strict=True)
            )

    def retry(self, later: int) -> None:
        """Search again where time ran out, if the quick searches have left enough for a longer try."""
        cut = {
            job: fit
            for job, fit in self.fits.items()
            if isinstance(fit, Solution) and fit.status == "time limit"
        }
        width = self.crossfit.workers.width()
        allowed = self.control.remaining() * time_share(width, len(cut) + later * width)
        jobs = [job for job, fit in cut.items() if allowed > 2 * fit.seconds]
        for job in jobs:
            del self.fits[job]
        self.fit(jobs, later, {job: [cut[job].policy.rule] for job in jobs})

    def _fit_in_parts(self, job: Job, share: float, rivals: Sequence[Rule]) -> None:
        """Give the final fit a whole cluster, if there is one and the solver splits its search."""
        if not (cluster := self.crossfit.workers.cluster()):
            return
        candidate, sample = job
        policy_class, rewards = self.class_for(candidate, sample), self.rewards[sample, candidate.smoothed]
        task, control = self.task.take(rows_of(sample)), self.control.sharing(share)
        problem = task.problem(policy_class, rewards, control)
        if parts_for(choose_solver(policy_class, problem, None), policy_class, problem, cluster):
            with _stopping_searches(control):
                self.fits[job] = search(policy_class, task, rewards, control, rivals=rivals, cluster=cluster)

    def _prepare_rewards(self, jobs: Sequence[Job]) -> None:
        wanted = dict.fromkeys((sample, candidate.smoothed) for candidate, sample in jobs)
        to_smooth, models, control = [], self.crossfit.scorer.models, self.control.sharing(SMOOTHING_TIME)
        for sample, smoothed in wanted:
            if (sample, smoothed) not in self.rewards:
                scored = self.crossfit.within(sample)
                rewards = self.rewards.setdefault((sample, False), net_rewards(self.crossfit.study, scored))
                if smoothed:
                    to_smooth.append((sample, rewards, scored.noise, models, control))
        data = self.crossfit.study.data
        shared = (self.task, replace(data, X=data.X[:, :0]))  # smoothing looks at the features alone
        results = self.crossfit.workers.map("Smoothing rewards", _smooth, shared, to_smooth)
        self.rewards.update({(job[0], True): result for job, result in zip(to_smooth, results, strict=True)})


def _smooth(shared: tuple[Task, Observations], sample: Sample, *rest: Any) -> Floats:
    (task, data), rows = shared, rows_of(sample)
    return smooth(task.features.take(rows), data.take(rows), *rest)


def _solve(
    task: Task,
    policy_class: PolicyClass,
    sample: Sample,
    rewards: Floats,
    control: Control,
    share: float,
    rivals: Sequence[Rule],
) -> Solution | InfeasibleError:
    try:
        return search(
            policy_class, task.take(rows_of(sample)), rewards, control.sharing(share), rivals=rivals
        )
    except InfeasibleError as error:
        return error


@contextmanager
def _stopping_searches(control: Control) -> Iterator[None]:
    """The first Ctrl-C acts as the time limit, so that a result is still returned. An error stops them too."""

    def on_interrupt(*_: object) -> None:
        if control.interrupt.is_set():
            raise KeyboardInterrupt
        control.interrupt.set()
        logging.getLogger("welmax").warning(
            "Finishing with the best rules so far. Press Ctrl-C again to quit."
        )

    ours = threading.current_thread() is threading.main_thread()
    ours = ours and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if ours:
        signal.signal(signal.SIGINT, on_interrupt)
    try:
        yield
    except BaseException:
        control.interrupt.set()
        raise
    finally:
        if ours:
            signal.signal(signal.SIGINT, signal.default_int_handler)
