"""rulegen: compile decision trees into small, verified Python, SQL and JavaScript rules."""

import importlib
from typing import TYPE_CHECKING, Any

from rulegen.errors import RulegenError as RulegenError
from rulegen.ir.model import Model as Model

if TYPE_CHECKING:
    from rulegen.api.diff import diff as diff
    from rulegen.api.io import emit as emit
    from rulegen.api.io import from_sklearn as from_sklearn
    from rulegen.api.io import load as load
    from rulegen.api.io import save as save
    from rulegen.api.learn import prune as prune
    from rulegen.api.learn import pruning_path as pruning_path
    from rulegen.api.learn import train as train
    from rulegen.api.predict import predict as predict
    from rulegen.api.report import report as report
    from rulegen.api.show import show as show
    from rulegen.api.transform import optimize as optimize
    from rulegen.api.transform import override as override
    from rulegen.api.verify import verify as verify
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
