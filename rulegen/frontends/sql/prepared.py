"""Tests of the values that rulegen's own queries prepare once a row, as tests of the columns."""

import re
from functools import cache, cached_property
from string import Formatter

from msgspec.structs import replace
from sqlglot import TokenType

from rulegen.frontends.logic import Formula, Is, Junction, Not
from rulegen.frontends.source import LineError, excerpt
from rulegen.frontends.sql.case import clauses_of, read_formula
from rulegen.frontends.sql.parser import TokenRange, token_types
from rulegen.frontends.sql.predicates import Predicate, Predicates
from rulegen.frontends.sql.queries import Queries
from rulegen.ir.values import NumberSet

_ORDERS = token_types("LT LTE GT GTE")
# What `Dialect.missing_highest` gives for a missing value.
_FAR = 1e308


class PreparedColumns:
    """A prepared value is a column, a number with no missing values, one bit, or a test."""

    def __init__(self, queries: Queries) -> None:
        self.queries, self.parser, self.dialect = queries, queries.parser, queries.parser.dialect

    @cached_property
    def definitions(self) -> dict[str, TokenRange]:
        """By name, in lower case."""
        items = self.queries.named_items() if self.parser.generated else ()
        return {
            name: item.expression for name, item in items if re.fullmatch(r"_r\d+(_\d+)?", name)
        }

    def predicates(self, rules: TokenRange) -> Predicates:
        """A reader of tests that sees through these values."""
        predicates = Predicates(rules, self.parser)
        known: dict[str, Formula | None] = {}

        def formula(test: TokenRange) -> Formula | None:
            if test.text not in known:
                known[test.text] = self._formula(test, predicates)
            return known[test.text]

        if self.parser.generated and self.queries.aliases:
            predicates.prepared = formula
        return predicates

    def names_in(self, test: TokenRange) -> list[int]:
        """The positions of the names that another query defines."""
        types, words, aliases = test.tokens.types, test.tokens.all, self.queries.aliases
        bare = (at for at in range(test.start, test.stop) if types[at] is TokenType.VAR)
        return [at for at in bare if words[at].text.lower() in aliases]

    def _formula(self, test: TokenRange, predicates: Predicates) -> Formula | None:
        if not (places := self.names_in(test)):
            return None
        name, line = test.tokens.all[places[0]].text, test.first.line
        before, after = test.cut(test.start, places[0]).text, test.cut(places[0] + 1)
        value = self.definitions.get(name.lower())
        if value and _is_column(value):
            tokens = self.parser.tokens(f"{before} {value.text} {after.text}")
            for token in tokens.all:
                token.line = line
            return read_formula(tokens.span(), predicates)
        is_alone = not before and after.text in ("", "IS NOT TRUE")
        if value and is_alone and value.is_group(TokenType.L_PAREN):
            holds = Is(read_formula(value.inside(), predicates), True)
            return Not(holds) if after.size else holds
        if value and (end := self._end(value)) and not before and after.first.token_type in _ORDERS:
            bound = predicates.read(f"{end[0]} {after.text}", line)
            if isinstance(bound, Predicate) and isinstance(bound.passing, NumberSet):
                passes = bound.passing.has(end[1])
                if bound.kind == "number" and all(abs(cut) < _FAR for cut in bound.passing.cuts):
                    text = f"{value.text} {after.text}"
                    return replace(
                        bound, on_missing=passes, on_nan=passes, literals=None, text=text
                    )
        mask = matcher(self.dialect.shares_a_bit.format(name, "{}")).fullmatch(test.text)
        if value and mask and mask[1].isdecimal() and (arms := _bits(value)):
            return _first_match(arms, int(mask[1]), predicates)
        if self.parser.lenient:
            return None
        raise test.fault(
            f"{excerpt(test.text)} tests {name} in a way that is not read. Test the column itself."
        )

    def _end(self, value: TokenRange) -> tuple[str, float] | None:
        """The column, and the number that stands for its missing values."""
        ends = (self.dialect.missing_lowest, -_FAR), (self.dialect.missing_highest, _FAR)
        for pattern, number in ends:
            if found := matcher(pattern).fullmatch(value.text):
                return found[1], number
        return None


@cache
def matcher(pattern: str) -> re.Pattern[str]:
    """Matches what a dialect's pattern gives, with a group for each field, in order."""
    pieces, groups = list[str](), dict[str, int]()
    for words, field, _, _ in Formatter().parse(pattern):
        pieces.append(re.escape(words))
        if field is not None:
            pieces.append(f"(?:\\{groups[field]})" if field in groups else "(.+)")
            groups.setdefault(field, len(groups) + 1)
    return re.compile("".join(pieces), re.DOTALL)


def _is_column(value: TokenRange) -> bool:
    types = value.tokens.types[value.start : value.stop]
    return (
        types[-1] is TokenType.IDENTIFIER
        and types[1:-1] in ([], [TokenType.DOT])
        and value.size != 2
    )


def _bits(value: TokenRange) -> list[tuple[TokenRange, int]]:
    """The arms of a CASE that gives 1, 2, 4 and so on, or else 0."""
    try:
        operand, *clauses = clauses_of(value) if value.is_group(TokenType.CASE) else [value]
    except LineError:
        return []
    results = [clause.text for clause in clauses[1::2]]
    is_whole = not operand.size and len(clauses) % 2 and clauses[-1].text == "0"
    if not (is_whole and results == [str(1 << bit) for bit in range(len(results))]):
        return []
    return [*zip(clauses[::2], map(int, results))]


def _first_match(arms: list[tuple[TokenRange, int]], mask: int, predicates: Predicates) -> Formula:
    """Whether the first arm that holds gives one of the mask's bits."""
    formula: Formula = False
    for tested, bit in reversed([arm for arm in arms if arm[1] <= mask]):
        holds = Is(read_formula(tested, predicates), True)
        formula = (
            Junction(False, (holds, formula))
            if bit & mask
            else Junction(True, (Not(holds), formula))
        )
    return formula
