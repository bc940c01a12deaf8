"""Give made-up rows the columns from which their portable expressions are worked out."""

import math
from collections.abc import Sequence
from typing import Any

from rulegen.ir.derived import columns_read, formula_of, is_derived
from rulegen.ir.expr import Call, ColumnRef, Term, columns_in, compute
from rulegen.ir.reference import Row, derived_value
from rulegen.ir.schema import Feature


def with_inputs(rows: Sequence[Row], features: Sequence[Feature]) -> list[Row]:
    """The rows with inputs that give their expressions' values, as far as any inputs can."""
    derived = [feature for feature in features if is_derived(feature)]
    if not derived:
        return list(rows)
    # A test for NULL takes a value of any kind.
    inputs = columns_read(x for x in derived if formula_of(x).function != "is_null")
    found: list[Row] = []
    for row in rows:
        for aim in derived:
            cells: dict[str, Any] = {name: None for x in derived for name in x.columns} | {**row}
            for each in inputs:
                is_usable = isinstance(row.get(each.name, ()), type(_DEFAULTS[each.kind]) | None)
                cells[each.name] = row[each.name] if is_usable else _DEFAULTS[each.kind]
            # The last one solved is the one that is sure to keep its value.
            for feature in (*derived, aim):
                _solve(formula_of(feature), row[feature.name], cells, row)
            found.append(cells | {each.name: derived_value(each, cells) for each in derived})
    return found


_DEFAULTS: dict[str, object] = {"number": 2.0, "text": "a"}


def _solve(term: Term, value: Any, cells: dict[str, Any], tested: Row) -> None:
    """Change one cell, if possible one that no rule tests, so that the term has this value."""
    if isinstance(term, ColumnRef):
        cells[term.name] = value
    match term:
        case Call("not", (test,)):
            return _solve(test, None if value is None else not value, cells, tested)
        case Call("like", (subject, str(pattern))):
            if compute(term, cells.get) is not value:
                texts = {True: pattern, False: "?" * (pattern == ""), None: None}
                _solve(subject, texts[value], cells, tested)
            return
    if not isinstance(term, Call):
        return
    columns = [*map(columns_in, term.arguments)]
    side = max(
        range(len(columns)), key=lambda at: (bool(columns[at] - {*tested}), bool(columns[at]), -at)
    )
    other = compute(term.arguments[side - 1], cells.get)
    if term.function == "is_null":
        value = None if value else 2.0 if other is None and columns[0] - {*tested} else other
    elif isinstance(value, str):
        value = f" {value} " if term.function in ("trim", "strip") else value.swapcase()
    elif value is not None and other is not None:
        value = _operand(term.function, value, other, side)
    _solve(term.arguments[side], value, cells, tested)


def _operand(function: str, result: float, other: float, side: int) -> float:
    """The argument on this side that gives the result, beside the other."""
    if function in ("negate", "abs"):
        return -result
    if function == "+":
        return result - other
    if function == "-":
        return other - result if side else result + other
    top, bottom = (result, other) if function == "*" else (other, result)
    if function == "*" or side:
        return top / bottom if bottom else math.inf
    return result * other
