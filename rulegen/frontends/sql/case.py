"""Parse a CASE, nested to any depth, into a flat list of conditions and answers."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from sqlglot import TokenType

from rulegen.frontends.assembly import is_answer
from rulegen.frontends.logic import Formula, Is, Junction, Not, Truth, Unsupported
from rulegen.frontends.source import LineError, excerpt
from rulegen.frontends.sql.dbt import has_statement, open_blocks
from rulegen.frontends.sql.literals import literal
from rulegen.frontends.sql.normal_form import normal_form
from rulegen.frontends.sql.parser import JINJA, SqlParser, TokenRange, token_types
from rulegen.frontends.sql.predicates import Predicates
from rulegen.frontends.sql.source_literals import answer_literal
from rulegen.ir.schema import SqlLiteral
from rulegen.ir.tree import Node, Span

MAX_BRACKETS = 200

EXECUTABLE = re.compile(r"/\*M?!")
_CONNECTIVES = token_types("OR DPIPE AND DAMP BETWEEN XOR")
_TRUTHS: dict[TokenType, Truth] = {
    TokenType.TRUE: True,
    TokenType.FALSE: False,
    TokenType.NULL: None,
}


def read_formula(span: TokenRange, predicates: Predicates, depth: int = 0) -> Formula:
    # rulegen puts brackets around a single test only if it is opaque.
    opaque = predicates.parser.generated and span.is_group(TokenType.L_PAREN)
    span = span.unbracketed()
    if not span.size:
        raise span.fault("A condition is missing here. Complete it.")
    if depth > MAX_BRACKETS:
        raise span.fault(f"This condition nests more than {MAX_BRACKETS} deep. Split it.")
    ors, ands, plain = _connectives(span, predicates.parser.name == "mysql")
    if ors or (ands and plain):
        parts = [read_formula(part, predicates, depth + 1) for part in span.split_at(ors or ands)]
        return Junction(not ors, tuple(parts))
    if plain and span.first.token_type is TokenType.NOT and span.first.text != "!":
        return Not(read_formula(span.cut(span.start + 1), predicates, depth + 1))
    if (prepared := predicates.prepared(span)) is not None:
        return prepared
    if span.size > 4 and not opaque and (asked := _truth_test(span, predicates)):
        subject, truth, negated = asked
        formula = Is(read_formula(subject, predicates, depth + 1), truth)
        return Not(formula) if negated else formula
    if not (opaque or predicates.parser.generated) and (tests := _like_any(span)):
        return Junction(False, tuple(predicates.read(test, span.first.line) for test in tests))
    if opaque:
        return predicates.as_opaque(span.text, span.first.line)
    return predicates.read(span.text, span.first.line, span)


def _like_any(span: TokenRange) -> list[str]:
    """`x LIKE ANY ('a', 'b')` as one test for each pattern."""
    match list(span.outermost()):
        case [
            *_,
            (_, last),
            (_, TokenType.LIKE | TokenType.ILIKE),
            (word, TokenType.ANY),
            (at, TokenType.L_PAREN),
        ] if last is not TokenType.NOT:
            listed = range(at + 1, span.stop - 1)
            if {span.tokens.types[each] for each in listed[::2]} == {TokenType.STRING} and all(
                span.tokens.types[each] is TokenType.COMMA for each in listed[1::2]
            ):
                subject = span.cut(span.start, word).text
                return [f"{subject} {span.cut(each, each + 1).text}" for each in listed[::2]]
    return []


def _truth_test(span: TokenRange, predicates: Predicates) -> tuple[TokenRange, Truth, bool] | None:
    """The parts of `(condition) IS [NOT] TRUE`, FALSE or NULL."""
    types, after = span.tokens.types, span.tokens.past[span.start]
    *words, truth = types[after : span.stop] or [TokenType.UNKNOWN]
    if truth not in _TRUTHS or words not in ([TokenType.IS], [TokenType.IS, TokenType.NOT]):
        return None
    subject, parser = span.cut(span.start, after), predicates.parser
    if not parser.dialect.predicates_are_values:
        # Where a condition is no value, rulegen writes CASE WHEN (condition) THEN 1 WHEN NOT ...
        if not (parser.generated and subject.is_group(TokenType.CASE)):
            return None
        subject = span.cut(span.start + 2, min(span.tokens.past[span.start + 2], after))
    if not subject.is_group(TokenType.L_PAREN):
        return None
    # `(a + b) IS NULL` looks the same, and holds no condition.
    if truth is not TokenType.NULL or predicates.is_condition(subject.unbracketed()):
        return subject, _TRUTHS[truth], TokenType.NOT in words
    return None


def _connectives(span: TokenRange, mysql: bool) -> tuple[list[int], list[int], bool]:
    """Where OR and AND stand outside brackets, and whether nothing binds between the two."""
    ors, ands, plain, between = [], [], True, False
    for at, kind in span.outermost():
        if kind not in _CONNECTIVES:
            continue
        if kind is TokenType.OR or (mysql and kind is TokenType.DPIPE):
            ors.append(at)
        elif kind is TokenType.AND or (mysql and kind is TokenType.DAMP):
            if not between:
                ands.append(at)
            between = False
        elif kind is TokenType.BETWEEN:
            between = True
        elif kind is TokenType.XOR:
            plain = False
    return ors, ands, plain


# The type of an answer that is an expression, not a constant.
COMPUTED = "computed"

_KEYWORDS = (TokenType.WHEN, TokenType.THEN, TokenType.ELSE)


class ParsedNode(NamedTuple):
    """As a node of the IR is, in preorder: a CASE has one more child than it has WHENs."""

    whens: tuple[Formula, ...]
    node: Node
    literal: SqlLiteral | None = None
    start: int = 0  # The position of a CASE's first token.


def parse_case(expression: TokenRange, predicates: Predicates) -> list[ParsedNode]:
    refuse_executable_comments(expression, predicates.parser)
    entries = []
    answers: dict[str, SqlLiteral] = {}
    stack: list[tuple[TokenRange | None, Span | None]] = [(expression, None)]
    while stack:
        span, source = stack.pop()
        if span is None:
            entries.append(ParsedNode((), Node()))
        elif (span := unwrapped(span, predicates.parser)).is_group(TokenType.CASE):
            operand, *clauses = clauses_of(span)
            tested = clauses[0 : len(clauses) // 2 * 2 : 2]
            whens = tuple([read_when(operand, each, predicates) for each in tested])
            if has_statement(span):
                whens = _guarded(whens, tested, span, predicates)
            entries.append(ParsedNode(whens, Node(span=source), start=span.start))
            stack.append(
                (clauses[-1], arm_span(clauses[-1], clauses[-1]))
                if len(clauses) % 2
                else (None, None)
            )
            stack += reversed([*zip(clauses[1::2], map(arm_span, tested, clauses[1::2]))])
        else:
            if span.text not in answers or has_statement(span):
                answers[span.text] = read_answer(span, predicates.parser)
            answer = answers[span.text]
            entries.append(ParsedNode((), Node(answer=answer.value, span=source), answer))
    return entries


def unwrapped(span: TokenRange, parser: SqlParser) -> TokenRange:
    """Without brackets, or the call in which rulegen has an engine compile a CASE apart."""
    span = span.unbracketed()
    if parser.generated and span.size > 3 and parser.dialect.apart == f"{span.first.text}({{}})":
        inside = span.cut(span.start + 1).unbracketed()
        return inside if inside.is_group(TokenType.CASE) else span
    return span


def clauses_of(case: TokenRange) -> list[TokenRange]:
    """What follows CASE, each WHEN and THEN, and the ELSE if there is one."""
    if case.tokens.is_decode(case.start):
        return case.cut(case.start + 1).inside().split(TokenType.COMMA)
    inside = case.inside()
    keywords = [(at, kind) for at, kind in inside.outermost() if kind in _KEYWORDS]
    spare = []
    if has_statement(case):
        # Each branch of a Jinja `if` may have an ELSE. All but the last are arms with no test.
        spare = [at for at, kind in keywords[:-1] if kind is TokenType.ELSE]
        keywords = [(at, kind) for at, kind in keywords if at not in spare]
    expected = [TokenType.WHEN, TokenType.THEN] * max(len(keywords) // 2, 1) + [TokenType.ELSE]
    for (at, kind), wanted in zip(keywords, expected):
        if kind is not wanted:
            raise inside.cut(at).fault(f"This {kind.name} is out of place. Mend the CASE.")
    if len(keywords) < 2:
        raise case.fault("This CASE lacks WHEN ... THEN. Complete it.")
    clauses = []
    for clause in inside.split_at(sorted([*spare, *(at for at, _ in keywords)])):
        clauses += [clause.cut(clause.start, clause.start)] * (clause.start - 1 in spare) + [clause]
    return clauses


def arm_span(first: TokenRange, last: TokenRange) -> Span:
    """From the WHEN or ELSE before one clause to the end of another."""
    return first.cut(first.start - 1, last.stop).source_span()


def refuse_executable_comments(case: TokenRange, parser: SqlParser) -> None:
    if parser.name not in (None, "mysql") or not EXECUTABLE.search(case.text):
        return
    for before, after in pairwise(case.tokens.all[case.start : case.stop]):
        if EXECUTABLE.search(case.tokens.text, before.end + 1, after.start):
            raise LineError(
                before.line,
                "MySQL and MariaDB run what is in a /*! comment */, or not, by their version. "
                "Write it as plain SQL, or remove it.",
            )


def read_when(operand: TokenRange, tested: TokenRange, predicates: Predicates) -> Formula:
    is_else = tested.tokens.types[tested.start - 1] is TokenType.ELSE
    if is_else or has_statement(tested) or has_statement(operand):
        return predicates.unknown(tested.text, tested.first.line)
    if not (operand.size and tested.size):
        return read_formula(tested, predicates)
    sides = [side.text if _is_one_term(side) else f"({side.text})" for side in (operand, tested)]
    if tested.tokens.types[tested.start - 1] is TokenType.COMMA:
        # Unlike a CASE, a DECODE matches NULL with NULL, and minds the padding of CHAR(n).
        if tested.constant_type() is TokenType.NULL:
            return predicates.read(f"{sides[0]} IS NULL", tested.first.line)
        if tested.constant_type() is TokenType.STRING:
            sides[0] = f"TO_CHAR({operand.text})"
    may_be_null = tested.constant_type() in (None, TokenType.NULL)
    if may_be_null and predicates.parser.dialect.lists_null_as_value:
        text = "CASE {} WHEN {} THEN 1 ELSE 0 END = 1".format(*sides)
        return predicates.as_opaque(text, tested.first.line)
    return predicates.read(" = ".join(sides), tested.first.line)


def _guarded(
    whens: Sequence[Formula], tested: Sequence[TokenRange], case: TokenRange, predicates: Predicates
) -> tuple[Formula, ...]:
    """An arm that Jinja may leave out takes rows only if its blocks are rendered."""
    guarded: list[Formula] = []
    for when, blocks in zip(whens, open_blocks(case, (each.start - 1 for each in tested))):
        flags = (predicates.as_opaque(f"{JINJA}{block}_", case.first.line) for block in blocks)
        guarded.append(Junction(True, (when, *flags)))
    return tuple(guarded)


def _is_one_term(span: TokenRange) -> bool:
    """Whether it is a word, a dotted name or a call, which need no brackets."""
    _, *rest = [kind for _, kind in span.outermost()]
    return rest in ([], [TokenType.L_PAREN]) or (len(rest) == 2 and rest[0] is TokenType.DOT)


def read_answer(span: TokenRange, parser: SqlParser) -> SqlLiteral:
    if not span.size:
        raise span.fault("An answer is missing here. Complete the CASE.")
    if has_statement(span):  # What it renders as is unknown, so it equals no other answer.
        return SqlLiteral(f"{span.text} /* {span.start} */", span.text, COMPUTED)
    try:
        _, node = parser.read(span.text, span.first.line, span)
        value = literal(node, parser)
    except (Unsupported, LineError) as error:
        if isinstance(error, LineError) and not parser.lenient:
            raise
        value = Unsupported
    if value is Unsupported or (parser.lenient and not is_answer(value)):
        return SqlLiteral(normal_form(span), span.text, COMPUTED)
    if not is_answer(value):
        raise span.fault(
            f"The answer {excerpt(span.text)} is not supported. An answer is text, a number, a "
            "boolean, NULL, an expression or another CASE."
        )
    return answer_literal(node, value, span.spelling(), parser.dialect)
