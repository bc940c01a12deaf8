"""The columns of a text's queries, and which of them a name in another query means."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from sqlglot import TokenType

from rulegen.frontends.sql.parser import SqlParser, TokenRange, Tokens, token_types

_LIST_ENDS = token_types(
    "FROM WHERE INTO GROUP_BY ORDER_BY LIMIT OFFSET UNION INTERSECT SEMICOLON R_PAREN SELECT SET"
)
_QUERY_ENDS = token_types("UNION INTERSECT EXCEPT SEMICOLON R_PAREN SELECT")
_CHANGE_ROWS = token_types("WHERE JOIN GROUP_BY HAVING QUALIFY")
_INLINED = ["view", "inline", "(", "array", "(", "struct", "("]
_JOINED = (["join", "unnest", "("], ["join", "json_table", "("], ["join", "json_each", "("])
_MODIFIERS = (TokenType.DISTINCT, TokenType.ALL)
# After a CASE or a bracket, these go on with the expression and are no alias.
_POSTFIX = (TokenType.ISNULL, TokenType.NOTNULL, TokenType.L_BRACKET, TokenType.NOT)
# A subquery after one of these gives its values for the same row. A join's may be of another.
_SAME_ROW = token_types("FROM LATERAL APPLY")


class SelectItem(NamedTuple):
    """`query` is the position of its SELECT or SET, or -1 if it stands alone."""

    expression: TokenRange
    alias: str | None
    query: int = -1


class Queries:
    def __init__(self, tokens: Tokens, parser: SqlParser) -> None:
        self.tokens, self.parser, self.whole = tokens, parser, tokens.span()

    @cached_property
    def items(self) -> list[SelectItem]:
        """The columns of every SELECT and SET, and the text itself as if it were a SELECT's."""
        starts, inside_case = [-1], 0
        for at in self.whole.find(TokenType.CASE, TokenType.SELECT, TokenType.SET):
            if self.tokens.types[at] is TokenType.CASE:
                inside_case = max(inside_case, self.tokens.past[at])
            elif at >= inside_case:
                starts.append(at)
        return [item for start in starts for item in self.columns(start)]

    def columns(self, query: int) -> list[SelectItem]:
        assigns = query >= 0 and (
            self.tokens.types[query] is TokenType.SET or self.parser.name == "tsql"
        )
        found = (_item(column, assigns) for column in _columns(self.whole.cut(query + 1)))
        return [item._replace(query=query) for item in found if item]

    @cached_property
    def results(self) -> list[SelectItem]:
        """The columns of the last query that is inside no other."""
        starts = [at for at, kind in self.whole.outermost() if kind is TokenType.SELECT]
        return self.columns(starts[-1] if starts else -1)

    @cached_property
    def aliases(self) -> set[str]:
        """The names that one query may take from another, in lower case."""
        return {name for named in self._named.values() for name in named}

    def named_items(self) -> Iterator[tuple[str, SelectItem]]:
        return (pair for named in self._named.values() for pair in named.items())

    def definition(self, name: str, qualifier: str | None, at: int) -> SelectItem | None:
        """The column of another query that a name at this position reads, if it reads one."""
        for query, stop in reversed(self._stops.items()):
            if query < at < stop and (
                found := self._in_sources(name.lower(), qualifier, query, at)
            ):
                return found
        return None

    def only_names(self, span: TokenRange) -> bool:
        """Whether its queries read nothing but each other, and drop no row."""
        for query, stop in self._stops.items():
            kinds = {kind for _, kind in self.whole.cut(query, stop).outermost()}
            reads_table = TokenType.FROM in kinds and not self._sources[query]
            if span.start < query < span.stop and (reads_table or kinds & _CHANGE_ROWS):
                return False
        return True

    def _in_sources(
        self, name: str, qualifier: str | None, query: int, at: int
    ) -> SelectItem | None:
        sources = self._sources.get(query, [])
        inside = [x for x, _ in sources if x < at < self._stops.get(x, self.tokens.past[x])]
        for source, alias in reversed(sources):
            if (inside and source >= inside[0]) or (qualifier or alias).lower() != alias:
                continue
            if found := self._named[source].get(name) or self._in_sources(name, None, source, -1):
                return found
        return None

    @cached_property
    def _stops(self) -> dict[int, int]:
        """Where each SELECT ends."""
        stops, types = {}, self.tokens.types
        for query in self.whole.find(TokenType.SELECT):
            outermost = self.whole.cut(query + 1).outermost()
            ends = (
                at
                for at, kind in outermost
                if kind in _QUERY_ENDS and not excepts_columns(types, at)
            )
            stops[query] = next(ends, self.whole.stop)
        return stops

    @cached_property
    def _named(self) -> dict[int, dict[str, SelectItem]]:
        read = {source for sources in self._sources.values() for source, _ in sources}
        items = {x: self.columns(x) if x in self._stops else self._listed(x) for x in sorted(read)}
        return {
            x: {item.alias.lower(): item for item in own if item.alias} for x, own in items.items()
        }

    def _listed(self, bracket: int) -> list[SelectItem]:
        """The columns of Spark's `LATERAL VIEW inline(array(struct(values))) alias AS names`.

        Or those of Trino's `CROSS JOIN UNNEST(ARRAY[value], ...) AS alias (names)`, or of MySQL's
        `CROSS JOIN JSON_TABLE(JSON_ARRAY(values), '$' COLUMNS (names))`, or of SQLite's
        `CROSS JOIN json_each(json_array(json_object(name, value, ...)))`.
        """
        tokens, stop = self.tokens, self.tokens.past[bracket]
        if tokens.types[bracket - 1] is TokenType.UNNEST:
            arrays = self.whole.cut(bracket + 1, stop - 1).split(TokenType.COMMA)
            names = tokens.all[stop + 3 : stop + 3 + 2 * len(arrays) : 2]
            values = [array.cut(array.start + 1) for array in arrays]
            if not all(map(_has_one_member, values)):
                return []
            return [SelectItem(x.inside(), name.text, bracket) for x, name in zip(values, names)]
        patterns = self.parser.dialect.lateral_entries.values()
        if self.parser.dialect.lateral_member:
            inside = self.whole.cut(bracket + 5, stop - 3)
            opening = self.whole.cut(bracket + 1, bracket + 5).text
            is_whole = opening == "json_array(json_object(" and stop == tokens.past[bracket + 4] + 2
            parts = inside.split(TokenType.COMMA) if is_whole else []
            return [
                SelectItem(_as_carried(entry), name.first.text, bracket)
                for name, entry in zip(parts[::2], parts[1::2])
            ]
        if patterns:
            array, *rest = self.whole.cut(bracket + 1, stop - 1).split(TokenType.COMMA)
            values = array.cut(array.start + 1).inside().split(TokenType.COMMA)
            columns = rest[0].cut(rest[0].start + 2).inside().split(TokenType.COMMA) if rest else []
            return [
                SelectItem(value, column.first.text, bracket)
                for at, (value, column) in enumerate(zip(values, columns))
                if rest[0].first.text == "$"
                and column.text in (x.format(name=column.first.text, at=at) for x in patterns)
            ]
        if stop != tokens.past[bracket + 4] + 2:
            return []
        values = self.whole.cut(bracket + 5, stop - 3).split(TokenType.COMMA)
        names = tokens.all[stop + 2 : stop + 2 + 2 * len(values) : 2]
        return [SelectItem(value, name.text, bracket) for value, name in zip(values, names)]

    @cached_property
    def _sources(self) -> dict[int, list[tuple[int, str]]]:
        return {query: [*self._sources_of(query)] for query in self._stops}

    def _sources_of(self, query: int) -> Iterator[tuple[int, str]]:
        """The queries that it reads row by row, each with the name that it gives them."""
        types, words = self.tokens.types, self.tokens.all
        places = [at for at, _ in self.whole.cut(query + 1, self._stops[query]).outermost()]
        for place, at in enumerate(places[:-1]):
            if self.parser.generated and [x.text.lower() for x in words[at : at + 3]] in _JOINED:
                yield at + 2, self.whole.cut(self.tokens.past[at + 2] + 1).first.text.lower()
            if types[at] not in _SAME_ROW or types[at - 1] is TokenType.DISTINCT:
                continue
            if [word.text.lower() for word in words[at + 1 : at + 8]] == _INLINED:
                yield at + 3, self.whole.cut(self.tokens.past[at + 3]).first.text.lower()
                continue
            table, *after = [
                x for x in places[place + 1 : place + 4] if types[x] is not TokenType.ALIAS
            ]
            is_named = after and types[after[0]] in (TokenType.VAR, TokenType.IDENTIFIER)
            alias = words[after[0] if is_named else table].text.lower()
            bracket = table if types[table] is TokenType.L_PAREN else self._cte(table)
            inside = self.whole.cut(bracket + 1, self.tokens.past[bracket] - 1).outermost()
            # A UNION has several.
            if len(selects := [x for x, kind in inside if kind is TokenType.SELECT]) == 1:
                yield selects[0], alias

    def _cte(self, table: int) -> int:
        """The bracket of the latest WITH query of that name, or else the name's own position."""
        types, words, name = self.tokens.types, self.tokens.all, self.tokens.all[table].text.lower()
        for at in (at for at in reversed(self._brackets_after_as) if self.tokens.past[at] < table):
            named = at - 2 if types[at - 1] is TokenType.ALIAS else at - 3
            if words[named].text.lower() == name:
                return at
        return table

    @cached_property
    def _brackets_after_as(self) -> list[int]:
        """MATERIALIZED may stand between the two."""
        types = self.tokens.types
        opened = (query - 1 for query in self._stops if query > 2)
        return [
            x
            for x in opened
            if types[x] is TokenType.L_PAREN and TokenType.ALIAS in types[x - 2 : x]
        ]


def _as_carried(entry: TokenRange) -> TokenRange:
    """The value in SQLite's `json(printf('%!.18e', value))`, which JSON gives back unchanged."""
    if entry.size > 8 and entry.cut(entry.start, entry.start + 6).text == "json(printf('%!.18e',":
        is_whole = entry.tokens.past[entry.start + 3] + 1 == entry.stop
        return entry.cut(entry.start + 6, entry.stop - 2) if is_whole else entry
    return entry


def excepts_columns(types: list[TokenType], at: int) -> bool:
    """The EXCEPT of `* EXCEPT (a)` ends no query."""
    return types[at] is TokenType.EXCEPT and types[at - 1] is TokenType.STAR


def _has_one_member(array: TokenRange) -> bool:
    return array.is_group(TokenType.L_BRACKET) and len(array.inside().split(TokenType.COMMA)) == 1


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
    outermost, words = dict(column.outermost()), column.tokens.all
    positions = [*outermost]
    match [*outermost.values()]:
        case []:
            return None
        case [TokenType.DISTINCT | TokenType.ALL, first, *_] if first not in _MODIFIERS:
            return _item(column.cut(column.start + 1), assigns)
        case [TokenType.TOP, _, first, *_] if first not in (*_MODIFIERS, TokenType.TOP):
            return _item(column.cut(positions[2]), assigns)
        case [_, TokenType.EQ, _, *_] if assigns:
            return SelectItem(column.cut(positions[2]), words[column.start].text)
        case [*_, _, TokenType.ALIAS, _]:
            return SelectItem(column.cut(column.start, positions[-2]), words[positions[-1]].text)
        case [*_, TokenType.CASE | TokenType.L_PAREN, last] if last not in _POSTFIX and (
            len(positions) == 2 or last in (TokenType.VAR, TokenType.IDENTIFIER)
        ):
            return SelectItem(column.cut(column.start, positions[-1]), words[positions[-1]].text)
    return SelectItem(column, None)
