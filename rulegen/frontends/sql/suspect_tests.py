"""Pick out the tests that SQL often has by mistake, while their wording is still known."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise

from sqlglot import exp

from rulegen.frontends.found import NullTest, Slips, WideOr
from rulegen.frontends.logic import Formula, Junction, Not
from rulegen.frontends.source import LineError
from rulegen.frontends.sql.case import ParsedNode
from rulegen.frontends.sql.predicates import Predicate, Predicates
from rulegen.ir.model import Model
from rulegen.ir.tree import Node, Span
from rulegen.ir.values import NumberSet


def find_slips(
    entries: Sequence[ParsedNode],
    predicates: Predicates,
    model_of: Callable[[Sequence[ParsedNode]], Model],
    as_written: Callable[[str], str],
) -> Slips:
    """`model_of` lowers a CASE as these entries were lowered, and `as_written` puts Jinja back."""
    reader = _Reader(predicates)
    meant = [
        entry._replace(whens=tuple(map(reader.meant, entry.whens, arms))) if arms else entry
        for entry, arms in zip(entries, _arms_of(entries))
    ]
    ors = (
        WideOr(arm, as_written(f"{_text(one)} OR {_text(other)}"), model_of(_probe(one, other)))
        for arm, one, other in reader.ors
    )
    nulls = tuple(each._replace(text=as_written(each.text)) for each in reader.nulls)
    return Slips(nulls, model_of(meant) if nulls else None, tuple(ors))


def _arms_of(entries: Sequence[ParsedNode]) -> list[list[Span | None]]:
    """For each entry, where its arms stand."""
    arms: list[list[Span | None]] = []
    waiting: list[Span | None] = []
    for entry in reversed(entries):
        arms.append([waiting.pop() for _ in range(len(entry.whens) + 1 if entry.whens else 0)])
        waiting.append(entry.node.span)
    return arms[::-1]


def _probe(one: Formula, other: Formula) -> list[ParsedNode]:
    whens = Junction(True, (Not(one), Not(other))), Junction(True, (one, other))
    return [ParsedNode(whens, Node()), *[ParsedNode((), Node())] * 3]


def _text(test: Formula) -> str:
    if isinstance(test, Not):
        return f"NOT {_text(test.part)}"
    return test.text if isinstance(test, Predicate) else ""


class _Reader:
    def __init__(self, predicates: Predicates) -> None:
        self.predicates = predicates
        self.nulls: list[NullTest] = []
        self.ors: list[tuple[Span | None, Formula, Formula]] = []

    def meant(self, formula: Formula, arm: Span | None, negated: bool = False) -> Formula:
        """The formula with NULL matching NULL. What it passes on the way is noted."""
        if isinstance(formula, Not):
            return Not(self.meant(formula.part, arm, not negated))
        if isinstance(formula, Junction):
            if not formula.conjunction:
                self.ors += ((arm, *pair) for pair in self._wide_pairs(formula.parts))
            parts = tuple([self.meant(part, arm, negated) for part in formula.parts])
            return Junction(formula.conjunction, parts)
        if not (isinstance(formula, Predicate) and (found := self._beside_null(formula))):
            return formula
        subject, is_unequal = found
        self.nulls.append(NullTest(arm, formula.text, negated != is_unequal))
        sql = self.predicates.parser.sql_of(subject)
        with suppress(LineError):
            return Junction(False, (formula, self.predicates.read(f"{sql} IS NULL", formula.line)))
        return formula

    def _node(self, test: Predicate) -> tuple[exp.Expr | None, bool]:
        """The comparison, and whether it is negated."""
        try:
            node = self.predicates.parser.read(test.text, test.line)[1]
        except LineError:
            return None, False
        if isinstance(node, exp.Not):
            return node.this, True
        return node, isinstance(node, exp.NEQ) or bool(node.args.get("negate"))

    def _beside_null(self, test: Predicate) -> tuple[exp.Expr, bool] | None:
        """What the test compares with NULL, and whether it asks for them to differ."""
        node, negated = self._node(test) if "null" in test.text.lower() else (None, False)
        if not isinstance(node, exp.In | exp.EQ | exp.NEQ):
            return None
        sides = [node.this, *(node.expressions or [node.expression])]
        others = [side for side in sides if not isinstance(side, exp.Null)]
        return (others[0], negated) if 0 < len(others) < len(sides) else None

    def _wide_pairs(self, parts: Sequence[Formula]) -> Iterator[tuple[Formula, Formula]]:
        """Of the tests that most values pass, those that follow one another on the same columns."""
        wide: dict[tuple[str, ...], list[Formula]] = {}
        for part in parts:
            test = part.part if isinstance(part, Not) else part
            if not isinstance(test, Predicate) or test.otherwise is None:
                continue
            flag = self.predicates.opaque.get(test.column)
            negated = self._node(test)[1] if flag else test.negated
            is_open = isinstance(test.passing, NumberSet) and len(test.passing.cuts) == 1
            if is_open or negated != (test is not part):
                wide.setdefault(flag.columns if flag else (test.column,), []).append(part)
        return (pair for tests in wide.values() for pair in pairwise(tests))
