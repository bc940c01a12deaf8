"""Rewrites of statements: split a long function, and read each column where it is first needed."""

from collections.abc import Iterator, Sequence

from rulegen.ir.conditions import tests_of
from rulegen.lower.program import (
    Arm,
    Block,
    Delegate,
    If,
    Let,
    Meets,
    Paragraph,
    Read,
    Return,
    Statement,
    statements_in,
)

# Up to this size the columns are all read at the top, which is easiest on the eye. Larger trees
# read each further down, since a row meets only a few of their tests.
_MOST_RULES_TO_READ_FIRST = 16
# A column is read once above a branch, not again on each side, if this share of its rows needs it.
_LIKELY = 0.7


def as_functions(body: Block, features: Sequence[str], longest: int | None) -> list[Block]:
    """The first is the entry. None is much over `longest` statements, if it sets no variable."""
    statements = [*statements_in(body)]
    has_variables = any(isinstance(each, Let) for each in statements)
    if has_variables or sum(isinstance(x, Return) for x in statements) <= _MOST_RULES_TO_READ_FIRST:
        tested = {name for each in statements for name in _tested(each)}
        return [[*(Read(name) for name in features if name in tested), Paragraph(), *body]]
    parts: list[Block] = []
    entry = _split(body, longest, parts)[0] if longest else body
    functions = []
    for block in (entry, *parts):
        likely: dict[int, list[str]] = {}
        _count_needs(block, likely)
        functions.append(_with_reads(block, frozenset(), likely))
    return functions


def _tested(statement: Statement) -> Iterator[str]:
    for arm in statement.arms if isinstance(statement, If) else ():
        if isinstance(arm.test, Meets):
            yield from (test.feature for test in tests_of(arm.test.condition))


def _split(
    block: Block, longest: int, parts: list[Block], is_entry: bool = True
) -> tuple[Block, int]:
    """The block with its long tails moved to `parts`, and how many statements it has left."""
    kept, size = Block(), 0
    for statement in reversed(block):
        if isinstance(statement, If):
            [(test, body)] = statement.arms
            body, inner = _split(body, longest, parts, False)
            statement, size = If([Arm(test, body)]), size + inner - (inner == 1)
        kept.append(statement)
        size += 1
        if size > longest and not (is_entry and len(kept) == len(block)):
            parts.append(kept[::-1])
            kept, size = [Delegate(len(parts))], 1
    return kept[::-1], size


def _count_needs(block: Block, likely: dict[int, list[str]]) -> tuple[int, dict[str, int]]:
    """The block's training rows, and how many of them need each column.

    `likely` gains, for each `If` that holds more tests, the columns that most rows need from there.
    """
    rows, needs = 0, dict[str, int]()
    for statement in reversed(block):
        if not isinstance(statement, If):
            rows += 1 + (statement.rows if isinstance(statement, Return) else 0)
            continue
        own, inner = _count_needs(statement.arms[0].body, likely)
        for name, count in inner.items():
            needs[name] = needs.get(name, 0) + count
        rows += own
        needs.update(dict.fromkeys(_tested(statement), rows))
        if inner:
            likely[id(statement)] = [name for name, n in needs.items() if n > _LIKELY * rows]
    return rows, needs


def _with_reads(block: Block, read: frozenset[str], likely: dict[int, list[str]]) -> Block:
    """No path reads a column twice."""
    result = Block()
    for statement in block:
        if isinstance(statement, If):
            wanted = (*likely.get(id(statement), ()), *_tested(statement))
            if fresh := {name: None for name in wanted if name not in read}:
                result += map(Read, fresh)
                read = read.union(fresh)
            [(test, body)] = statement.arms
            if body[1:]:
                statement = If([Arm(test, _with_reads(body, read, likely))])
        result.append(statement)
    return result
