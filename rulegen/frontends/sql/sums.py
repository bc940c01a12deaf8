"""Find the sums in SQL that rulegen wrote for an additive model, and read their CASEs."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

from msgspec.structs import replace
from sqlglot import TokenType

from rulegen.errors import RulegenError
from rulegen.frontends.assembly import assemble
from rulegen.frontends.source import GeneratedComments
from rulegen.frontends.sql.case import ParsedNode, parse_case
from rulegen.frontends.sql.dbt import check_static, without_jinja
from rulegen.frontends.sql.parser import SqlParser, TokenRange
from rulegen.frontends.sql.predicates import Predicates
from rulegen.frontends.sql.semantics import lower_case
from rulegen.frontends.sums import (
    SELECTOR,
    SUM,
    USE_THE_MODEL,
    Branches,
    Leaf,
    Outline,
    edited,
    scores_of_columns,
)
from rulegen.ir.tree import Answer, Node
from rulegen.syntax.sql_type_guard import without_guard


class _Parts(NamedTuple):
    """Each sum's terms, the CASEs of overrides, and the words of everything else."""

    sums: list[list[TokenRange]]
    overrides: list[TokenRange]
    words: list[str]
    columns: list[str]
    predicates: Predicates


def _parts(text: str, comments: GeneratedComments) -> _Parts:
    parser = SqlParser(comments.option("dialect"), True)
    tokens = without_jinja(without_guard(text), parser)
    whole, at = tokens.span(), 0
    parts = _Parts([], [], [], [], Predicates(whole, parser))
    if comments.option("output") == "points":
        columns = _columns(whole)
        parts.columns.extend(name for name, _ in columns)
        scores = scores_of_columns(parts.columns, comments)
        for score in sorted({*scores}):
            parts.sums.append([term for (_, term), own in zip(columns, scores) if own == score])
        return parts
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


def _columns(whole: TokenRange) -> list[tuple[str, TokenRange]]:
    """The names and expressions of `--output points`: the bases, and then each tree's."""
    places = {kind: at for at, kind in reversed([*whole.outermost()])}
    start, stop = places.get(TokenType.SELECT, -1) + 1, places.get(TokenType.FROM, whole.stop)
    items = whole.cut(start, stop).split(TokenType.COMMA)
    types = whole.tokens.types
    named = [item for item in items if item.size and types[item.stop - 1] is not TokenType.STAR]
    if any(item.size < 3 or types[item.stop - 2] is not TokenType.ALIAS for item in named):
        raise edited()
    return [(whole.tokens.all[x.stop - 1].text, x.cut(x.start, x.stop - 2)) for x in named]


def _terms(group: TokenRange) -> list[TokenRange]:
    """The terms of `(base + CASE ... END + ...)`. Other brackets have none."""
    if not group.is_group(TokenType.L_PAREN) or group.size < 3:
        return []
    terms = group.inside().split(TokenType.PLUS)
    # The base is on a line of its own, which tells a sum of no trees from a function's argument.
    is_alone = len(terms) == 1 and terms[0].first.line > group.first.line
    starts_with_number = (
        terms[0].size and TokenType.CASE not in group.tokens.types[terms[0].start : terms[0].stop]
    )
    has_case = any(term.is_group(TokenType.CASE) for term in terms)
    if not (starts_with_number and (has_case or is_alone)):
        return []
    # A long sum has its later trees in bracketed groups.
    groups = (
        term.inside().split(TokenType.PLUS) if term.is_group(TokenType.L_PAREN) else [term]
        for term in terms[1:]
    )
    return [terms[0], *chain.from_iterable(groups)]


def _points(entry: ParsedNode, term: TokenRange) -> float:
    value = entry.node.answer
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise term.fault(f"Each term of the sum must give a number on every row. {USE_THE_MODEL}")
    return float(value)


def outline(text: str, comments: GeneratedComments) -> Outline:
    sums, _, words, columns, predicates = _parts(text, comments)
    bases = [_points(parse_case(terms[0], predicates)[0], terms[0]) for terms in sums]
    return Outline(" ".join(words), bases, columns)


def branches(text: str, name: str, comments: GeneratedComments, scores: Sequence[int]) -> Branches:
    sums, overrides, _, _, predicates = _parts(text, comments)
    by_score: dict[int, list[TokenRange]] = {}
    for score, terms in zip(scores, sums):
        if [*map(_words, by_score.setdefault(score, terms))] != [*map(_words, terms)]:
            raise terms[0].fault("This sum differs from an earlier copy of it. Edit all alike.")

    leaves: list[Leaf] = [Leaf({})]
    entries: list[ParsedNode] = []
    cases = [(score, term) for score, terms in sorted(by_score.items()) for term in terms[1:]]

    def add(entry: ParsedNode, leaf: Leaf) -> None:
        leaves.append(leaf)
        reason = comments.reason_above(entry.node.line or 0)
        entries.append(ParsedNode((), replace(entry.node, answer=len(leaves) - 1, override=reason)))

    for case in (*(case for _, case in cases), *overrides):
        check_static(case)
    for score, case in cases:
        for entry in parse_case(case, predicates):
            if entry.whens:
                entries.append(entry)
            else:
                add(entry, Leaf({score: _points(entry, case)}))
    # For probabilities, each class has its own copy of the overrides.
    if len({(*_words(case, results=False),) for case in overrides}) > 1:
        raise overrides[0].fault("These overrides differ from a later copy. Edit all alike.")
    for copies in zip(*(parse_case(case, predicates) for case in overrides)):
        if copies[0].whens:
            entries.append(copies[0])
        else:
            add(copies[0], Leaf({}, _forced([each.node.answer for each in copies], comments)))
    count = len(cases) + len(overrides[:1])
    selectors = tuple(predicates.read(f"{SELECTOR} = {at}", 1) for at in range(count))
    root = [ParsedNode(selectors, Node())] if count else []
    entries = [*root, *entries, ParsedNode((), Node(answer=0))]
    joint, features = lower_case(entries, predicates, comments.nan_is_largest())
    model = assemble(joint, features, comments.origin(name, predicates.parser.dialect.title))
    return Branches(model, leaves, bool(overrides))


def _forced(results: Sequence[Answer | None], comments: GeneratedComments) -> Answer | None:
    """An override's answer, from what it gives in each of the output's columns."""
    recorded = comments.options or {}
    classes: list[Answer] = recorded["scoring"].get("classes", [])
    if all(result is None for result in results):
        return None
    if recorded.get("form") == "where":
        found = [x for x in classes if (str(x) == str(recorded.get("label"))) == bool(results[0])]
    elif recorded.get("output") == "probabilities":
        found = [label for label, result in zip(classes, results) if result]
    else:
        return results[0]
    if len(found) != 1:
        raise RulegenError(f"This SQL does not name its overrides' answers. {USE_THE_MODEL}")
    return found[0]


def _words(span: TokenRange, results: bool = True) -> list[str]:
    """Without `results`, the word after each THEN and ELSE is left out."""
    skipped = () if results else (TokenType.THEN, TokenType.ELSE)
    tokens = span.tokens
    places = range(span.start, span.stop)
    return [tokens.all[at].text for at in places if tokens.types[at - 1] not in skipped]
