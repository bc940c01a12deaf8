"""A CASE, nested to any depth, as a flat list of its decisions and answers."""

from typing import NamedTuple

from sqlglot import TokenType

from rulegen.importers.assembly import is_answer
from rulegen.importers.comparing import Unsupported
from rulegen.importers.files import excerpt
from rulegen.importers.formulas import Formula
from rulegen.importers.sql.language import Language
from rulegen.importers.sql.literals import literal
from rulegen.importers.sql.logic import read_formula
from rulegen.importers.sql.predicates import Predicates
from rulegen.importers.sql.source_literals import answer_literal
from rulegen.importers.sql.tokens import Span
from rulegen.ir.nodes import Node
from rulegen.ir.schema import SqlLiteral

_KEYWORDS = (TokenType.WHEN, TokenType.THEN, TokenType.ELSE)


class Entry(NamedTuple):
    """As a node of the IR is, in preorder: a CASE has one more child than it has WHENs."""

    whens: tuple[Formula, ...]
    node: Node
    literal: SqlLiteral | None = None


def read_outline(expression: Span, predicates: Predicates) -> list[Entry]:
    entries = []
    answers: dict[str, SqlLiteral] = {}
    stack: list[tuple[Span | None, int | None]] = [(expression, None)]
    while stack:
        span, line = stack.pop()
        if span is None:
            entries.append(Entry((), Node()))
        elif (span := span.unbracketed()).is_group(TokenType.CASE):
            operand, *clauses = _clauses(span)
            tested = clauses[0 : len(clauses) // 2 * 2 : 2]
            whens = tuple([_when(operand, each, predicates) for each in tested])
            entries.append(Entry(whens, Node(line=line)))
            stack.append((clauses[-1], _line(clauses[-1])) if len(clauses) % 2 else (None, None))
            stack += reversed([*zip(clauses[1::2], map(_line, tested))])
        else:
            if span.text not in answers:
                answers[span.text] = _answer(span, predicates.language)
            answer = answers[span.text]
            entries.append(Entry((), Node(answer=answer.value, line=line), answer))
    return entries


def _clauses(case: Span) -> list[Span]:
    """What follows CASE, each WHEN and THEN, and the ELSE if there is one."""
    inside = case.cut(case.start + 1, case.stop - 1)
    keywords = [(at, kind) for at, kind in inside.outermost() if kind in _KEYWORDS]
    expected = [TokenType.WHEN, TokenType.THEN] * max(len(keywords) // 2, 1) + [TokenType.ELSE]
    for (at, kind), wanted in zip(keywords, expected):
        if kind is not wanted:
            raise inside.cut(at).fault(f"This {kind.name} is out of place. Mend the CASE.")
    if len(keywords) < 2:
        raise case.fault("This CASE lacks WHEN ... THEN. Complete it.")
    return inside.split_at([at for at, _ in keywords])


def _line(clause: Span) -> int:
    return clause.cut(clause.start - 1).first.line


def _when(operand: Span, tested: Span, predicates: Predicates) -> Formula:
    if not (operand.size and tested.size):
        return read_formula(tested, predicates)
    sides = [side.text if _is_one_term(side) else f"({side.text})" for side in (operand, tested)]
    return predicates.read(" = ".join(sides), tested.first.line)


def _is_one_term(span: Span) -> bool:
    """Whether it is a word, a dotted name or a call, which need no brackets."""
    _, *rest = [kind for _, kind in span.outermost()]
    return rest in ([], [TokenType.L_PAREN]) or (len(rest) == 2 and rest[0] is TokenType.DOT)


def _answer(span: Span, language: Language) -> SqlLiteral:
    if not span.size:
        raise span.fault("An answer is missing here. Complete the CASE.")
    node = language.parse(language.tokens(span.text), span.first.line)
    try:
        value = literal(node, language)
    except Unsupported:
        value = Unsupported
    if not is_answer(value):
        raise span.fault(
            f"The answer {excerpt(span.text)} is not supported. An answer is text, a number, a "
            "boolean, NULL or another CASE."
        )
    return answer_literal(node, value, span.spelling(), language.dialect)
