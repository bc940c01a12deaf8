"""AND, OR, NOT and brackets: the outline of a SQL condition."""

from sqlglot.tokens import TokenType

from rulegen.importers.formulas import Formula, Is, Junction, Not
from rulegen.importers.sql.predicates import Predicates
from rulegen.importers.sql.tokens import Span

MAX_BRACKETS = 200

_TRUTHS = {TokenType.TRUE: True, TokenType.FALSE: False}


def read_formula(span: Span, predicates: Predicates, depth: int = 0) -> Formula:
    span = span.unbracketed()
    if not span.size:
        raise span.fault("A condition is missing here. Complete it.")
    if depth > MAX_BRACKETS:
        raise span.fault(f"This condition nests more than {MAX_BRACKETS} deep. Split it.")
    ors, ands, plain = _connectives(span, predicates.language.name == "mysql")
    if ors or (ands and plain):
        parts = [read_formula(part, predicates, depth + 1) for part in span.split_at(ors or ands)]
        return Junction(not ors, tuple(parts))
    if plain and span.first.token_type is TokenType.NOT and span.first.text != "!":
        return Not(read_formula(span.cut(span.start + 1), predicates, depth + 1))
    if span.first.token_type is TokenType.L_PAREN:
        after = span.tokens.past[span.start]
        match span.tokens.types[after : span.stop]:
            case [TokenType.IS, *negation, truth] if truth in _TRUTHS and negation in (
                [],
                [TokenType.NOT],
            ):
                inner = read_formula(span.cut(span.start, after), predicates, depth + 1)
                return Not(Is(inner, _TRUTHS[truth])) if negation else Is(inner, _TRUTHS[truth])
    return predicates.read(span.text, span.first.line)


def _connectives(span: Span, mysql: bool) -> tuple[list[int], list[int], bool]:
    """Where OR and AND stand outside brackets, and whether nothing binds between the two."""
    ors, ands, plain, between = [], [], True, False
    for at, kind in span.outermost():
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
