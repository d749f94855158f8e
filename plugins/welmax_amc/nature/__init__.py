"""Nature: priors over functions, and the data sets drawn from them."""

from welmax_amc.nature.covariates import Covariates
from welmax_amc.nature.dice import Dice
from welmax_amc.nature.priors import BoundedAdditive, Controls, Prior, SparseLinear, Sum, default_priors
from welmax_amc.nature.problems import Problems, draw_problems

__all__ = [
    "BoundedAdditive",
    "Controls",
    "Covariates",
    "Dice",
    "Prior",
    "Problems",
    "SparseLinear",
    "Sum",
    "default_priors",
    "draw_problems",
]
