"""AND, OR, NOT and brackets: the outline of a SQL condition."""

from sqlglot import TokenType

from rulegen.importers.formulas import Formula, Is, Junction, Not, Truth
from rulegen.importers.sql.predicates import Predicates
from rulegen.importers.sql.tokens import Span

MAX_BRACKETS = 200

_TRUTHS: dict[TokenType, Truth] = {
    TokenType.TRUE: True,
    TokenType.FALSE: False,
    TokenType.NULL: None,
}


def read_formula(span: Span, predicates: Predicates, depth: int = 0) -> Formula:
    # rulegen puts brackets around a single test only if it is opaque.
    opaque = predicates.language.generated and span.is_group(TokenType.L_PAREN)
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
    if span.size > 4 and not opaque and (asked := _truth_test(span, predicates)):
        subject, truth, negated = asked
        formula = Is(read_formula(subject, predicates, depth + 1), truth)
        return Not(formula) if negated else formula
    if opaque:
        return predicates.as_opaque(span.text, span.first.line)
    return predicates.read(span.text, span.first.line)


def _truth_test(span: Span, predicates: Predicates) -> tuple[Span, Truth, bool] | None:
    """The parts of `(condition) IS [NOT] TRUE`, FALSE or NULL."""
    types, after = span.tokens.types, span.tokens.past[span.start]
    *words, truth = types[after : span.stop] or [TokenType.UNKNOWN]
    if truth not in _TRUTHS or words not in ([TokenType.IS], [TokenType.IS, TokenType.NOT]):
        return None
    subject, language = span.cut(span.start, after), predicates.language
    if not language.dialect.predicates_are_values:
        # There rulegen makes one a value as CASE WHEN (condition) THEN 1 WHEN NOT ...
        if not (language.generated and subject.is_group(TokenType.CASE)):
            return None
        subject = span.cut(span.start + 2, min(span.tokens.past[span.start + 2], after))
    # `(a + b) IS NULL` looks the same, and holds no condition.
    is_condition = (
        truth is not TokenType.NULL
        or language.generated
        or predicates.knows(subject.unbracketed().text)
    )
    if subject.is_group(TokenType.L_PAREN) and is_condition:
        return subject, _TRUTHS[truth], TokenType.NOT in words
    return None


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
