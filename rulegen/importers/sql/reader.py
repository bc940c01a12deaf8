"""A SQL file as a tree."""

from msgspec.structs import replace
from sqlglot import TokenType

from rulegen.backends.sql_type_guard import without_guard
from rulegen.importers.assembly import assemble
from rulegen.importers.files import LineError
from rulegen.importers.generated import Comments
from rulegen.importers.sql.dbt import check_static, without_jinja
from rulegen.importers.sql.language import Language
from rulegen.importers.sql.meaning import read_meaning
from rulegen.importers.sql.names import Names
from rulegen.importers.sql.outline import Entry, read_outline
from rulegen.importers.sql.predicates import Predicates
from rulegen.importers.sql.query import Item, find_case
from rulegen.importers.sql.source_literals import leaves_as_written
from rulegen.importers.sql.tokens import Span, Tokens, Unparsed
from rulegen.ir.schema import SqlLiterals
from rulegen.ir.tree import Tree


def read_sql(text: str, name: str, dialect: str | None, alias: str | None) -> Tree:
    comments = Comments(text)
    language = Language(comments.option("dialect") or dialect, comments.options is not None)
    try:
        tokens = without_jinja(without_guard(text) if language.generated else text, language)
        case, target = _chosen(tokens, language, comments, alias)
        check_static(case)
        predicates = Predicates(Names(case, language, {}))
        entries = read_outline(case, predicates)
    except Unparsed as error:
        hint = "If it is meant for another engine, name that with --dialect."
        raise LineError(error.line, f"{error} {hint}") from None
    literals = None
    if language.name and comments.option("form") != "where":
        entries, literals = _with_literals(entries, language)
    if language.generated:
        entries, target = [_restored(entry, comments) for entry in entries], None
    root, features = read_meaning(entries, predicates, comments.nan_is_largest())
    tree = assemble(root, features, comments.origin(name, language.dialect.title))
    return tree.replace(target=target, literals=literals)


def _with_literals(entries: list[Entry], language: Language) -> tuple[list[Entry], SqlLiterals]:
    leaves = [(entry.node, entry.literal) for entry in entries if entry.literal]
    nodes, literals = leaves_as_written(leaves, language.dialect)
    each = iter(nodes)
    entries = [entry._replace(node=next(each)) if entry.literal else entry for entry in entries]
    return entries, SqlLiterals(language.dialect.name, literals)


def _chosen(tokens: Tokens, language: Language, comments: Comments, alias: str | None) -> Item:
    # rulegen writes a filter as `CASE ... END = 1`.
    if comments.option("form") == "where" and tokens.types[-2:] == [TokenType.EQ, TokenType.NUMBER]:
        return Item(Span(tokens, 0, len(tokens.all) - 2), None)
    return find_case(tokens, language, alias)


def _restored(entry: Entry, comments: Comments) -> Entry:
    """An answer that rulegen wrote, with what the comments say of it."""
    if entry.whens:
        return entry
    node = entry.node
    answer = node.answer == 1 if comments.option("form") == "where" else node.answer
    return Entry((), replace(node, answer=answer, override=comments.reason_above(node.line or 0)))
