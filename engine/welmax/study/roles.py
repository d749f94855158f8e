"""Whether a study's arguments make sense together, before any data is read."""

from collections.abc import Mapping, Sequence

from welmax.errors import InputError, unknown

DESIGNS = ("unconfounded", "instrument", "continuous")


def check_design(design: object, instrument: str | None, propensity: object) -> None:
    if isinstance(design, str) and design not in DESIGNS:
        raise unknown("design", design, DESIGNS)
    if design == "instrument" and not instrument:
        raise InputError('The "instrument" design needs instrument=, the name of a binary column.')
    if design in ("unconfounded", "continuous") and instrument:
        raise InputError(f"The {design!r} design takes no instrument. Leave out one or the other.")
    if design == "continuous" and propensity is not None:
        raise InputError("A continuous treatment has no propensity. Leave propensity out.")


def check_names(roles: Mapping[str, object]) -> None:
    for role, name in roles.items():
        if not isinstance(name, str | int | None):
            raise InputError(f"{role} must be the name of a column of the data, not {type(name).__name__}.")


def check_apart(roles: Mapping[str, str | None], covariates: Mapping[str, Sequence[str]]) -> None:
    """A column in one of these roles may have no other. Names are compared as headers are, ignoring case."""
    taken: dict[str, str] = {}
    for role, name in roles.items():
        if name is not None and (first := taken.setdefault(_key(name), role)) != role:
            raise InputError(f"{name!r} is both the {first} and the {role}. Name two different columns.")
    for group, names in covariates.items():
        for name in names:
            if _key(name) in taken:
                raise InputError(
                    f"{name!r} is the {taken[_key(name)]}, and {group} must be known before treatment. "
                    f"Remove it from {group}."
                )


def _key(name: object) -> str:
    return str(name).strip().casefold()
