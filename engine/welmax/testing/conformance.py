"""Running a class's solvers on the trials, and holding their claims against each other."""

import inspect
import math
import re
import traceback
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from welmax.contract.features import Column
from welmax.contract.policy_class import PolicyClass
from welmax.contract.problem import TOLERANCE, Problem
from welmax.contract.rule import Rule
from welmax.contract.solver import Answer, Solver
from welmax.data.table import as_frame
from welmax.errors import PluginError, WelmaxError
from welmax.optimise.search import Progress, check_class
from welmax.optimise.solve import solve
from welmax.policy.policy import Policy
from welmax.testing.rules import check_rule
from welmax.testing.trials import Trial, families

FEATURES = ("age", "income")


class ConformanceError(PluginError, AssertionError):
    """A policy class breaks the plugin contract. The message lists what to fix."""


def check_policy_class(policy_class: PolicyClass | type[PolicyClass], X: Any = None) -> None:
    """Check a class's declaration, and its solvers' rules, bounds, determinism and constraints.

    The problems have a dozen rows and two features, or the features that the class lists. For a class that
    needs particular columns, pass a small table as `X`.
    """
    checked = check_class(policy_class() if isinstance(policy_class, type) else policy_class)
    faults = dict.fromkeys(_declaration(checked), "") or _behaviour(checked, X)
    if faults:
        lines = "".join(f"\n- {fault}{where}" for fault, where in faults.items())
        raise ConformanceError(f"{type(checked).__name__} breaks the plugin contract:{lines}")


def _declaration(policy_class: PolicyClass) -> Iterator[str]:
    kind = type(policy_class)
    if not (isinstance(name := getattr(kind, "name", None), str) and name.replace("-", "_").isidentifier()):
        yield 'Give the class a `name` of one word, such as name = "band". The command line uses it.'
    fields = getattr(kind, "__dataclass_fields__", None)
    frozen = not fields or kind.__dataclass_params__.frozen  # type: ignore[attr-defined]
    settings = {*vars(policy_class), *inspect.get_annotations(kind)} - {"name", "rule", "solvers"}
    if not frozen or (settings and not fields):
        yield "Declare the class with @dataclass(frozen=True), with its settings as fields."
    rule = getattr(kind, "rule", None)
    if not (isinstance(rule, type) and issubclass(rule, Rule)):
        yield "Set the class's `rule` to the subclass of wm.Rule that its solvers return."
    elif rule.segments is Rule.segments and (rule.assign is Rule.assign or rule.describe is Rule.describe):
        yield f"Give {rule.__name__} either `segments`, or both `assign` and `describe`."
    solvers = getattr(kind, "solvers", None)
    if not (isinstance(solvers, tuple | list) and solvers and all(isinstance(s, Solver) for s in solvers)):
        yield "Set the class's `solvers` to a tuple of wm.Solver instances, such as (MySolver(),)."
    elif len({getattr(solver, "name", None) for solver in solvers} - {None}) < len(solvers):
        yield "Give each solver a `name` of its own."
    columns = [Column(name) for name in policy_class.listed_features or FEATURES]
    if (dimension := policy_class.vc_dimension(columns, 100)) is not None and not dimension >= 0:
        yield f"`vc_dimension` gave {dimension}. Return a number of 0 or more, or None."


@dataclass(eq=False)
class _Run(Solver):
    """One solver on one trial. It stands between the engine and the solver, to see what passes."""

    solver: Solver
    trial: Trial
    problem: Problem | None = None
    answer: Answer | None = None
    policy: Policy | None = None
    declined: str | None = None
    reported: float = math.inf
    tampered: bool = False

    def declines(self, policy_class: PolicyClass, problem: Problem) -> str | None:
        self.declined = self.solver.declines(policy_class, problem)
        return self.declined

    def solve(self, policy_class: PolicyClass, problem: Problem) -> Answer:
        arrays = problem.X, problem.gains, problem.weights, problem.loads, problem.limits
        copies = [array.copy() for array in arrays]
        answer = self.solver.solve(policy_class, problem)
        if not isinstance(answer, Answer):
            raise PluginError(f"`solve` must return a wm.Answer, not a {type(answer).__name__}.")
        if self.answer is None:  # later calls are the engine looking for a conflict among the constraints
            self.problem, self.answer = problem, answer
            self.tampered = not all(
                np.array_equal(*pair, equal_nan=True) for pair in zip(arrays, copies, strict=True)
            )
        return answer

    def run(self, policy_class: PolicyClass, threads: int) -> None:
        object.__setattr__(self, "name", self.solver.name)
        trial = self.trial
        offset = float(np.average(trial.rewards[:, 0], weights=trial.weights))

        def progress(state: Progress) -> None:
            self.reported = min(self.reported, state.bound - offset)

        given = trial.table.copy(), trial.rewards, trial.weights, trial.constraints
        try:
            self.policy = solve(policy_class, *given, self, trial.time_limit, threads, progress).policy
        except WelmaxError:
            if self.declined is None and (self.answer is None or self.answer.rule is not None):
                raise


def _behaviour(policy_class: PolicyClass, X: Any) -> dict[str, str]:
    """Each fault, with the first place where it showed."""
    faults: dict[str, str] = {}
    reasons: dict[str, list[str | None]] = {solver.name: [] for solver in policy_class.solvers}
    for trials in families(policy_class.listed_features or FEATURES, None if X is None else as_frame(X)):
        runs = [_Run(solver, trial) for trial in trials for solver in policy_class.solvers]
        found = [(run, fault) for run in runs for fault in _alone(policy_class, run)]
        sound = [run for run in runs if all(run is not faulty for faulty, _ in found)]
        found += [(run, fault) for run in sound for fault in _against(run, sound)]
        for run, fault in found:
            faults.setdefault(fault, f"\n  Seen with the solver {run.solver.name} on {run.trial.about}.")
        for run in runs:
            reasons[run.solver.name].append(run.declined)
    for name, given in reasons.items():
        if None not in given:
            faults[
                f"The solver {name} declined every problem: {given[0]}. Pass features that suit it as X."
            ] = ""
    return faults


def _alone(policy_class: PolicyClass, run: _Run) -> Iterator[str]:
    try:
        run.run(policy_class, threads=1)
        if run.tampered:
            yield "It writes to the problem's arrays, which may be the user's own. Copy them first."
        if run.answer is None or run.problem is None or run.trial.time_limit is not None:
            return
        if run.policy is None:
            if not run.answer.finished:
                yield "With no time limit it gave neither a rule nor a proof that none is feasible."
            return
        yield from check_rule(run.policy, run.problem, run.trial.table)
        again = _Run(run.solver, run.trial)
        again.run(policy_class, threads=2)
        if again.policy is None or again.policy.rule.to_dict() != run.policy.rule.to_dict():
            yield "A second run, on two threads, gave another rule. Seed any randomness; break ties by order."
    except PluginError as error:
        # Without its figures, a fault that recurs is listed once.
        yield re.sub(r"of \S+, below its own rule's value, \S+", "below its own rule's value.", str(error))
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        yield (
            f"It raised {type(error).__name__} at {Path(place.filename).name}:{place.lineno}: "
            f"{error!s:.300}. Handle this input, or decline it in `declines`."
        )


def _against(run: _Run, others: list[_Run]) -> Iterator[str]:
    """Every rule found on these features is in the class, so a true bound is above them all."""
    problem, answer = run.problem, run.answer
    if problem is None or answer is None:
        return
    rules = [other.policy.rule for other in others if other.policy]
    best = max((problem.value(rule) for rule in rules if problem.feasible(rule)), default=-math.inf)
    floor = best - 2 * TOLERANCE * problem.scale - 1e-14 * np.abs(run.trial.rewards).max()
    if answer.rule is None and answer.finished and best > -math.inf:
        yield "It says that no rule is feasible, but one is. When cut short, answer with finished=False."
    elif not answer.bound >= floor:
        yield (
            "Its bound is false: a feasible rule of the class, found on other rewards or by another solver, is "
            "worth more. Search the whole class, or answer with a bound of math.inf."
        )
    elif run.reported < floor:
        yield "A bound that it passed to `control.report` is false. Report only bounds on the whole class."
