"""Between one data set in NumPy and the networks' batches."""

import copy
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

import welmax as wm
from welmax_amc.choices import Task
from welmax_amc.estimators.inputs import Floats
from welmax_amc.networks import Fit, Network, Sample, load_network, shipped_network
from welmax_amc.networks.storage import FilePath

QUERY_CELLS = 200_000  # queries × features at a time


def open_network(source: Network | FilePath | None, task: Task) -> Network:
    if source is None:
        return shipped_network(task)
    network = copy.deepcopy(source) if isinstance(source, Network) else load_network(source)
    if network.task != task:
        raise wm.InputError(f"That is a {network.task} network. Give one trained with `--task {task}`.")
    return network.to("cpu", torch.float64).requires_grad_(False)


@torch.no_grad()
def fit_network(network: Network, X: Floats, y: Floats, **per_row: Floats | None) -> Fit:
    columns = {name: _batch(values) for name, values in per_row.items() if values is not None}
    return network.fit(Sample(_batch(X), _batch(y), **columns))


@torch.no_grad()
def evaluate(function: Callable[[Tensor], Tensor], X: Floats) -> Floats:
    chunks = _batch(X).split(QUERY_CELLS // X.shape[1], dim=1)
    return torch.cat([function(chunk)[0] for chunk in chunks], -1).numpy()


def outcome_range(y: Floats) -> tuple[float, float]:
    """Where the mean of `y` can lie: between its two values if it has just two, otherwise anywhere."""
    low, high = float(y.min()), float(y.max())
    return (low, high) if np.isin(y, (low, high)).all() else (-np.inf, np.inf)


def _batch(values: Floats) -> Tensor:
    return torch.from_numpy(np.array(values, order="C"))[None]
