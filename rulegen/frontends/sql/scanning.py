"""Find and read every CASE in a SQL file, wherever it stands."""

import re
from collections.abc import Iterator
from functools import lru_cache
from threading import get_ident

from msgspec.structs import replace
from sqlglot import TokenType

from rulegen.frontends.found import FoundRules, Unread
from rulegen.frontends.source import GeneratedComments, LineError
from rulegen.frontends.sql.case import COMPUTED, ParsedNode, parse_case
from rulegen.frontends.sql.dbt import has_statement, strings_in_tags, with_jinja, without_jinja
from rulegen.frontends.sql.parser import SqlParser, TokenRange, Tokens, Unparsed, token_types
from rulegen.frontends.sql.predicates import Predicates
from rulegen.frontends.sql.prepared import PreparedColumns
from rulegen.frontends.sql.queries import Queries
from rulegen.frontends.sql.semantics import lower_case
from rulegen.ir.builder import flatten
from rulegen.ir.expr import Sql
from rulegen.ir.model import Model
from rulegen.syntax.sql_type_guard import without_guard

_CASE = re.compile(r"\bcase\b", re.IGNORECASE)
_WHOLE_CASE = re.compile(r"\bcase\s.*\bwhen\b.*\bthen\b.*\bend\b", re.IGNORECASE | re.DOTALL)
_ESCAPED_STRING = re.compile(r"""\\(['"])(.*?)\\\1""", re.DOTALL)
_BODIES = token_types("HEREDOC_STRING RAW_STRING")
_NOT_BEFORE_CASE = token_types("ALIAS COLON PARAMETER")
# Inside these, a CASE gives NULL on purpose.
_TAKING_NULL = frozenset(
    {"count", "count_big", "approx_count_distinct", "coalesce", "ifnull", "nvl"}
)


def scan(text: str, dialect: str | None) -> list[FoundRules | Unread]:
    """Without a dialect, a file that is not standard SQL is tried with other engines' quotes."""
    found = list(_scan(text, dialect))
    if dialect is None and _has_unread(found):
        others = (list(_scan(text, other)) for other in ("bigquery", "snowflake"))
        return next((each for each in others if each and not _has_unread(each)), found)
    return found


def _has_unread(found: list[FoundRules | Unread]) -> bool:
    return any(isinstance(each, Unread) for each in found)


def _scan(text: str, dialect: str | None) -> Iterator[FoundRules | Unread]:
    if not _CASE.search(text):
        return
    comments = GeneratedComments(text)
    generated = comments.options is not None
    parser = _parser(comments.option("dialect") or dialect, generated, get_ident())
    try:
        tokens = without_jinja(without_guard(text) if generated else text, parser)
    except LineError as error:
        yield _unread(error.line, error)
        return
    yield from _cases(tokens, parser)
    for start, stop in _embedded(tokens):
        if _WHOLE_CASE.search(text, start, stop):
            # Blanked, so that every line and column stays as it is in the file.
            line_start = text.rfind("\n", 0, start) + 1
            padding = "\n" * text.count("\n", 0, start) + " " * (start - line_start)
            # Jinja's escaped quotes become plain ones, with a space for each backslash.
            body = _ESCAPED_STRING.sub(r" \1\2\1 ", text[start:stop])
            for found in _scan(padding + body, dialect):
                yield found._replace(fixable=False) if isinstance(found, FoundRules) else found


@lru_cache(maxsize=16)
def _parser(dialect: str | None, generated: bool, _thread: int) -> SqlParser:
    """A thread's files share one, since it remembers the tests that it has parsed."""
    return SqlParser(dialect, generated, lenient=True)


def _embedded(tokens: Tokens) -> Iterator[tuple[int, int]]:
    """Where SQL may stand inside a string: a macro's argument, or a function's $$ body $$."""
    for string in strings_in_tags(tokens):
        yield string.start() + 1, string.end() - 1
    for token in tokens.all:
        if token.token_type in _BODIES and tokens.text[token.start] == "$":
            quote = tokens.text.index("$", token.start + 1) + 1 - token.start
            yield tokens.offset(token.start) + quote, tokens.offset(token.end) + 1 - quote


def _cases(tokens: Tokens, parser: SqlParser) -> Iterator[FoundRules | Unread]:
    types = tokens.types
    prepared = PreparedColumns(Queries(tokens, parser))
    read = {value.start for value in prepared.definitions.values()}
    for at, kind in enumerate(types):
        if kind is not TokenType.CASE or at in read:
            continue
        case = TokenRange(tokens, at, tokens.past[at])
        line = tokens.locate(case.first.start)[0]
        if case.size == 1:
            if not (at and types[at - 1] in _NOT_BEFORE_CASE):
                yield Unread(line, "This CASE has no END.")
            continue
        try:
            found, nested = _read(case, prepared.predicates(case))
        except LineError as error:
            yield _unread(line, error, tokens)
        else:
            read.update(nested)
            yield found


def _read(case: TokenRange, predicates: Predicates) -> tuple[FoundRules, list[int]]:
    """The rules, and the position of each CASE in them."""
    parser, entries = predicates.parser, parse_case(case, predicates)
    root, features = lower_case([*map(_with_literal, entries)], predicates, set())
    nested = [entry.start for entry in entries if entry.whens]
    words = case.tokens.all[case.start : case.stop]
    # Some engines fold names to capitals.
    spelt = {word.text.upper(): word.text for word in words if word.token_type is TokenType.VAR}
    templated = has_statement(case)
    # Removing a `?` would move the parameters after it.
    positional = re.search(r"\?|%s\b", case.text) and any(
        kind in (TokenType.PLACEHOLDER, TokenType.MOD)
        for kind in case.tokens.types[case.start : case.stop]
    )
    # Jinja may add arms that fill a hole, or leave out those that come before the ELSE.
    unwanted = {"hole", "dead-else"} if templated else set()
    if _caller(case) in _TAKING_NULL:
        unwanted.add("hole")
    literals = (entry.literal for entry in entries if entry.literal)
    computed = tuple(Sql(str(each.value)) for each in literals if each.type == COMPUTED)
    names = (name for feature in features for name in (feature.name, *feature.columns))
    found = FoundRules(
        Model.of(features, flatten(root), answer_exprs=computed),
        case.source_span(),
        len(nested),
        frozenset(unwanted),
        fixable=not (templated or positional or parser.generated),
        labels={name: with_jinja(spelt.get(name, name), case.tokens) for name in names},
    )
    return found, nested


def _with_literal(entry: ParsedNode) -> ParsedNode:
    """Constants keep their spelling, since `1` and `1.0` give a CASE different types."""
    if entry.literal is None:
        return entry
    if entry.literal.type == COMPUTED:
        return entry._replace(node=replace(entry.node, answer=f"({entry.literal.value})"))
    text = entry.literal.text
    spelt = text if isinstance(entry.literal.value, str) else text.upper()
    return entry._replace(node=replace(entry.node, literal=spelt))


def _caller(case: TokenRange) -> str:
    """The function whose first argument the CASE is, in lower case."""
    types, at = case.tokens.types, case.start - 1
    while at >= 0 and types[at] in (TokenType.L_PAREN, TokenType.DISTINCT):
        at -= 1
    return case.tokens.all[at].text.lower() if 0 <= at < case.start - 1 else ""


def _unread(line: int, error: LineError, tokens: Tokens | None = None) -> Unread:
    reason = with_jinja(str(error), tokens) if tokens else str(error)
    return Unread(line, f"{reason} {error.hint}" if isinstance(error, Unparsed) else reason)
