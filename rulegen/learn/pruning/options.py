"""How a tree is to be pruned. Light to import, for the command line's sake."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from rulegen.errors import RulegenError, unknown

METHODS = ("cost-complexity", "reduced-error", "pessimistic", "none")
RISKS = ("error", "impurity")
SELECTIONS = ("best", "1se", "mean")

CONFIDENCE = 0.25
HOLDOUT = 0.25

_SERVES = {
    "alpha": ("cost-complexity",),
    "risk": ("cost-complexity",),
    "select": ("cost-complexity",),
    "confidence": ("pessimistic",),
    "holdout": ("cost-complexity", "reduced-error"),
    "validation": ("cost-complexity", "reduced-error"),
}
_RIVALS = (("alpha", "select"), ("holdout", "validation"))
_RANGES: dict[str, tuple[Callable[[float], bool], str]] = {
    "alpha": (lambda x: 0 <= x < math.inf, "zero or more"),
    "folds": (lambda x: 2 <= x <= 1000 and x % 1 == 0, "a whole number from 2 to 1,000"),
    "confidence": (lambda x: 0 < x <= 0.5, "above 0 and at most 0.5"),
    "holdout": (lambda x: 0.01 <= x <= 0.99, "from 0.01 to 0.99"),
    "seed": (lambda x: 0 <= x < 2**32 and x % 1 == 0, "a whole number from 0 to 4,294,967,295"),
}


@dataclass(frozen=True)
class PruningConfig:
    """None is an option that was not given. `validation` is True if a table was.

    `curve` asks for held-out scores along the path, even where they do not choose alpha.
    """

    method: str | None = None
    alpha: float | None = None
    risk: str | None = None
    folds: int | None = None
    select: str | None = None
    confidence: float | None = None
    holdout: float | None = None
    validation: bool | None = None
    seed: int = 0
    curve: bool = False

    def __post_init__(self) -> None:
        for name, choices in (("method", METHODS), ("risk", RISKS), ("select", SELECTIONS)):
            if getattr(self, name) not in (None, *choices):
                raise unknown(f"pruning {name}", getattr(self, name), choices)
        for name, (allowed, wording) in _RANGES.items():
            if (value := getattr(self, name)) is not None and not allowed(value):
                raise RulegenError(f"--{name} must be {wording}, not {value}.")
        for one, other in _RIVALS:
            if self.has(one) and self.has(other):
                raise RulegenError(f"--{one} and --{other} do the same job. Give one of them.")
        if self.select not in (None, "best") and self.holds_out:
            raise RulegenError(f"--select {self.select} compares folds. Use --folds with it.")

    @property
    def holds_out(self) -> bool:
        return self.has("holdout") or self.has("validation")

    def chooses_alpha(self, budget: int | None) -> bool:
        """Whether held-out scores settle alpha. With a budget of leaves, only if asked to."""
        asked = self.holds_out or self.has("select") or self.has("folds")
        return self.alpha is None and (budget is None or asked)

    def needs_folds(self, budget: int | None) -> bool:
        wanted = self.chooses_alpha(budget) or self.has("folds") or self.curve
        return wanted and not self.holds_out

    def has(self, name: str) -> bool:
        return getattr(self, name) is not None

    def method_or(self, default: str) -> str:
        """The method named, else the one that the options given belong to, else the default."""
        given = [name for name in _SERVES if self.has(name)]
        fits = all(default in _SERVES[name] for name in given)
        method = self.method or (default if fits else _SERVES[given[0]][0])
        for name in given:
            if method not in _SERVES[name]:
                raise RulegenError(
                    f"--{name} is for {' or '.join(_SERVES[name])} pruning, not {method}. "
                    "Leave it out, or choose that method."
                )
        return method
