"""Import a SQL file: find the CASE in an expression, a query or a dbt model, and read it."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace
from sqlglot import TokenType

from rulegen.errors import RulegenError, listing, option, unknown
from rulegen.frontends.assembly import assemble
from rulegen.frontends.source import GeneratedComments, LineError
from rulegen.frontends.sql.case import COMPUTED, ParsedNode, parse_case
from rulegen.frontends.sql.dbt import check_static, without_jinja
from rulegen.frontends.sql.parser import SqlParser, TokenRange, Tokens, Unparsed, token_types
from rulegen.frontends.sql.predicates import Predicates
from rulegen.frontends.sql.semantics import lower_case
from rulegen.frontends.sql.source_literals import leaves_as_written
from rulegen.ir.expr import Sql
from rulegen.ir.model import Model
from rulegen.ir.schema import SqlLiterals
from rulegen.options import LoadOptions
from rulegen.syntax.sql_type_guard import without_guard
from rulegen.syntax.text_functions import case_functions

_LIST_ENDS = token_types(
    "FROM WHERE INTO GROUP_BY ORDER_BY LIMIT UNION INTERSECT SEMICOLON R_PAREN SELECT SET"
)
# After a CASE or a bracket, these go on with the expression and are no alias.
_POSTFIX = (TokenType.ISNULL, TokenType.NOTNULL, TokenType.L_BRACKET, TokenType.NOT)


class SelectItem(NamedTuple):
    expression: TokenRange
    alias: str | None


def find_case(tokens: Tokens, parser: SqlParser, alias: str | None) -> SelectItem:
    found = list(_items(tokens, parser))
    cases = [item for item in found if item.expression.unbracketed().is_group(TokenType.CASE)]
    if parser.generated and TokenType.CASE not in tokens.types:
        cases = found[-1:]  # A single rule is written as its answer.
    if not cases:
        if TokenType.CASE not in tokens.types:
            raise RulegenError("It holds no CASE. Give a CASE expression, or a query that has one.")
        raise LineError(
            tokens.all[tokens.types.index(TokenType.CASE)].line,
            "This CASE is only part of an expression or clause. Give it alone, or as a whole "
            "column of a SELECT.",
        )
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


def _items(tokens: Tokens, parser: SqlParser) -> Iterator[SelectItem]:
    """The columns of every SELECT and SET, and the text itself as if it were a SELECT's."""
    whole = tokens.span()
    lists = [(whole, False)]
    inside_case = 0
    for at, kind in enumerate(tokens.types):
        if kind is TokenType.CASE:
            inside_case = max(inside_case, tokens.past[at])
        elif kind in (TokenType.SELECT, TokenType.SET) and at >= inside_case:
            lists.append((whole.cut(at + 1), kind is TokenType.SET or parser.name == "tsql"))
    for rest, assigns in lists:
        for column in _columns(rest):
            if item := _item(column, assigns):
                yield item


def _columns(rest: TokenRange) -> list[TokenRange]:
    commas: list[int] = []
    previous = None
    for at, kind in rest.outermost():
        if kind in _LIST_ENDS and previous is not TokenType.DISTINCT:
            return rest.cut(rest.start, at).split_at(commas)
        if kind is TokenType.COMMA:
            commas.append(at)
        previous = kind
    return rest.split_at(commas)


def _item(column: TokenRange, assigns: bool) -> SelectItem | None:
    positions = [at for at, _ in column.outermost()]
    words = column.tokens.all
    match [kind for _, kind in column.outermost()]:
        case []:
            return None
        case [TokenType.DISTINCT | TokenType.ALL, *_] if len(positions) < 6:
            return _item(column.cut(column.start + 1), assigns)
        case [TokenType.TOP, _, _, *_] if len(positions) < 7:
            return _item(column.cut(positions[2]), assigns)
        case [_, TokenType.EQ, _] if assigns:
            return SelectItem(column.cut(positions[2]), words[column.start].text)
        case [*_, _, TokenType.ALIAS, _]:
            return SelectItem(column.cut(column.start, positions[-2]), words[positions[-1]].text)
        case [TokenType.CASE | TokenType.L_PAREN, last] if last not in _POSTFIX:
            return SelectItem(column.cut(column.start, positions[1]), words[positions[1]].text)
    return SelectItem(column, None)


def read(text: str, name: str, options: LoadOptions) -> Model:
    dialect, alias = options.get("dialect"), options.get("alias")
    comments = GeneratedComments(text)
    parser = SqlParser(comments.option("dialect") or dialect, comments.options is not None)
    try:
        tokens = without_jinja(without_guard(text) if parser.generated else text, parser)
        case, target = _chosen(tokens, parser, comments, alias)
        check_static(case)
        predicates = Predicates(case, parser)
        entries = parse_case(case, predicates)
    except Unparsed as error:
        raise LineError(error.line, f"{error} {error.hint}") from None
    literals, computed = None, dict[str, Sql]()
    if any(entry.literal and entry.literal.type == COMPUTED for entry in entries):
        entries = [_as_expression(entry, predicates, computed) for entry in entries]
    elif parser.name and comments.option("form") != "where":
        entries, literals = _with_literals(entries, parser)
    if parser.generated:
        entries, target = [_restored(entry, comments) for entry in entries], None
    root, features = lower_case(entries, predicates, comments.nan_is_largest())
    model = assemble(root, features, comments.origin(name, parser.dialect.title))
    if not parser.generated:
        model = model.with_origin(qualifiers=predicates.names.qualifiers())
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


def _chosen(
    tokens: Tokens, parser: SqlParser, comments: GeneratedComments, alias: str | None
) -> SelectItem:
    # rulegen writes a filter as `CASE ... END = 1`.
    if comments.option("form") == "where" and tokens.types[-2:] == [TokenType.EQ, TokenType.NUMBER]:
        return SelectItem(TokenRange(tokens, 0, len(tokens.all) - 2), None)
    return find_case(tokens, parser, alias)


def _restored(entry: ParsedNode, comments: GeneratedComments) -> ParsedNode:
    """An answer that rulegen wrote, with what the comments say of it."""
    if entry.whens:
        return entry
    node = entry.node
    answer = node.answer == 1 if comments.option("form") == "where" else node.answer
    return ParsedNode(
        (), replace(node, answer=answer, override=comments.reason_above(node.line or 0))
    )
