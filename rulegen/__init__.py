"""rulegen: compile decision trees into small, verified Python, SQL and JavaScript rules."""

import importlib
from typing import TYPE_CHECKING, Any

from rulegen.errors import RulegenError as RulegenError
from rulegen.ir.tree import Tree as Tree

if TYPE_CHECKING:
    from rulegen.api.comparing import diff as diff
    from rulegen.api.emitting import emit as emit
    from rulegen.api.emitting import save as save
    from rulegen.api.importing import from_sklearn as from_sklearn
    from rulegen.api.importing import load as load
    from rulegen.api.optimizing import optimize as optimize
    from rulegen.api.overriding import override as override
    from rulegen.api.predicting import predict as predict
    from rulegen.api.pruning import prune as prune
    from rulegen.api.pruning import pruning_path as pruning_path
    from rulegen.api.reporting import report as report
    from rulegen.api.showing import show as show
    from rulegen.api.training import train as train
    from rulegen.api.verifying import verify as verify
    from rulegen.estimators import RuleTreeClassifier as RuleTreeClassifier
    from rulegen.estimators import RuleTreeRegressor as RuleTreeRegressor

__version__ = "0.1.0"

# Imported on first use, so that work on rules alone never waits for pandas.
_HOMES = {
    "diff": "api.comparing",
    "emit": "api.emitting",
    "save": "api.emitting",
    "from_sklearn": "api.importing",
    "load": "api.importing",
    "optimize": "api.optimizing",
    "override": "api.overriding",
    "predict": "api.predicting",
    "prune": "api.pruning",
    "pruning_path": "api.pruning",
    "report": "api.reporting",
    "show": "api.showing",
    "train": "api.training",
    "verify": "api.verifying",
    "RuleTreeClassifier": "estimators",
    "RuleTreeRegressor": "estimators",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'rulegen' has no attribute {name!r}")
    return getattr(importlib.import_module(f"rulegen.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return ["RulegenError", "Tree", *_HOMES]
