"""Between one data set in NumPy and the networks' batches."""

import copy
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

import welmax as wm
from welmax_amc.choices import Task
from welmax_amc.estimators.inputs import Floats
from welmax_amc.estimators.products import Products
from welmax_amc.networks import AdditiveFit, Fit, Network, Sample, load_network, shipped_network
from welmax_amc.networks.storage import FilePath

QUERY_CELLS = 200_000  # queries × features at a time


def open_network(source: Network | FilePath | None, task: Task) -> Network:
    if source is None:
        return shipped_network(task)
    network = copy.deepcopy(source) if isinstance(source, Network) else load_network(source)
    if network.task != task:
        raise wm.InputError(f"That is a {network.task} network. Give one trained with `--task {task}`.")
    return network.to("cpu", torch.float64).requires_grad_(False)


@dataclass(frozen=True)
class Model:
    """A network's fit to the features and some of their products."""

    fit: Fit
    products: Products

    def predict(self, X: Floats) -> Floats:
        return self._evaluate(self.fit, X)

    def parts(self, X: Floats) -> Floats:
        """A row for the mean outcome and, for the CATE, one for the effect."""
        if not isinstance(self.fit, AdditiveFit):
            raise wm.InputError("The reference network estimates only the effect. Use predict.")
        return self._evaluate(self.fit.parts, X)

    @torch.inference_mode()
    def _evaluate(self, function: Callable[[Tensor], Tensor], X: Floats) -> Floats:
        chunks = _batch(self.products.appended(X)).split(QUERY_CELLS // X.shape[1], dim=1)
        return torch.cat([function(chunk)[0] for chunk in chunks], -1).numpy()


@torch.inference_mode()
def fit_model(
    network: Network, X: Floats, y: Floats, products: Products, *, search: bool, **per_row: Floats
) -> Model:
    """Fit, and with `search` fit again if the residuals call for more products. `per_row` is as in `Sample`."""
    columns = {name: _batch(values) for name, values in per_row.items()}
    model = Model(network.fit(Sample(_batch(products.appended(X)), _batch(y), **columns)), products)
    if not (search and isinstance(model.fit, AdditiveFit)):
        return model
    loadings = np.ones((1, len(y)))
    if network.task == "cate":
        loadings = np.vstack([loadings, per_row["treatment"] - per_row["propensity"]])
    residual = y - (loadings * model.parts(X)).sum(axis=0)
    found = products.extended(X, loadings * residual * per_row.get("weights", 1))
    if found.pairs == products.pairs:
        return model
    return fit_model(network, X, y, found, search=False, **per_row)


def outcome_range(y: Floats) -> tuple[float, float]:
    """Where the mean of `y` can lie: between its two values if it has just two, otherwise anywhere."""
    low, high = float(y.min()), float(y.max())
    return (low, high) if np.isin(y, (low, high)).all() else (-np.inf, np.inf)


def _batch(values: Floats) -> Tensor:
    return torch.from_numpy(np.array(values, order="C"))[None]
