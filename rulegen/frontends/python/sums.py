"""Find the sums in Python that rulegen wrote for an additive model, and read their trees."""

import ast
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from rulegen.frontends.python.importer import read_function
from rulegen.frontends.python.parser import PythonSource
from rulegen.frontends.source import GeneratedComments, LineError
from rulegen.frontends.sums import (
    SELECTOR,
    SUM,
    USE_THE_MODEL,
    Branches,
    Leaf,
    Outline,
    edited,
    scores_of_columns,
    too_many_terms,
)

_SCORE = re.compile(rf"{SUM}(?:_(\d+))?")
# Fractions from many trees are added in groups, each in such a variable.
_SUBTOTAL = re.compile(r"subtotal(?:_\d+)?")


class _Parts(NamedTuple):
    """A function's statements: up to its sums, their first terms, their trees, and the rest."""

    source: PythonSource
    function: ast.FunctionDef
    head: list[ast.stmt]
    bases: dict[str, float]
    trees: list[ast.stmt]
    tail: list[ast.stmt]
    columns: list[str]


def _parts(text: str, comments: GeneratedComments) -> _Parts:
    source = PythonSource(text)
    function = source.function(comments.option("name"))
    parts = _Parts(source, function, [], {}, [], [], [])
    if comments.option("output") == "points":
        match function.body:
            case [*body, ast.Return(ast.Dict(keys, values))]:
                parts.columns.extend(str(key and _constant(key)) for key in keys)
                function.body = _as_sums(body, values, scores_of_columns(parts.columns, comments))
            case _:
                raise edited()
    for statement in function.body:
        match statement:
            case ast.Assign([ast.Name(name)], value) if (
                _SCORE.fullmatch(name) and name not in parts.bases and not parts.trees + parts.tail
            ):
                parts.bases[name] = _number(value)
            case _ if not parts.bases:
                parts.head.append(statement)
            case ast.Assign([ast.Name(name)]) if _SUBTOTAL.fullmatch(name):
                raise too_many_terms()
            case ast.If() | ast.AugAssign() if not (parts.tail or _returns(statement)):
                parts.trees.append(statement)
            case _:
                parts.tail.append(statement)
    return parts


def _as_sums(body: list[ast.stmt], values: list[ast.expr], scores: list[int]) -> list[ast.stmt]:
    """A function that returns its bases and each tree's points, rewritten to add them up."""
    sums = [ast.Name(f"{SUM}_{score}") for score in scores]
    width = len({*scores})

    def added(total: ast.Name, value: ast.expr) -> ast.stmt:
        return ast.copy_location(ast.AugAssign(total, ast.Add(), value), value)

    def rewritten(block: list[ast.stmt], name: str, total: ast.Name) -> list[ast.stmt]:
        match block:
            case [ast.If() as branch]:
                branch.body = rewritten(branch.body, name, total)
                branch.orelse = rewritten(branch.orelse, name, total)
            case [ast.Assign([ast.Name(assigned)], value)] if assigned == name:
                return [added(total, value)]
            case [_, *_]:
                raise edited()
        return block

    terms: list[ast.stmt] = []
    for total, value in reversed([*zip(sums, values)][width:]):
        match value, body[-2:]:
            case ast.Name(name), [ast.Assign([ast.Name(own)], ast.Constant(0)), tree] if (
                own == name
            ):
                terms += rewritten([tree], name, total)
                del body[-2:]
            case _:
                raise edited()
    bases = [
        ast.copy_location(ast.Assign([x], base), base) for x, base in zip(sums[:width], values)
    ]
    return [*body, *bases, *reversed(terms)]


def _returns(statement: ast.stmt) -> bool:
    return any(isinstance(node, ast.Return) for node in ast.walk(statement))


def _constant(node: ast.expr) -> Any:
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError):
        raise LineError(node.lineno, f"A constant is needed here. {USE_THE_MODEL}") from None


def _number(node: ast.expr) -> float:
    if type(value := _constant(node)) not in (int, float) or not abs(value) < 1e300:
        raise LineError(node.lineno, "Points must be finite numbers. Correct this one.")
    return float(value)


def outline(text: str, comments: GeneratedComments) -> Outline:
    parts = _parts(text, comments)
    code = "\n".join([*parts.bases, *map(ast.unparse, parts.tail)])
    return Outline(code, [*parts.bases.values()], parts.columns)


def branches(text: str, name: str, comments: GeneratedComments, scores: Sequence[int]) -> Branches:
    source, function, head, bases, trees, *_ = _parts(text, comments)
    positions, leaves = dict(zip(bases, scores)), [Leaf({})]

    def returning(leaf: Leaf, place: ast.stmt) -> ast.stmt:
        leaves.append(leaf)
        number = ast.copy_location(ast.Constant(len(leaves) - 1), place)
        return ast.copy_location(ast.Return(number), place)

    def numbered(body: list[ast.stmt]) -> list[ast.stmt]:
        """The block, returning a leaf's number wherever it added points."""
        if len(body) == 1 and isinstance(branch := body[0], ast.If):
            branch.body, branch.orelse = numbered(branch.body), numbered(branch.orelse)
            return body
        added: dict[int, float] = {}
        for statement in body:
            match statement:
                case ast.AugAssign(ast.Name(score), ast.Add() | ast.Sub() as sign, value) if (
                    score in positions and positions[score] not in added
                ):
                    points = _number(value)
                    added[positions[score]] = points if isinstance(sign, ast.Add) else 0 - points
                case ast.Pass():
                    pass
                case _:
                    raise LineError(
                        statement.lineno,
                        "A branch holds either one more if, or additions to the score. Mend it.",
                    )
        return body and [returning(Leaf(added), body[0])]

    overrides = [statement for statement in head if _returns(statement)]
    for statement in overrides:
        for node in ast.walk(statement):
            if isinstance(node, ast.Return) and node.value:
                answer = _constant(node.value)
                if isinstance(answer, dict):
                    answer = max(answer, key=answer.__getitem__)
                leaves.append(Leaf({}, answer))
                node.value = ast.copy_location(ast.Constant(len(leaves) - 1), node)
    blocks = [*(numbered([tree]) for tree in trees), *([overrides] if overrides else [])]
    body = [statement for statement in head if not _returns(statement)]
    row = function.args.args[0].arg
    for number, block in enumerate(blocks):
        test = ast.parse(f"{row}[{SELECTOR!r}] == {number}", mode="eval").body
        closed = [*block, returning(Leaf({}), block[-1])]
        body.append(ast.copy_location(ast.If(test, closed, []), block[0]))
    function.body = [*body, returning(Leaf({}), function)]
    # The function now returns numbers, whatever output the header names.
    comments.options = {**(comments.options or {}), "output": None}
    return Branches(read_function(source, function, comments, {}, name), leaves, bool(overrides))
