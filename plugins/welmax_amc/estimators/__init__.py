"""scikit-learn estimators over the networks."""

from welmax_amc.estimators.cate import AMCCate
from welmax_amc.estimators.fused_lasso import FusedLassoAdditive
from welmax_amc.estimators.regressor import AMCRegressor
from welmax_amc.estimators.stack import AMCStack

__all__ = ["AMCCate", "AMCRegressor", "AMCStack", "FusedLassoAdditive"]
