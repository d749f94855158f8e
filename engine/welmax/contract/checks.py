"""Whether a plugin's parts are what the contract says. Each check yields what is wrong, and how to mend it.

The registry, `solve`, `load` and the conformance check all ask here.
"""

import inspect
from collections.abc import Iterable, Iterator, Sequence
from numbers import Integral, Real

import numpy as np

from welmax.arrays import Floats
from welmax.contract.conditions import Condition, Interval, OneOf
from welmax.contract.features import Column
from welmax.contract.policy_class import PolicyClass
from welmax.contract.rule import Rule, listed_segments
from welmax.contract.solver import Answer, Solver
from welmax.errors import InputError, PluginError


def refuse(culprit: str, faults: Iterable[str]) -> None:
    """Raise the first fault. Later checks may count on the earlier ones."""
    for fault in faults:
        raise PluginError(f"{culprit} breaks the plugin contract. {fault}")


def not_an_instance(given: object, base: type | tuple[type, ...], what: str, example: str) -> InputError:
    if isinstance(given, type) and issubclass(given, base):
        return InputError(f"{given.__name__} needs its brackets: pass {given.__name__}(), with any settings.")
    return InputError(f"{given!r} is not {what}. Pass one such as {example}.")


def class_faults(kind: type[PolicyClass]) -> Iterator[str]:
    if not (isinstance(name := getattr(kind, "name", None), str) and name.replace("-", "_").isidentifier()):
        yield 'Give the class a `name` of one word, such as name = "band". The command line uses it.'
    if getattr(kind, "__dataclass_fields__", None):
        sound = kind.__dataclass_params__.frozen  # type: ignore[attr-defined]
    else:
        sound = inspect.get_annotations(kind).keys() <= {"name", "rule", "solvers"}
        sound &= hasattr(kind, "__dataclass_fields__") or kind.__init__ is object.__init__
    if not sound:
        yield "Declare the class with @dataclass(frozen=True), with its settings as fields."
    rule = getattr(kind, "rule", None)
    if not (isinstance(rule, type) and issubclass(rule, Rule)):
        yield "Set the class's `rule` to the subclass of wm.Rule that its solvers return."
    elif rule.segments is Rule.segments and (rule.assign is Rule.assign or rule.describe is Rule.describe):
        yield f"Give {rule.__name__} either `segments`, or both `assign` and `describe`."
    yield from solvers_faults(getattr(kind, "solvers", None), "The class's `solvers`")


def solvers_faults(solvers: object, where: str) -> Iterator[str]:
    if not (isinstance(solvers, tuple | list) and solvers and all(isinstance(s, Solver) for s in solvers)):
        yield f"{where} must be a tuple of wm.Solver instances: (MySolver(),), with its brackets and comma."
        return
    names = [getattr(solver, "name", None) for solver in solvers]
    for solver, name in zip(solvers, names, strict=True):
        if not isinstance(name, str) or names.count(name) > 1:
            yield f'Give the solver {type(solver).__name__} a `name` of its own, such as name = "greedy".'


def answer_faults(answer: object, kind: type[PolicyClass]) -> Iterator[str]:
    if not isinstance(answer, Answer):
        yield f"`solve` must return a wm.Answer(rule, bound), not {type(answer).__name__}."
        return
    if not (answer.rule is None or isinstance(answer.rule, kind.rule)):
        yield (
            f"Its rule is a {type(answer.rule).__name__}, which could not be loaded once saved. "
            f"Return the class's own `rule`, {kind.rule.__name__}."
        )
    if not isinstance(answer.bound, Real) or answer.bound != answer.bound:
        yield f"Its bound is {answer.bound!r}. Give a number, or math.inf if it proves nothing."
    if not (isinstance(answer.notes, tuple | list) and all(isinstance(note, str) for note in answer.notes)):
        yield 'Its notes must be a tuple of sentences: notes=("Like this.",), with the comma.'


def segment_faults(rule: Rule, columns: Sequence[Column], arms: int) -> Iterator[str]:
    for segment in listed_segments(rule):
        if not (isinstance(segment.arm, int | Integral) and 0 <= segment.arm < arms):
            yield _no_such_arm(segment.arm, arms)
        for condition in segment.conditions:
            if fault := _condition_fault(condition, columns):
                yield fault


def assignment_faults(assignment: object, X: Floats, arms: int) -> Iterator[str]:
    given = np.asarray(assignment)
    if given.shape != (len(X),) or given.dtype.kind not in "iu":
        yield f"`assign` must give each row one integer arm index, not {given.dtype} in shape {given.shape}."
    elif (arm := given.min()) < 0 or (arm := given.max()) >= arms:
        yield _no_such_arm(arm, arms)


def _no_such_arm(arm: object, arms: int) -> str:
    return f"The rule gives arm {arm}, but arms are the integers from 0 to {arms - 1}."


def _condition_fault(condition: Condition, columns: Sequence[Column]) -> str | None:
    if not isinstance(condition, Condition):
        return f"A segment's conditions must be wm.Condition instances, not {type(condition).__name__}."
    for feature in condition.features:
        if not 0 <= feature < len(columns):
            return f"The rule reads column {feature}, but the columns run from 0 to {len(columns) - 1}."
        column = columns[feature]
        if isinstance(condition, Interval) and column.categorical:
            return (
                f"wm.Interval is for numbers and dates, and {column.name!r} holds categories. Use wm.OneOf."
            )
        if isinstance(condition, OneOf):
            if not column.categorical:
                return (
                    f"wm.OneOf is for categories only, and {column.name!r} holds {column.kind}s. "
                    "Use wm.Interval."
                )
            if not all(0 <= code < len(column.levels) for code in condition.codes):
                return f"wm.OneOf's codes for {column.name!r} must run from 0 to {len(column.levels) - 1}."
    return None
