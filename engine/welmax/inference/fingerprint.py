"""Recognising the rows that a rule was learned from, without storing any of them."""

import numpy as np
import pandas as pd

from welmax.arrays import Ints
from welmax.data.encoding import encode_as
from welmax.policy.policy import Policy
from welmax.study.study import Study


def fingerprint(policy: Policy, study: Study, rows: Ints) -> str:
    """A digest of the outcomes and the rule's inputs, the same in any row order."""
    values = encode_as(study.columns(policy.inputs), policy.columns).values[rows]
    # Single precision, so that a trip through a text file does not disguise the rows.
    with np.errstate(over="ignore"):
        table = np.column_stack([study.data.y[rows], values]).astype(np.float32)
    bits = (np.nan_to_num(table, nan=np.inf, posinf=np.inf) + np.float32(0)).view(np.uint32)
    return f"{len(rows)}-{pd.util.hash_pandas_object(pd.DataFrame(bits), index=False).to_numpy().sum():016x}"
