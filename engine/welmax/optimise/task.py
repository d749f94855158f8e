"""Everything that rules are fitted on, and its translation into a solver's `Problem`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from welmax.arrays import Bools, Floats, Ints, Name
from welmax.contract.checks import not_an_instance
from welmax.contract.constraint import Constraint, People
from welmax.contract.control import Control
from welmax.contract.features import Features
from welmax.contract.policy_class import PolicyClass
from welmax.contract.problem import TOLERANCE, Problem, row_maxima
from welmax.contract.rule import Rule
from welmax.errors import PluginError
from welmax.optimise.calls import limits_of
from welmax.policy.eligibility import Eligible, allowed_arms, masked
from welmax.policy.policy import Policy

Constraints = Iterable[Constraint | Eligible] | Constraint | Eligible | None


def as_constraints(given: Constraints) -> tuple[Constraint | Eligible, ...]:
    if given is None:
        return ()
    constraints = tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)
    for constraint in constraints:
        if not isinstance(constraint, Constraint | Eligible):
            raise not_an_instance(constraint, (Constraint, Eligible), "a constraint", "wm.Budget(share=0.3)")
        if isinstance(constraint.columns, str) or not isinstance(constraint.columns, Iterable):
            raise PluginError(f'The `columns` of {constraint} must be a tuple: ("age",), with the comma.')
    return constraints


def constraint_columns(constraints: Iterable[Constraint | Eligible]) -> list[Name]:
    return list(dict.fromkeys(name for constraint in constraints for name in constraint.columns))


@dataclass(frozen=True, eq=False)
class Task:
    features: Features
    people: People
    constraints: tuple[Constraint, ...]
    masks: tuple[Eligible, ...]
    allowed: Bools

    @classmethod
    def of(cls, features: Features, people: People, constraints: Sequence[Constraint | Eligible]) -> "Task":
        masks = tuple(each for each in constraints if isinstance(each, Eligible))
        linear = tuple(each for each in constraints if isinstance(each, Constraint))
        allowed = allowed_arms(masks, people.table, people.arms)
        return cls(features, people, linear, masks, allowed)

    @property
    def restrictions(self) -> tuple[Constraint | Eligible, ...]:
        return (*self.constraints, *self.masks)

    def take(self, rows: Ints) -> "Task":
        people, allowed = self.people.take(rows), self.allowed[rows]
        return replace(self, features=self.features.take(rows), people=people, allowed=allowed)

    def without(self, constraint: Constraint | Eligible) -> "Task":
        kept = [each for each in self.restrictions if each is not constraint]
        return Task.of(self.features, self.people, kept)

    def under(self, constraint: Constraint) -> "Task":
        return replace(self, constraints=(*self.constraints, constraint))

    def seen_by(self, policy_class: PolicyClass) -> Features:
        places = {column.name: j for j, column in enumerate(self.features.columns)}
        seen = policy_class.columns_among(self.features.columns)
        return self.features.select([places[column.name] for column in seen])

    def assign(self, policy_class: PolicyClass, rule: Rule) -> Ints:
        return masked(rule.assign(self.seen_by(policy_class).values), self.allowed)

    def policy(self, policy_class: PolicyClass, rule: Rule) -> Policy:
        columns = self.seen_by(policy_class).columns
        return Policy(rule, type(policy_class), columns, self.people.arms, self.masks)

    def problem(self, policy_class: PolicyClass, rewards: Floats, control: Control) -> Problem:
        gains = self.over_baseline(rewards)
        return Problem(self.seen_by(policy_class), gains, self.people.weights, *self.rows(), control)

    def rows(self) -> tuple[Floats, Floats]:
        """The constraints as `Problem.loads` and `Problem.limits`."""
        loads, limits = [], []
        for constraint in self.constraints:
            for limit in limits_of(constraint, self.people):
                load = np.asarray(limit.load, dtype=np.float64)
                room = limit.at_most - self.people.weights @ load[:, 0]
                load = self.over_baseline(load)
                scale = row_maxima(np.abs(load)).sum() or 1.0
                loads.append(load / scale)
                limits.append(room / scale + TOLERANCE)
        return np.array(loads).reshape(len(limits), *self.allowed.shape), np.array(limits, dtype=np.float64)

    def over_baseline(self, table: Floats) -> Floats:
        """Weighted differences from the baseline. A barred arm turns into the baseline, so it adds nothing."""
        differences = np.subtract(table, table[:, :1], order="C")
        differences *= self.people.weights[:, None]
        if self.masks:
            differences *= self.allowed
        return differences
