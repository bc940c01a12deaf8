"""Rewrites of statements: split a long function, and read each column where it is first needed."""

from collections.abc import Iterator, Sequence

from rulegen.ir.conditions import count_tests, tests_of
from rulegen.ir.expr import Call, Term, terms_in
from rulegen.lower.program import (
    AddTo,
    Arm,
    Assign,
    Block,
    Delegate,
    If,
    Let,
    Meets,
    Paragraph,
    Read,
    Return,
    SetBin,
    Statement,
    statements_in,
)

# Up to this size the columns are all read at the top, which is easiest on the eye. Larger trees
# read each further down, since a row meets only a few of their tests.
_MOST_RULES_TO_READ_FIRST = 16
# A column is read once above a branch, not again on each side, if this share of its rows needs it.
_LIKELY = 0.7
# So many values or comparisons make about as much code as one plain statement.
_TERMS_A_STATEMENT = 4


def as_functions(body: Block, features: Sequence[str], longest: int | None) -> list[Block]:
    """The first is the entry. None is much over `longest` statements. They share the variables."""
    statements = [*statements_in(body)]
    is_small = sum(isinstance(x, Return) for x in statements) <= _MOST_RULES_TO_READ_FIRST
    reads_first = is_small or any(isinstance(each, Let) for each in statements)
    parts: list[Block] = []
    entry = _split(body, longest, parts)[0] if longest else body
    functions = []
    for block in (entry, *parts):
        if reads_first:
            tested = {name for each in statements_in(block) for name in _tested(each)}
            functions.append([*(Read(x) for x in features if x in tested), Paragraph(), *block])
        else:
            likely: dict[int, list[str]] = {}
            _count_needs(block, likely)
            functions.append(_with_reads(block, frozenset(), likely))
    return functions


def returns(block: Block) -> bool:
    last = block[-1] if block else None
    return isinstance(last, Return) or (isinstance(last, Delegate) and last.returns)


def count_terms(piece: Statement | Arm) -> int:
    """The values of a plain statement, or the comparisons in an arm's test."""
    terms: Sequence[Term] = ()
    if isinstance(piece, Arm):
        if isinstance(piece.test, Meets):
            return count_tests(piece.test.condition)
        terms = () if piece.test is None else [piece.test]
    elif isinstance(piece, Return | Let | Assign | AddTo):
        terms = piece.values if isinstance(piece, Return) else [piece.value]
    return sum(not isinstance(each, Call) for term in terms for each in terms_in(term))


def _tested(statement: Statement) -> Iterator[str]:
    """A test that every value passes, or none, is written without its column."""
    if isinstance(statement, SetBin) and statement.feature is not None:
        yield statement.feature
    for arm in statement.arms if isinstance(statement, If) else ():
        if isinstance(arm.test, Meets):
            tests = tests_of(arm.test.condition)
            yield from (x.feature for x in tests if not (x.values.empty or x.values.full))


def _split(
    block: Block, longest: int, parts: list[Block], is_entry: bool = True
) -> tuple[Block, int]:
    """The block with its long tails moved to `parts`, and how many statements it has left."""
    kept, size = Block(), 0
    for statement in reversed(block):
        if isinstance(statement, If):
            statement, own = _split_arms(statement, longest, parts)
        else:
            own = 1 + count_terms(statement) // _TERMS_A_STATEMENT
        kept.append(statement)
        size += own
        if size > longest and not (is_entry and len(kept) == len(block)):
            kept, size = _moved(kept[::-1], parts), 1
    return kept[::-1], size


def _split_arms(chain: If, longest: int, parts: list[Block]) -> tuple[If, int]:
    """The last arms of a long chain become an else."""
    kept, size = list[Arm](), 0
    for arm in reversed(chain.arms):
        if size > longest and kept[-1].test is not None:
            kept, size = [Arm(None, _moved([If(kept[::-1])], parts))], 1
        body, inner = _split(arm.body, longest, parts, False)
        kept.append(Arm(arm.test, body))
        size += 1 + inner - (inner == 1) + count_terms(arm) // _TERMS_A_STATEMENT
    return If(kept[::-1]), size


def _moved(block: Block, parts: list[Block]) -> Block:
    parts.append(block)
    return [Delegate(len(parts), returns(block))]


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
