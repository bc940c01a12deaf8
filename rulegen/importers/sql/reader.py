"""A SQL file as a tree."""

from msgspec.structs import replace
from sqlglot import TokenType

from rulegen.importers.assembly import assemble
from rulegen.importers.generated import Comments
from rulegen.importers.sql.dbt import check_static, without_jinja
from rulegen.importers.sql.language import Language
from rulegen.importers.sql.meaning import read_meaning
from rulegen.importers.sql.names import Names
from rulegen.importers.sql.outline import Entry, read_outline
from rulegen.importers.sql.predicates import Predicates
from rulegen.importers.sql.query import find_case
from rulegen.importers.sql.tokens import Span
from rulegen.ir.tree import Tree


def read_sql(text: str, name: str, dialect: str | None, alias: str | None) -> Tree:
    comments = Comments(text)
    language = Language(comments.option("dialect") or dialect, comments.options is not None)
    tokens = without_jinja(text, language)
    is_filter = comments.option("form") == "where"
    if is_filter and tokens.types[-2:] == [TokenType.EQ, TokenType.NUMBER]:
        case, target = Span(tokens, 0, len(tokens.all) - 2), None
    else:
        case, target = find_case(tokens, language, alias)
    check_static(case)
    predicates = Predicates(Names(case, language, {}))
    entries = read_outline(case, predicates)
    for at, (whens, node) in enumerate(entries):
        if not whens and language.generated:
            answer = node.answer == 1 if is_filter else node.answer
            reason = comments.reason_above(node.line or 0)
            entries[at] = Entry((), replace(node, answer=answer, override=reason))
    root, features = read_meaning(entries, predicates)
    tree = assemble(root, features, comments.origin(name, language.dialect.title))
    return tree if language.generated else tree.replace(target=target)
