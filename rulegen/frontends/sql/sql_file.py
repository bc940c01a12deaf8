"""The one way into a SQL file, for rules that will be run and for those that are only checked."""

from collections.abc import Sequence
from functools import lru_cache
from threading import get_ident

from msgspec.structs import replace

from rulegen.frontends.source import GeneratedComments
from rulegen.frontends.sql.case import ParsedNode, parse_case
from rulegen.frontends.sql.dbt import without_jinja
from rulegen.frontends.sql.parser import SqlParser, TokenRange
from rulegen.frontends.sql.predicates import Predicates
from rulegen.frontends.sql.prepared import PreparedColumns
from rulegen.frontends.sql.queries import Queries
from rulegen.frontends.sql.semantics import lower_cases
from rulegen.ir.model import Model
from rulegen.ir.origin import Origin
from rulegen.ir.schema import Feature
from rulegen.ir.tree import Tree
from rulegen.syntax.sql_type_guard import without_guard


class SqlFile:
    """If `lenient`, what cannot be understood stands for an unknown value, and is not refused."""

    def __init__(self, text: str, dialect: str | None, lenient: bool = False) -> None:
        self.comments = comments = GeneratedComments(text)
        dialect, generated = comments.option("dialect") or dialect, comments.options is not None
        self.parser = (
            _shared_parser(dialect, generated, get_ident())
            if lenient
            else SqlParser(dialect, generated)
        )
        self.tokens = without_jinja(without_guard(text) if generated else text, self.parser)
        self.queries = Queries(self.tokens, self.parser)
        self.prepared = PreparedColumns(self.queries)

    def parse(self, case: TokenRange) -> tuple[list[ParsedNode], Predicates]:
        predicates = self.prepared.predicates(case)
        return parse_case(case, predicates), predicates

    def lower(self, entries: Sequence[ParsedNode], predicates: Predicates) -> Model:
        """Its answers are left as they are, so they may be of several types."""
        trees, features = self.lower_all(entries, predicates)
        return Model(tuple(features), tuple(trees))

    def lower_all(
        self, entries: Sequence[ParsedNode], predicates: Predicates
    ) -> tuple[list[Tree], list[Feature]]:
        return lower_cases(entries, predicates, self.comments.nan_is_largest())

    def origin(self, name: str, predicates: Predicates) -> Origin:
        """It is asked for last, since it records the tables of the columns that were read."""
        origin = self.comments.origin(name, self.parser.dialect.title)
        qualifiers = () if self.parser.generated else predicates.names.qualifiers()
        return replace(origin, qualifiers=qualifiers, dialect=self.parser.name or "standard")


@lru_cache(maxsize=16)
def _shared_parser(dialect: str | None, generated: bool, _thread: int) -> SqlParser:
    """A thread's files share one, since it remembers the tests that it has parsed."""
    return SqlParser(dialect, generated, lenient=True)
