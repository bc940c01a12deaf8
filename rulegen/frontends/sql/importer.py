"""Import a SQL file: the CASE or the sum of CASEs in an expression, a query or a dbt model."""

from itertools import pairwise

from msgspec.structs import replace
from sqlglot import TokenType

from rulegen.errors import RulegenError, listing, option, unknown
from rulegen.frontends.additive import unread_columns
from rulegen.frontends.assembly import assemble
from rulegen.frontends.source import GeneratedComments, LineError, refusing_deep_nesting
from rulegen.frontends.sql.cards import SqlCards
from rulegen.frontends.sql.case import COMPUTED, ParsedNode
from rulegen.frontends.sql.dbt import check_static
from rulegen.frontends.sql.parser import SqlParser, token_types
from rulegen.frontends.sql.predicates import Predicates
from rulegen.frontends.sql.queries import Queries, SelectItem
from rulegen.frontends.sql.source_literals import leaves_as_written
from rulegen.frontends.sql.sql_file import SqlFile
from rulegen.frontends.sql.tokenizing import Unparsed
from rulegen.ir.expr import Sql
from rulegen.ir.model import Model
from rulegen.ir.schema import SqlLiterals
from rulegen.options import LoadOptions
from rulegen.syntax.text_functions import case_functions

_BEFORE_A_SIGN = token_types("THEN ELSE EQ NEQ LT LTE GT GTE L_PAREN COMMA AND BETWEEN")


def _is_case(item: SelectItem) -> bool:
    return item.expression.unbracketed().is_group(TokenType.CASE)


def _find_case(queries: Queries, alias: str | None) -> SelectItem:
    tokens, parser, found = queries.tokens, queries.parser, queries.items
    if parser.generated and queries.aliases and any(map(_is_case, queries.results)):
        found = queries.results  # The inner queries only prepare columns.
    cases = [*filter(_is_case, found)]
    if parser.generated and TokenType.CASE not in tokens.types:
        cases = found[-1:]  # A single rule is written as its answer.
    if not cases:
        if TokenType.CASE not in tokens.types:
            raise RulegenError("It holds no CASE. Give a CASE expression, or a query that has one.")
        raise LineError(
            tokens.all[tokens.types.index(TokenType.CASE)].line,
            "This CASE is only part of an expression or clause. Give it alone, as a whole "
            "column of a SELECT, or in a sum of numbers and CASEs that give numbers.",
        )
    return _one_of(cases, alias)


def _one_of(cases: list[SelectItem], alias: str | None) -> SelectItem:
    aliases = [item.alias for item in cases if item.alias is not None]
    if alias is not None and aliases:
        cases = [item for item in cases if item.alias == alias] or [
            item for item in cases if (item.alias or "").lower() == alias.lower()
        ]
        if not cases:
            raise unknown("CASE with the alias", alias, aliases)
    if len(cases) == 1:
        return cases[0]
    if alias is None and len(set(aliases)) == len(cases):
        raise RulegenError(
            f"It has several CASEs: {listing(aliases)}. Choose one with {option('alias')}."
        )
    lines = listing(item.expression.first.line for item in cases)
    raise RulegenError(
        f"It has CASEs on lines {lines}. Give each an alias of its own, and choose with "
        f"{option('alias')}."
    )


def _read_card(file: SqlFile, alias: str | None, name: str) -> Model | None:
    """The sum of CASEs that the text gives. None if it gives one CASE, to be read as a tree."""
    queries, comments = file.queries, file.comments
    if comments.is_sum:
        unread = unread_columns(comments)
        items = [_filter(queries)] if _filters(comments) else _added(queries)
        return SqlCards(file).model([x for x in items if x.alias not in unread], name)
    if queries.parser.generated or not _may_add(queries):
        return None
    reader = SqlCards(file)
    cards = [*filter(reader.adds_up, queries.items)]
    cases = [item for item in queries.items if _is_case(item) and item not in cards]
    if not cards:
        if not cases and reader.fault:
            raise reader.fault
        return None
    # What a later query reads is a part of that query's card.
    parts = {part for item in cards for part in reader.parts_of(item)}
    chosen = [item for item in cards if item not in parts]
    others = [item for item in cases if item not in parts]
    if alias is not None or others or len({item.query for item in chosen}) > 1:
        chosen = [_one_of(cards + cases, alias)]
    if chosen[0] not in cards:
        return None
    try:
        return reader.model(chosen, name)
    except RulegenError:
        if len(chosen) > 1 or not _is_case(chosen[0]) or (alias is None and cards[1:]):
            _one_of(cards + cases, alias)
            raise
        return None  # A tree can still test the sum, as an expression or as a column.


def _may_add(queries: Queries) -> bool:
    """A quick test, which spares most trees a second reading."""
    types = queries.tokens.types
    return any(
        kind is TokenType.PLUS or (kind is TokenType.DASH and before not in _BEFORE_A_SIGN)
        for before, kind in pairwise(types)
    )


def _added(queries: Queries) -> list[SelectItem]:
    """The columns that rulegen's query adds to its table's."""
    added = [item for item in queries.results if item.alias or item.query < 0]
    if not added:
        raise RulegenError("It holds no sum. Is the file complete?")
    return added


@refusing_deep_nesting()
def read(text: str, name: str, options: LoadOptions) -> Model:
    dialect, alias = options.get("dialect"), options.get("alias")
    try:
        file = SqlFile(text, dialect)
        comments, parser, queries = file.comments, file.parser, file.queries
        if card := _read_card(file, alias, name):
            return card
        case, target, _ = _filter(queries) if _filters(comments) else _find_case(queries, alias)
        check_static(case)
        entries, predicates = file.parse(case)
    except Unparsed as error:
        raise LineError(error.line, f"{error} {error.hint}") from None
    literals, computed = None, dict[str, Sql]()
    if any(entry.literal and entry.literal.type == COMPUTED for entry in entries):
        entries = [_as_expression(entry, predicates, computed) for entry in entries]
    elif parser.name and comments.option("form") != "where":
        entries, literals = _with_literals(entries, parser)
    if parser.generated:
        entries, target = [_restored(entry, comments) for entry in entries], None
    lowered = file.lower(entries, predicates)
    model = assemble(lowered.tree.nodes, lowered.features, file.origin(name, predicates))
    return model.replace(target=target, literals=literals, answer_exprs=tuple(computed.values()))


def _as_expression(entry: ParsedNode, predicates: Predicates, found: dict[str, Sql]) -> ParsedNode:
    """In a CASE that computes any answer, each answer is the text of an expression."""
    if entry.literal is None or entry.node.answer is None:
        return entry
    sql = predicates.foreign_sql(entry.literal.text, entry.node.line or 1)
    # An answer may hold any letter, so no other engine is sure to change its case alike.
    found[sql.text] = replace(sql, portable=False) if case_functions(sql.call or sql) else sql
    return entry._replace(node=replace(entry.node, answer=sql.text))


def _with_literals(
    entries: list[ParsedNode], parser: SqlParser
) -> tuple[list[ParsedNode], SqlLiterals]:
    leaves = [(entry.node, entry.literal) for entry in entries if entry.literal]
    nodes, literals = leaves_as_written(leaves, parser.dialect)
    each = iter(nodes)
    entries = [entry._replace(node=next(each)) if entry.literal else entry for entry in entries]
    return entries, SqlLiterals(parser.dialect.name, literals)


def _filters(comments: GeneratedComments) -> bool:
    return comments.option("form") == "where"


def _filter(queries: Queries) -> SelectItem:
    """rulegen writes a filter as `CASE ... END = 1`."""
    whole = queries.whole
    if whole.size < 3 or whole.cut(whole.stop - 2).spelling() not in ("= 1", "=1"):
        raise whole.cut(whole.stop).fault("This filter should end in `= 1`. Put that back.")
    return SelectItem(whole.cut(0, whole.stop - 2), None)


def _restored(entry: ParsedNode, comments: GeneratedComments) -> ParsedNode:
    """An answer that rulegen wrote, with what the comments say of it."""
    if entry.whens:
        return entry
    node = entry.node
    answer = node.answer == 1 if comments.option("form") == "where" else node.answer
    return ParsedNode(
        (), replace(node, answer=answer, override=comments.reason_above(node.line or 0))
    )
