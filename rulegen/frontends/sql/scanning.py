"""Find and read every CASE in a SQL file, wherever it stands."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import accumulate

from msgspec.structs import replace
from sqlglot import TokenType

from rulegen.frontends.found import FoundRules, Slips, Unread, Written
from rulegen.frontends.source import LineError
from rulegen.frontends.sql.case import COMPUTED, EXECUTABLE, ParsedNode
from rulegen.frontends.sql.dbt import (
    has_statement,
    statement_places,
    statements_in,
    strings_in_tags,
    tags_in,
    with_jinja,
)
from rulegen.frontends.sql.normal_form import normal_form
from rulegen.frontends.sql.parser import TokenRange, Tokens, token_types
from rulegen.frontends.sql.predicates import Predicates
from rulegen.frontends.sql.sql_file import SqlFile
from rulegen.frontends.sql.suspect_tests import find_slips
from rulegen.frontends.sql.tables import query_name, tables_around
from rulegen.frontends.sql.tokenizing import Unparsed
from rulegen.ir.expr import Sql
from rulegen.ir.model import Model
from rulegen.ir.renaming import respelt

_CASE = re.compile(r"\b(case|decode)\b", re.IGNORECASE)
_WHOLE_CASE = re.compile(r"\bcase\s.*\bwhen\b.*\bthen\b.*\bend\b", re.IGNORECASE | re.DOTALL)
_ESCAPED_STRING = re.compile(r"""\\(['"])(.*?)\\\1""", re.DOTALL)
_BODIES = token_types("HEREDOC_STRING RAW_STRING")
_NOT_BEFORE_CASE = token_types("ALIAS COLON PARAMETER")
# Inside these, a CASE gives NULL on purpose.
_TAKING_NULL = frozenset(
    {"count", "count_big", "approx_count_distinct", "coalesce", "ifnull", "nvl"}
)


def scan(text: str, dialect: str | None, to_pair: bool = True) -> list[FoundRules | Unread]:
    """Without a dialect, a file that is not standard SQL is tried with other engines' quotes.

    `to_pair` adds how each CASE is written, by which it is paired with another version.
    """
    found = list(_scan(text, dialect, to_pair))
    if dialect is None and _has_unread(found):
        others = (list(_scan(text, other, to_pair)) for other in ("bigquery", "snowflake"))
        return next((each for each in others if each and not _has_unread(each)), found)
    return found


def _has_unread(found: list[FoundRules | Unread]) -> bool:
    return any(isinstance(each, Unread) for each in found)


def _scan(text: str, dialect: str | None, to_pair: bool) -> Iterator[FoundRules | Unread]:
    if not _CASE.search(text):
        return
    try:
        file = SqlFile(text, dialect, lenient=True)
    except LineError as error:
        yield Unread(error.line, _reason(error))
        return
    yield from _cases(file, to_pair)
    for start, stop in _embedded(file.tokens):
        if _WHOLE_CASE.search(text, start, stop):
            # Blanked, so that every line and column stays as it is in the file.
            line_start = text.rfind("\n", 0, start) + 1
            padding = "\n" * text.count("\n", 0, start) + " " * (start - line_start)
            # Jinja's escaped quotes become plain ones, with a space for each backslash.
            body = _ESCAPED_STRING.sub(r" \1\2\1 ", text[start:stop])
            for found in _scan(padding + body, dialect, to_pair):
                yield found._replace(fixable=False) if isinstance(found, FoundRules) else found


def _embedded(tokens: Tokens) -> Iterator[tuple[int, int]]:
    """Where SQL may stand inside a string: a macro's argument, or a function's $$ body $$."""
    for string in strings_in_tags(tokens):
        yield string.start() + 1, string.end() - 1
    for token in map(tokens.all.__getitem__, tokens.span().find(*_BODIES)):
        if tokens.text[token.start] == "$":
            quote = tokens.text.index("$", token.start + 1) + 1 - token.start
            yield tokens.offset(token.start) + quote, tokens.offset(token.end) + 1 - quote


def _cases(file: SqlFile, to_pair: bool) -> Iterator[FoundRules | Unread]:
    tokens, types = file.tokens, file.tokens.types
    starts = tokens.span().find(TokenType.CASE)
    columns = _columns(file, starts)
    read = {value.start for value in file.prepared.definitions.values()}
    for at in starts:
        case = TokenRange(tokens, at, tokens.past[at])
        if at in read or (case.size == 1 and at and types[at - 1] in _NOT_BEFORE_CASE):
            continue
        span = case.source_span()
        if case.size == 1:
            rest = Written(text=tokens.source[tokens.offset(case.first.start) :])
            yield Unread(span.line, "This CASE has no END.", span, rest)
            continue
        tags = tags_in(case)
        alias, place = columns.get(at, ("", ""))
        written = Written(alias, statements=statements_in(case, tags))
        if to_pair:
            written = _in_full(written, file, case, place, tags)
        try:
            entries, predicates = file.parse(case)
            found = _read(file, case, entries, predicates, tags)
        except LineError as error:
            yield Unread(span.line, with_jinja(_reason(error), tags), span, written)
        else:
            read.update(entry.start for entry in entries if entry.whens)
            yield found._replace(span=span, written=written)


def _columns(file: SqlFile, starts: list[int]) -> dict[int, tuple[str, str]]:
    """For the CASE at each position, the innermost named column, and its place among that's."""
    found = {}
    for (_, start, stop), alias, _ in file.queries.items:
        inside = starts[bisect_left(starts, start) : bisect_left(starts, stop)] if alias else []
        # One that starts inside the one before is part of it.
        ends = accumulate((file.tokens.past[at] for at in inside), max, initial=0)
        outer = [at for at, end in zip(inside, ends) if at >= end]
        for at in inside:
            place = f"{bisect_right(outer, at)} of {len(outer)}"
            found[at] = with_jinja(alias or "", file.tokens.stand_ins), place
    return found


def _in_full(
    written: Written, file: SqlFile, case: TokenRange, place: str, tags: dict[str, str]
) -> Written:
    if file.parser.generated:  # Its header and its inner queries add to its meaning.
        text = file.tokens.source
    else:
        # Statements stand in comments, which the normal form drops.
        text = case.text if EXECUTABLE.search(case.text) else normal_form(case)
        text += statement_places(case) if written.statements else ""
    scope = " ".join([place, query_name(case), *tables_around(case).values()])
    keys = {tag: name for name, tag in tags.items()}
    return written._replace(scope=scope, text=with_jinja(text, tags) if tags else text, tags=keys)


def _read(
    file: SqlFile,
    case: TokenRange,
    entries: list[ParsedNode],
    predicates: Predicates,
    tags: dict[str, str],
) -> FoundRules:
    computed: dict[str, Sql] = {}
    constants: set[object] = {entry.node.answer for entry in entries}
    entries = [_with_answer(entry, predicates, constants, computed) for entry in entries]
    as_written = partial(with_jinja, tags=tags)

    def model_of(entries: Sequence[ParsedNode]) -> Model:
        model = file.lower(entries, predicates).replace(answer_exprs=tuple(computed.values()))
        return respelt(model, as_written, as_written) if tags else model

    # By its suffix, `diff` knows that the names are SQL's.
    model = model_of(entries).replace(origin=file.origin(".sql", predicates))
    # Some engines fold names to capitals.
    words = (case.tokens.all[at].text for at in case.find(TokenType.VAR))
    spelt = {word.upper(): word for word in words}
    templated = has_statement(case)
    decodes = any(case.tokens.is_decode(entry.start) for entry in entries if entry.whens)
    # Removing a `?` would move the parameters after it.
    positional = re.search(r"\?|%s\b", case.text) and case.find(
        TokenType.PLACEHOLDER, TokenType.MOD
    )
    # Jinja may add arms that fill a hole, or leave out those that come before the ELSE.
    unwanted = {"hole", "dead-else"} if templated else set()
    if _caller(case) in _TAKING_NULL:
        unwanted.add("hole")
    may_slip = case.find(TokenType.NULL, TokenType.OR, TokenType.DPIPE, TokenType.ANY)
    names = (name for feature in model.features for name in (feature.name, *feature.columns))
    return FoundRules(
        model,
        size=sum(bool(entry.whens) for entry in entries),
        unwanted=frozenset(unwanted),
        fixable=not (templated or positional or decodes or file.parser.generated),
        labels={name: spelt[name] for name in names if name in spelt},
        is_exact=not (templated or positional or predicates.has_unknowns),
        slips=find_slips(entries, predicates, model_of, as_written) if may_slip else Slips(),
    )


def _with_answer(
    entry: ParsedNode, predicates: Predicates, constants: set[object], computed: dict[str, Sql]
) -> ParsedNode:
    """Constants keep their spelling, since `1` and `1.0` give a CASE different types."""
    if (literal := entry.literal) is None:
        return entry
    if literal.type != COMPUTED:
        spelt = literal.text if isinstance(literal.value, str) else literal.text.upper()
        return entry._replace(node=replace(entry.node, literal=spelt))
    sql = Sql(str(literal.value), predicates.parser.name)
    if "/*" not in sql.text:  # Otherwise it holds a statement, and equals no other answer.
        with suppress(LineError):
            sql = predicates.foreign_sql(literal.text, entry.node.line or 1)
    # The brackets tell the column `a` from the text 'a'.
    text = f"({sql.text})"
    while text in constants:
        text = f"({text})"
    computed[text] = replace(sql, text=text)
    return entry._replace(node=replace(entry.node, answer=text))


def _caller(case: TokenRange) -> str:
    """The function whose first argument the CASE is, in lower case."""
    types, at = case.tokens.types, case.start - 1
    while at >= 0 and types[at] in (TokenType.L_PAREN, TokenType.DISTINCT):
        at -= 1
    return case.tokens.all[at].text.lower() if 0 <= at < case.start - 1 else ""


def _reason(error: LineError) -> str:
    return f"{error} {error.hint}" if isinstance(error, Unparsed) else str(error)
