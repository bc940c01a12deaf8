"""Which column a SQL name means."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import cached_property

from sqlglot import TokenType, exp

from rulegen.frontends.logic import Unsupported
from rulegen.frontends.sql.parser import SqlParser, TokenRange
from rulegen.frontends.sql.tables import tables_around
from rulegen.ir.origin import Qualifier
from rulegen.ir.schema import Feature, Kind


class NameResolver:
    """Names in `rules`, which is part of a query or the whole of its text.

    `o.zone` is the column `zone`, unless another table's `zone` is read too, or a bare `zone` may
    be another value, or `o` is a struct. `schema` holds the columns that are known beforehand.
    """

    def __init__(self, rules: TokenRange, parser: SqlParser, schema: Mapping[str, Feature]) -> None:
        self.parser = parser
        self.schema = schema
        # The columns that rulegen's own SQL trims before it compares them.
        self.trimmed: set[str] = set()
        self._spellings = {name.lower(): name for name in schema}
        self._rules = rules
        # For each column, the qualifier that its name has lost, if any.
        self._aliases: dict[str, str] = {}
        words = rules.tokens.all
        self._qualifiers: dict[str, set[str]] = defaultdict(set)
        for at in rules.inside().find(TokenType.DOT):
            self._qualifiers[words[at + 1].text.lower()].add(words[at - 1].text.lower())

    @cached_property
    def _own_words(self) -> Counter[str]:
        return self._rules.plain_words()

    @cached_property
    def _bare_words(self) -> set[str]:
        words, types = self._rules.tokens.all, self._rules.tokens.types
        return {
            words[at].text.lower()
            for at in range(self._rules.start, self._rules.stop)
            if types[at] is not TokenType.STRING
            and TokenType.DOT not in types[max(at - 1, 0) : at + 2]
        }

    @cached_property
    def _tables(self) -> dict[str, str]:
        return tables_around(self._rules)

    def _differs_from_bare(self, name: str, qualifier: str) -> bool:
        """After `LEFT JOIN b USING (id)`, `id` is not `b.id`. Nor is it in a subquery without b."""
        if self.parser.generated:
            return False
        is_mixed = qualifier not in self._tables and name.lower() in self._bare_words
        return is_mixed or self._rules.tokens.is_merged(name)

    def _is_struct(self, qualifier: str) -> bool:
        """Whether there is a query around the rules, and it names no such table."""
        if self.parser.generated or qualifier in self._tables:
            return False
        whole, own = self._rules.tokens.plain_words, self._own_words
        return whole["from"] > own["from"] and whole[qualifier] == own[qualifier]

    def of(self, column: exp.Column) -> str | None:
        """None if the name means nothing without its qualifier."""
        # sqlglot's own properties are slow, and most tests ask this several times.
        this, qualifier = column.this, column.args.get("table")
        if not isinstance(this, exp.Identifier) or column.args.get("db"):
            return None
        name, table = this.this, qualifier.name.lower() if qualifier else ""
        if table and (
            len(self._qualifiers[name.lower()]) > 1
            or self._is_struct(table)
            or self._differs_from_bare(name, table)
        ):
            return None
        name = self._spelling(column)
        self._aliases[name] = table or self._aliases.get(name, "")
        return name

    def is_of_table(self, column: exp.Column) -> bool:
        """Whether it is `table.column`, in which letter case does not matter."""
        is_bare = all(isinstance(x, exp.Identifier) and not x.quoted for x in column.parts)
        return is_bare and len(column.parts) == 2 and column.table.lower() in self._tables

    def as_written(self, column: exp.Column) -> str:
        """The name of a column that keeps its qualifier."""
        return column.sql().lower() if self.is_of_table(column) else column.sql()

    def qualifiers(self) -> tuple[Qualifier, ...]:
        """Those of the columns that were read, as far as the query shows them."""
        tables = [*self._tables.values()]
        # In a join of a table with itself, only the alias tells the two apart.
        named = {alias: x for alias, x in self._tables.items() if tables.count(x) == 1}
        named[""] = tables[0] if len(tables) == 1 else ""
        found = (Qualifier(name, x, named.get(x, "")) for name, x in sorted(self._aliases.items()))
        return tuple(each for each in found if each.alias or each.table)

    def _spelling(self, column: exp.Column) -> str:
        name: str = column.this.this
        if not self.parser.dialect.names_ignore_case:
            # The back end quotes every name, so a bare one is folded as its engine would fold it.
            return str(self.parser.grammar.normalize_identifier(column.this.copy()).name)
        if name in self.schema or (column.this.quoted and self.parser.name is None):
            return name
        return self._spellings.setdefault(name.lower(), name)

    def column(self, node: exp.Expr) -> str:
        node = node.unnest()
        if isinstance(node, exp.Column) and (name := self.of(node)) is not None:
            return name
        raise Unsupported

    def operand(self, node: exp.Expr) -> tuple[str, Kind | None]:
        """A column, and the type that it is cast to, if the back end would cast it so again."""
        if isinstance(node, exp.Column):
            return self.column(node), None
        dialect = self.parser.dialect
        casts: list[tuple[Kind, str]] = []
        if self.parser.generated or dialect.case_blind:
            casts.append(("text", dialect.text_column))
        if self.parser.generated:
            casts += [("date", dialect.date_column), ("number", dialect.float_column)]
            casts.append(("text", dialect.varchar_column or "{}"))
        if column := node.find(exp.Column):
            trimmed = dialect.text_column.format(dialect.trim.format("{0}"))
            if self.parser.generated and self.parser.fits(node, trimmed, column):
                self.trimmed.add(name := self.column(column))
                return name, "text"
            for kind, pattern in casts:
                if pattern != "{}" and self.parser.fits(node, pattern, column):
                    return self.column(column), kind
        raise Unsupported
