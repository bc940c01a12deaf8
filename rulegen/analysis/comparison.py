"""The result of `diff`, and its JSON."""

import importlib
import json
import math
from dataclasses import dataclass
from typing import Any

import msgspec

from rulegen.analysis.answers import Given
from rulegen.analysis.differences import Change
from rulegen.analysis.layout import as_json, as_markdown, as_text
from rulegen.analysis.moves import Effect, Move
from rulegen.analysis.verdict import MOST_LISTED, diff_blocks, diff_notes
from rulegen.ir.tree import Tree


@dataclass(frozen=True, repr=False)
class Diff:
    """How two rule sets differ. Printing it gives the report that the command prints.

    complete: there is no difference beyond `changes`.
    effect: what the changes do to the rows of a table, if one was given.
    """

    first: Tree
    second: Tree
    output: str
    tolerance: float
    changes: list[Change]
    complete: bool
    effect: Effect | None = None

    @property
    def same(self) -> bool | None:
        """True is a proof for every possible row. None means that the search could not decide."""
        return False if self.changes else self.complete or None

    def text(self, most: int | None = MOST_LISTED) -> str:
        return as_text(diff_blocks(self, most))

    def markdown(self, most: int | None = MOST_LISTED) -> str:
        return as_markdown(diff_blocks(self, most))

    def json(self) -> str:
        record = {
            "same": self.same,
            "complete": self.complete,
            "notes": list(diff_notes(self)),
            "changes": [*map(_change_record, self.changes)],
        }
        return as_json(record | ({"data": _effect_record(self.effect)} if self.effect else {}))

    __repr__ = text

    def _repr_html_(self) -> str:
        # Found by name when a notebook asks, so that analysis depends on nothing above it.
        return str(importlib.import_module("rulegen.reporting.notebook").diff_html(self))


def _change_record(change: Change) -> dict[str, Any]:
    # JSON has no NaN or infinity.
    example = {
        name: json.dumps(value) if isinstance(value, float) and not math.isfinite(value) else value
        for name, value in change.example.items()
    }
    return {
        "kind": change.kind,
        "before": _plain(change.before),
        "after": _plain(change.after),
        "when": change.when,
        "example": example,
        "opaque": change.area.opaque(change.schema),
    }


def _effect_record(effect: Effect) -> dict[str, Any]:
    score = None
    if effect.scores:
        before, after = effect.scores
        score = {"metric": before.metric, "before": before.value, "after": after.value}
    moves = [*map(_move_record, effect.moves)]
    return {"rows": effect.rows, "moved": effect.moved, "score": score, "moves": moves}


def _move_record(move: Move) -> dict[str, Any]:
    return {
        "before": _plain(move.before),
        "after": _plain(move.after),
        "rows": move.rows,
        "rule_before": move.rule_before and move.rule_before.id,
        "rule_after": move.rule_after and move.rule_after.id,
        "ids": msgspec.to_builtins(move.ids, enc_hook=str),
    }


def _plain(given: Given) -> object:
    """JSON's keys are text, so labels that are not are spelt as JSON spells them."""
    if not isinstance(given, tuple):
        return given
    return {str(name).lower() if isinstance(name, bool) else str(name): p for name, p in given}
