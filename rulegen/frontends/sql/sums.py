"""Find the sums in SQL that rulegen wrote for an additive model, and read their CASEs."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace
from sqlglot import TokenType

from rulegen.errors import RulegenError
from rulegen.frontends.assembly import assemble
from rulegen.frontends.source import GeneratedComments
from rulegen.frontends.sql.case import ParsedNode, parse_case
from rulegen.frontends.sql.dbt import check_static, without_jinja
from rulegen.frontends.sql.names import NameResolver
from rulegen.frontends.sql.parser import SqlParser, TokenRange
from rulegen.frontends.sql.predicates import Predicates
from rulegen.frontends.sql.semantics import lower_case
from rulegen.frontends.sums import SELECTOR, SUM, USE_THE_MODEL, Branches, Leaf, Outline
from rulegen.ir.tree import Node
from rulegen.syntax.sql_type_guard import without_guard


class _Parts(NamedTuple):
    """Each sum's terms, the CASEs of overrides, and the words of everything else."""

    sums: list[list[TokenRange]]
    overrides: list[TokenRange]
    words: list[str]
    predicates: Predicates


def _parts(text: str, comments: GeneratedComments) -> _Parts:
    parser = SqlParser(comments.option("dialect"), True)
    tokens = without_jinja(without_guard(text), parser)
    whole, at = tokens.span(), 0
    parts = _Parts([], [], [], Predicates(NameResolver(whole, parser, {})))
    while at < whole.stop:
        group, before = whole.cut(at, tokens.past[at]), "".join(parts.words[-2:]).upper()
        if terms := _terms(group):
            parts.sums.append(terms)
            parts.words.append(SUM)
        elif before == "COALESCE(" and group.is_group(TokenType.CASE):
            parts.overrides.append(group)
        else:
            is_text = tokens.types[at] in (TokenType.STRING, TokenType.IDENTIFIER)
            group = whole.cut(at, at + 1)
            parts.words.append(group.text if is_text else group.text.upper())
        at = group.stop
    return parts


def _terms(group: TokenRange) -> list[TokenRange]:
    """The terms of `(base + CASE ... END + ...)`. None for other brackets."""
    if not group.is_group(TokenType.L_PAREN) or group.size < 3:
        return []
    inside = group.cut(group.start + 1, group.stop - 1)
    terms = inside.split_at([at for at, kind in inside.outermost() if kind is TokenType.PLUS])
    # The base is on a line of its own, which tells a sum of no trees from a function's argument.
    is_alone = len(terms) == 1 and inside.first.line > group.first.line
    starts_with_number = (
        terms[0].size and TokenType.CASE not in inside.tokens.types[terms[0].start : terms[0].stop]
    )
    has_case = any(term.is_group(TokenType.CASE) for term in terms)
    return terms if starts_with_number and (has_case or is_alone) else []


def _points(entry: ParsedNode, term: TokenRange) -> float:
    value = entry.node.answer
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise term.fault(f"Each term of the sum must give a number on every row. {USE_THE_MODEL}")
    return float(value)


def outline(text: str, comments: GeneratedComments) -> Outline:
    sums, _, words, predicates = _parts(text, comments)
    bases = [_points(parse_case(terms[0], predicates)[0], terms[0]) for terms in sums]
    return Outline(" ".join(words), bases)


def branches(text: str, name: str, comments: GeneratedComments, scores: Sequence[int]) -> Branches:
    sums, overrides, _, predicates = _parts(text, comments)
    by_score: dict[int, list[TokenRange]] = {}
    for score, terms in zip(scores, sums):
        if [*map(_words, by_score.setdefault(score, terms))] != [*map(_words, terms)]:
            raise terms[0].fault("This sum differs from an earlier copy of it. Edit all alike.")
    if overrides and (comments.option("output") or comments.option("form") == "where"):
        raise RulegenError(f"This SQL does not name its overrides' answers. {USE_THE_MODEL}")

    leaves: list[Leaf] = [Leaf({})]
    entries: list[ParsedNode] = []
    cases = [(score, term) for score, terms in sorted(by_score.items()) for term in terms[1:]]
    for score, case in [*cases, *((-1, case) for case in overrides[:1])]:
        check_static(case)
        for entry in parse_case(case, predicates):
            if not entry.whens:
                node, is_override = entry.node, score < 0
                leaves.append(
                    Leaf({}, node.answer) if is_override else Leaf({score: _points(entry, case)})
                )
                reason = comments.reason_above(node.line or 0)
                entry = ParsedNode((), replace(node, answer=len(leaves) - 1, override=reason))
            entries.append(entry)
    count = len(cases) + len(overrides[:1])
    selectors = tuple(predicates.read(f"{SELECTOR} = {at}", 1) for at in range(count))
    root = [ParsedNode(selectors, Node())] if count else []
    entries = [*root, *entries, ParsedNode((), Node(answer=0))]
    joint, features = lower_case(entries, predicates, comments.nan_is_largest())
    model = assemble(joint, features, comments.origin(name, predicates.parser.dialect.title))
    return Branches(model, leaves, bool(overrides))


def _words(span: TokenRange) -> list[str]:
    return [token.text for token in span.tokens.all[span.start : span.stop]]
