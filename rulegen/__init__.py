"""rulegen: compile trees, scorecards and boosted models into small, verified code and SQL."""

import importlib
from typing import TYPE_CHECKING

from rulegen.collector import collector_paused
from rulegen.errors import RulegenError

with collector_paused():
    from rulegen.ir.model import Model

if TYPE_CHECKING:
    from rulegen.api.diff import diff
    from rulegen.api.evaluate import evaluate
    from rulegen.api.io import emit, from_booster, from_sklearn, load, save
    from rulegen.api.learn import prune, pruning_path, refit, train
    from rulegen.api.lint import lint
    from rulegen.api.predict import predict
    from rulegen.api.report import report
    from rulegen.api.show import show
    from rulegen.api.transform import optimize, override
    from rulegen.api.verify import verify
    from rulegen.diffing.diff import Diff
    from rulegen.diffing.differences import Change
    from rulegen.diffing.effect import Effect, Move
    from rulegen.estimators import RuleTreeClassifier as RuleTreeClassifier
    from rulegen.estimators import RuleTreeRegressor as RuleTreeRegressor
    from rulegen.ir.origin import Score
    from rulegen.linting.findings import LintFinding
    from rulegen.linting.lint_result import LintResult
    from rulegen.reporting.quality import Evaluation
    from rulegen.revisions.files_diff import FilesDiff
    from rulegen.revisions.verdicts import CaseDiff
    from rulegen.verification.results import Disagreement, FileResult, Verification

__version__ = "0.2.0"

# The estimators are left out, so that `from rulegen import *` works without scikit-learn.
__all__ = [
    "CaseDiff",
    "Change",
    "Diff",
    "Disagreement",
    "Effect",
    "Evaluation",
    "FileResult",
    "FilesDiff",
    "LintFinding",
    "LintResult",
    "Model",
    "Move",
    "RulegenError",
    "Score",
    "Verification",
    "diff",
    "emit",
    "evaluate",
    "from_booster",
    "from_sklearn",
    "lint",
    "load",
    "optimize",
    "override",
    "predict",
    "prune",
    "pruning_path",
    "refit",
    "report",
    "save",
    "show",
    "train",
    "verify",
]

# Each is imported on first use, so that work on rules alone never waits for pandas.
_EXPORTS = {
    "diffing.diff": ("Diff",),
    "diffing.differences": ("Change",),
    "diffing.effect": ("Effect", "Move"),
    "api.diff": ("diff",),
    "api.evaluate": ("evaluate",),
    "api.io": ("emit", "from_booster", "from_sklearn", "load", "save"),
    "api.learn": ("prune", "pruning_path", "refit", "train"),
    "api.lint": ("lint",),
    "api.predict": ("predict",),
    "api.report": ("report",),
    "api.show": ("show",),
    "api.transform": ("optimize", "override"),
    "api.verify": ("verify",),
    "estimators": ("RuleTreeClassifier", "RuleTreeRegressor"),
    "ir.origin": ("Score",),
    "linting.findings": ("LintFinding",),
    "linting.lint_result": ("LintResult",),
    "reporting.quality": ("Evaluation",),
    "revisions.files_diff": ("FilesDiff",),
    "revisions.verdicts": ("CaseDiff",),
    "verification.results": ("Disagreement", "FileResult", "Verification"),
}


def _model_html(model: Model) -> str:
    from rulegen.reporting.notebook import model_html

    return model_html(model)


def _n_rules(model: Model) -> int:
    """The number of lines that `show` lists."""
    from rulegen.rules.flattening import count_listed_rules

    return count_listed_rules(model)


# These two are added here because they need packages that the IR may not import.
Model._repr_html_ = _model_html  # type: ignore[attr-defined]
Model.n_rules = property(_n_rules)  # type: ignore[assignment, method-assign]

# Hidden from type checkers, which would otherwise accept any misspelt name.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _EXPORTS.items():
            if name in names:
                globals()[name] = getattr(importlib.import_module(f"rulegen.{module}"), name)
                return globals()[name]
        raise AttributeError(f"module 'rulegen' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*__all__, *_EXPORTS["estimators"]])
