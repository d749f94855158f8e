"""Reading one column in the way that its role needs."""

import numpy as np
import pandas as pd

from welmax.arrays import Bools, Floats, Ints, Label
from welmax.errors import InputError

TRUTH = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}


def numbers(column: pd.Series, role: str) -> Floats:
    """Finite numbers, with NaN where missing. Yes/no and true/false count as 1/0."""
    if is_yes_no(column):
        return column.astype(str).str.strip().str.lower().map(TRUTH).to_numpy(float, na_value=np.nan)
    values = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    bad = np.isinf(values) | (np.isnan(values) & column.notna().to_numpy())
    if bad.any():
        raise InputError(
            f"The {role} {column.name!r} must hold finite numbers, but row {bad.argmax() + 1} "
            f"has {column.iloc[bad.argmax()]}. Correct it or leave it empty."
        )
    return values


def is_yes_no(column: pd.Series) -> bool:
    """Whether the column is spelled yes/no or true/false."""
    if pd.api.types.is_bool_dtype(column):
        return True
    if pd.api.types.is_numeric_dtype(column):
        return False
    return {str(value).strip().lower() for value in column.dropna().unique()} <= TRUTH.keys()


def flags(column: pd.Series, role: str) -> Bools:
    """A yes/no or 1/0 column. Missing counts as no."""
    values = np.nan_to_num(numbers(column, role))
    if not np.isin(values, (0, 1)).all():
        raise InputError(f"The {role} {column.name!r} must hold yes/no, true/false or 1/0. Recode it.")
    return values.astype(np.bool_)


def labels(column: pd.Series) -> tuple[Ints, tuple[Label, ...], bool]:
    """Codes (-1 where missing), the labels that occur as plain Python values, and whether their order has
    a meaning: it does for numbers, booleans, and ordered or value-labelled categories."""
    codes, found = pd.factorize(column, sort=True)
    levels = [int(v) if isinstance(v, float) and v.is_integer() else v for v in found.tolist()]
    ordered = getattr(column.dtype, "ordered", False) or not any(isinstance(v, str) for v in levels)
    return codes.astype(np.intp), tuple(levels), ordered
