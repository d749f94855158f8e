"""The saved form of a rule: JSON, read without running any code."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from welmax.arrays import Label
from welmax.contract.features import Column
from welmax.contract.policy_class import PolicyClass
from welmax.data.atomic import atomic_write
from welmax.errors import InputError, PluginError
from welmax.plugins.registry import registry
from welmax.policy.eligibility import Eligible
from welmax.policy.policy import Policy

FORMAT_VERSION = 1


class Versioned(BaseModel):
    format_version: int = Field(ge=1)


class SavedRule(Versioned):
    model_config = ConfigDict(extra="forbid")

    policy_class: str
    package: str | None
    columns: tuple[Column, ...]
    arms: tuple[Label, ...] = Field(min_length=2)
    rule: dict[str, Any]
    masks: tuple[Eligible, ...]
    width: int | None
    study: dict[str, Any]
    fingerprints: tuple[str, ...]


def save(policy: Policy, path: str | os.PathLike[str]) -> None:
    origin = registry().origin(policy.kind)
    saved = SavedRule(
        format_version=FORMAT_VERSION,
        policy_class=policy.kind.name,
        package=origin.package if origin else None,
        columns=policy.columns,
        arms=policy.arms,
        rule=policy.rule.to_dict(),
        masks=policy.masks,
        width=policy.width,
        study=dict(policy.study),
        fingerprints=policy.fingerprints,
    )
    with atomic_write(path) as temporary:
        temporary.write_text(saved.model_dump_json(indent=2) + "\n", encoding="utf-8")


def load(path: str | os.PathLike[str], classes: Iterable[PolicyClass | type[PolicyClass]] = ()) -> Policy:
    """Open a saved rule. `classes` are policy classes that are not installed as plugins."""
    try:
        text = Path(path).expanduser().read_text(encoding="utf-8-sig")
        version = Versioned.model_validate_json(text).format_version
        if version > FORMAT_VERSION:
            raise InputError(f"{path} has format version {version}, from a newer welmax. Upgrade to open it.")
        saved = SavedRule.model_validate_json(text)
        kind = _policy_class(saved, classes)
        rule = kind.rule.from_dict(saved.rule)
        policy = Policy(
            rule, kind, saved.columns, saved.arms, saved.masks, saved.width, saved.study, saved.fingerprints
        )
        _try_out(policy)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except InputError:
        raise
    except (ValueError, LookupError, TypeError) as error:
        raise InputError(
            f"{path} is damaged or is not a welmax rule ({_cause(error)}). Save the rule again."
        ) from None
    return policy


def _policy_class(saved: SavedRule, given: Iterable[PolicyClass | type[PolicyClass]]) -> type[PolicyClass]:
    installed = [offer.item for offer in registry().classes if offer.origin.package == saved.package]
    for kind in [*(each if isinstance(each, type) else type(each) for each in given), *installed]:
        if kind.name == saved.policy_class:
            return kind
    if any(offer.name == saved.policy_class for offer in registry().classes):
        return registry().policy_class(saved.policy_class).item
    remedy = (
        f"Install the package {saved.package}" if saved.package else "Pass it in wm.load(path, classes=[...])"
    )
    raise PluginError(f"This rule needs the policy class {saved.policy_class!r}. {remedy}.")


def _try_out(policy: Policy) -> None:
    """A well-formed file can still point at a column or an arm that it does not have."""
    str(policy)
    arms = policy.rule.assign(np.zeros((1, len(policy.columns)))).tolist()
    arms += [segment.arm for segment in policy.rule.segments()]
    if min(arms) < 0 or max(arms) >= len(policy.arms) or min(policy.rule.features_used() or {0}) < 0:
        raise ValueError("it names an arm or a column that it does not have")


def _cause(error: Exception) -> str:
    if not isinstance(error, ValidationError):
        return str(error)
    first = error.errors()[0]
    return ": ".join(filter(None, [".".join(map(str, first["loc"])), first["msg"]]))
