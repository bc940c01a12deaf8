"""A SQL file as a tree."""

from rulegen.importers.assembly import assemble
from rulegen.importers.sql.dbt import check_static, without_jinja
from rulegen.importers.sql.language import Language
from rulegen.importers.sql.meaning import read_meaning
from rulegen.importers.sql.names import Names
from rulegen.importers.sql.outline import read_outline
from rulegen.importers.sql.predicates import Predicates
from rulegen.importers.sql.query import find_case
from rulegen.ir.origin import Origin
from rulegen.ir.tree import Tree


def read_sql(text: str, name: str, dialect: str | None, alias: str | None) -> Tree:
    language = Language(dialect)
    case, target = find_case(without_jinja(text, language), language, alias)
    check_static(case)
    predicates = Predicates(Names(case, language, {}))
    root, features = read_meaning(read_outline(case, predicates), predicates)
    origin = Origin(name, (f"imported from {language.dialect.title}",))
    return assemble(root, features, origin).replace(target=target)
