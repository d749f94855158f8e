"""Who should get the treatment? Provably best readable rules, with an honest gain.

Names are imported on first use, so that `import welmax` is instant.
"""

import importlib
from typing import TYPE_CHECKING

_NAMES = {
    "welmax.bench.run": ("benchmark",),
    "welmax.contract.conditions": ("Condition", "Interval", "OneOf", "Segment", "Sql"),
    "welmax.contract.constraint": ("Constraint", "Limit", "People"),
    "welmax.contract.control": ("Control",),
    "welmax.contract.features": ("Column", "Features"),
    "welmax.contract.learner": ("Learner",),
    "welmax.contract.policy_class": ("PolicyClass", "Shape", "Smoothed"),
    "welmax.contract.problem": ("TOLERANCE", "Problem"),
    "welmax.contract.rule": ("Rule",),
    "welmax.contract.solver": ("Answer", "Solver"),
    "welmax.data.atomic": ("atomic_write",),
    "welmax.errors": (
        "InfeasibleError",
        "InputError",
        "MissingExtraError",
        "PluginError",
        "WelmaxError",
        "require",
    ),
    "welmax.estimator": ("PolicyLearner",),
    "welmax.inference.estimate": ("Estimate",),
    "welmax.inference.evaluate": ("Evaluation", "evaluate"),
    "welmax.inference.regret": ("regret_bound",),
    "welmax.learning.budget_frontier": ("Frontier", "frontier"),
    "welmax.learning.learn": ("learn", "select"),
    "welmax.learning.procedure": ("Choice",),
    "welmax.bench.stopwatch": ("stopwatch",),
    "welmax.nuisance.models": ("Models",),
    "welmax.study.observations": ("Observations",),
    "welmax.learning.result": ("Result",),
    "welmax.learning.selection": ("CrossValidation", "Holdout"),
    "welmax.optimise.constraints": ("Budget", "Parity"),
    "welmax.optimise.search": ("Progress", "Solution"),
    "welmax.optimise.solve": ("solve",),
    "welmax.plugins.hooks": ("hookimpl",),
    "welmax.policy.eligibility": ("Eligible",),
    "welmax.policy.policy": ("Policy",),
    "welmax.policy.storage": ("load",),
    "welmax.scoring.designs.base": ("Design", "Terms"),
    "welmax.inference.scores": ("Scores", "score"),
    "welmax.study.study": ("Study",),
    "welmax_policies": ("Cells", "Constant", "Linear", "Tree"),
}
_HOME = {name: module for module, names in _NAMES.items() for name in names}

if TYPE_CHECKING:
    from welmax import datasets as datasets
    from welmax.bench.run import benchmark as benchmark
    from welmax.bench.stopwatch import stopwatch as stopwatch
    from welmax.contract.conditions import Condition as Condition
    from welmax.contract.conditions import Interval as Interval
    from welmax.contract.conditions import OneOf as OneOf
    from welmax.contract.conditions import Segment as Segment
    from welmax.contract.conditions import Sql as Sql
    from welmax.contract.constraint import Constraint as Constraint
    from welmax.contract.constraint import Limit as Limit
    from welmax.contract.constraint import People as People
    from welmax.contract.control import Control as Control
    from welmax.contract.features import Column as Column
    from welmax.contract.features import Features as Features
    from welmax.contract.learner import Learner as Learner
    from welmax.contract.policy_class import PolicyClass as PolicyClass
    from welmax.contract.policy_class import Shape as Shape
    from welmax.contract.policy_class import Smoothed as Smoothed
    from welmax.contract.problem import TOLERANCE as TOLERANCE
    from welmax.contract.problem import Problem as Problem
    from welmax.contract.rule import Rule as Rule
    from welmax.contract.solver import Answer as Answer
    from welmax.contract.solver import Solver as Solver
    from welmax.data.atomic import atomic_write as atomic_write
    from welmax.errors import InfeasibleError as InfeasibleError
    from welmax.errors import InputError as InputError
    from welmax.errors import MissingExtraError as MissingExtraError
    from welmax.errors import PluginError as PluginError
    from welmax.errors import WelmaxError as WelmaxError
    from welmax.errors import require as require
    from welmax.estimator import PolicyLearner as PolicyLearner
    from welmax.inference.estimate import Estimate as Estimate
    from welmax.inference.evaluate import Evaluation as Evaluation
    from welmax.inference.evaluate import evaluate as evaluate
    from welmax.inference.regret import regret_bound as regret_bound
    from welmax.inference.scores import Scores as Scores
    from welmax.inference.scores import score as score
    from welmax.learning.budget_frontier import Frontier as Frontier
    from welmax.learning.budget_frontier import frontier as frontier
    from welmax.learning.learn import learn as learn
    from welmax.learning.learn import select as select
    from welmax.learning.procedure import Choice as Choice
    from welmax.learning.result import Result as Result
    from welmax.learning.selection import CrossValidation as CrossValidation
    from welmax.learning.selection import Holdout as Holdout
    from welmax.nuisance.models import Models as Models
    from welmax.optimise.constraints import Budget as Budget
    from welmax.optimise.constraints import Parity as Parity
    from welmax.optimise.search import Progress as Progress
    from welmax.optimise.search import Solution as Solution
    from welmax.optimise.solve import solve as solve
    from welmax.plugins.hooks import hookimpl as hookimpl
    from welmax.policy.eligibility import Eligible as Eligible
    from welmax.policy.policy import Policy as Policy
    from welmax.policy.storage import load as load
    from welmax.scoring.designs.base import Design as Design
    from welmax.scoring.designs.base import Terms as Terms
    from welmax.study.observations import Observations as Observations
    from welmax.study.study import Study as Study
    from welmax_policies import Cells as Cells
    from welmax_policies import Constant as Constant
    from welmax_policies import Linear as Linear
    from welmax_policies import Tree as Tree
else:
    __all__ = sorted([*_HOME, "datasets"])

    def __getattr__(name):
        if name in ("datasets", "testing"):
            return importlib.import_module(f"welmax.{name}")
        if name == "__version__":
            return importlib.import_module("importlib.metadata").version("welmax")
        if name not in _HOME:
            raise AttributeError(f"module 'welmax' has no attribute {name!r}")
        globals()[name] = getattr(importlib.import_module(_HOME[name]), name)
        return globals()[name]

    def __dir__():
        return __all__
