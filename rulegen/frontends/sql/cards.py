"""Read SQL that adds up CASEs, with any formulas and overrides around the sums."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial, reduce
from itertools import pairwise

from sqlglot import TokenType

from rulegen.errors import RulegenError
from rulegen.frontends.additive import additive_model
from rulegen.frontends.assembly import Draft
from rulegen.frontends.computed import (
    NOTHING,
    Branches,
    ReadsRow,
    Returned,
    When,
    apply,
    choose,
    results_in,
    with_results,
)
from rulegen.frontends.logic import Formula
from rulegen.frontends.source import LineError, excerpt
from rulegen.frontends.sql.case import (
    COMPUTED,
    ParsedNode,
    arm_span,
    clauses_of,
    read_answer,
    read_when,
    refuse_executable_comments,
    unwrapped,
)
from rulegen.frontends.sql.dbt import check_static
from rulegen.frontends.sql.parser import TokenRange, token_types
from rulegen.frontends.sql.prepared import matcher
from rulegen.frontends.sql.queries import SelectItem
from rulegen.frontends.sql.sql_file import SqlFile
from rulegen.ir.expr import Call, Const, Term
from rulegen.ir.model import Model
from rulegen.ir.schema import Feature, SqlLiteral
from rulegen.ir.tree import Node, Tree

_SUMS = {TokenType.PLUS: "+", TokenType.DASH: "-"}
_PRODUCTS = {TokenType.STAR: "*", TokenType.SLASH: "divide"}
_ORDERS = {TokenType.LT: "<", TokenType.LTE: "<=", TokenType.GT: ">", TokenType.GTE: ">="}
_CONNECTIVES = token_types("AND OR NOT")
_NOT_NAMES = token_types("NUMBER STRING")
# The tokens before a name, in `alias.name` and in `alias.value ->> 'name'`.
_QUALIFIERS = {TokenType.DOT: 2, TokenType.DARROW: 4}
_FUNCTIONS = {"exp": "exp", "greatest": "greatest", "least": "least"}
# With one argument these are aggregates, even in SQLite.
_OF_SEVERAL = {"max": "greatest", "min": "least"}
_FLOAT64 = (TokenType.DOUBLE,)
# Here `/` never drops the remainder.
_TRUE_DIVISION = ("duckdb", "bigquery", "spark", "mysql", "snowflake")


class SqlCards:
    """Works the columns of one text out as terms. Equal text gives the same term."""

    def __init__(self, file: SqlFile) -> None:
        self.file, self.parser, self.comments = file, file.parser, file.comments
        self.queries = queries = file.queries
        tokens = queries.tokens
        cases = queries.whole.find(TokenType.CASE)
        ends = min(cases, default=0), max((tokens.past[at] for at in cases), default=0)
        self.predicates = file.prepared.predicates(tokens.span().cut(*ends))
        # The names that may stand for points.
        self._names = queries.aliases - file.prepared.definitions.keys()
        # Why the first column that has a CASE could not be read.
        self.fault: RulegenError | None = None
        self._named: dict[SelectItem, Term] = {}
        self._terms: dict[object, Term] = {}
        self._constants: dict[str, SqlLiteral] = {}
        self._point_types: set[str] = set()

    def model(self, items: Sequence[SelectItem], name: str) -> Model:
        returned = []
        for span, alias, _ in items:
            try:
                returned.append(Returned(alias, self.term(span), span.first.line))
            except ReadsRow as error:
                raise _refusal(error) from None
        for item in (*items, *(part for each in items for part in self.parts_of(each))):
            check_static(item.expression)
            refuse_executable_comments(item.expression, self.parser)
        origin = self.file.origin(name, self.predicates)
        in_decimals = self._point_types == {"decimal"} and self.parser.name != "bigquery"
        return additive_model(returned, self._lowered, self.comments, origin, in_decimals)

    def parts_of(self, item: SelectItem) -> set[SelectItem]:
        """The columns of other queries that it reads, and those that they read."""
        found, waiting = set(), [item]
        while waiting and self._names:
            span = waiting.pop().expression
            for _, named in self._names_in(span):
                waiting += [named] * (named not in found)
                found.add(named)
        return found

    def _names_in(self, span: TokenRange) -> Iterator[tuple[TokenRange, SelectItem]]:
        types = span.tokens.types
        for at in range(span.start, span.stop) if self._names else ():
            name = span.cut(at - _QUALIFIERS.get(types[at - 1], 0), at + 1)
            if named := self._definition(name):
                yield name, named

    def _lowered(self, drafts: Sequence[Draft]) -> tuple[list[Tree], list[Feature]]:
        entries = [ParsedNode(whens, node) for draft in drafts for whens, node in draft]
        return self.file.lower_all(entries, self.predicates)

    def term(self, span: TokenRange) -> Term:
        span = unwrapped(span, self.parser)
        if not span.size:
            raise span.fault("A value is missing here. Complete it.")
        tokens = span.tokens
        types = tokens.types[span.start : span.stop]
        if named := self._definition(span):
            if named not in self._named:
                self._named[named] = self.term(named.expression)
            return self._named[named]
        if TokenType.CASE not in types:
            return self._constant(span) or self._composed(span)
        words = [token.text for token in tokens.all[span.start : span.stop]]
        if self._names and not self._names.isdisjoint(map(str.lower, words)):
            return self._composed(span)  # Elsewhere, its names may mean something else.
        if (key := (*words, *types)) not in self._terms:
            self._terms[key] = self._composed(span)
        return self._terms[key]

    def _definition(self, span: TokenRange) -> SelectItem | None:
        types, words = span.tokens.types, span.tokens.all
        name, is_qualified = words[span.stop - 1].text, span.size > 1
        if span.size == 1 + _QUALIFIERS[TokenType.DARROW]:
            if not matcher(self.parser.dialect.lateral_member).fullmatch(f"({span.text})"):
                return None
        elif types[span.stop - 1] in _NOT_NAMES or (
            is_qualified and (span.size, types[span.start + 1]) != (3, TokenType.DOT)
        ):
            return None
        if name.lower() not in self._names:
            return None
        return self.queries.definition(name, span.first.text if is_qualified else None, span.start)

    def _constant(self, span: TokenRange) -> Const | None:
        if span.text not in self._constants:
            try:
                self._constants[span.text] = read_answer(span, self.parser)
            except LineError:
                return None
        found = self._constants[span.text]
        return None if found.type == COMPUTED else Const(found.value)

    def _composed(self, span: TokenRange) -> Term:
        outermost = [*span.outermost()]
        if outermost[0][1] is not TokenType.SELECT:
            for operators in (_SUMS, _PRODUCTS):
                places = [
                    at
                    for (_, before), (at, kind) in pairwise(outermost)
                    if kind in operators and before not in _SUMS and before not in _PRODUCTS
                ]
                if places:
                    return self._chain(span, places, operators)
        last = span.cut(outermost[-1][0])
        match [kind for _, kind in outermost]:
            case [TokenType.CASE]:
                return self._case(span)
            case [TokenType.DASH, _, *_]:
                return apply("negate", self.term(span.cut(span.start + 1)))
            case [TokenType.PLUS, _, *_]:
                return self.term(span.cut(span.start + 1))
            case [TokenType.L_PAREN] if (
                TokenType.SELECT in dict(span.inside().outermost()).values()
            ):
                return self._subquery(span)
            case [_, *_, TokenType.DCOLON, kind] if kind in _FLOAT64:
                return self.term(span.cut(span.start, outermost[-2][0]))
            case [TokenType.L_PAREN, TokenType.L_BRACKET] if self.parser.generated:
                return self._number_at(span, last.inside())
            case [_, TokenType.L_PAREN]:
                return self._call(span, last.inside().split(TokenType.COMMA))
            case [_, TokenType.L_PAREN, TokenType.L_BRACKET] | [
                _,
                TokenType.L_PAREN,
                TokenType.DOT,
                _,
            ]:
                return self._label_of_greatest(span, span.cut(span.start, outermost[2][0]))
        raise ReadsRow(span)

    def _chain(self, span: TokenRange, places: list[int], names: dict[TokenType, str]) -> Term:
        parts = span.split_at(places)
        term, *operands = terms = [*map(self.term, parts)]
        for part in parts if any(map(_has_points, terms)) else ():
            self._note_type(part)
        for at, other, operand in zip(places, parts[1:], operands):
            function = names[span.tokens.types[at]]
            is_whole = isinstance(operand, Const) and type(operand.value) is int
            if function == "divide" and is_whole and self.parser.name not in _TRUE_DIVISION:
                raise other.fault(f"This division may drop its remainder. Write {other.text}.0.")
            term = apply(function, term, operand)
        return term

    def _subquery(self, span: TokenRange) -> Term:
        """rulegen's own, which only names values of the outer row."""
        start = next(at for at, kind in span.inside().outermost() if kind is TokenType.SELECT)
        columns = self.queries.columns(start)
        if len(columns) != 1 or not (self.parser.generated and self.queries.only_names(span)):
            raise ReadsRow(span)
        return self.term(columns[0].expression)

    def _call(self, span: TokenRange, arguments: list[TokenRange]) -> Term:
        name, first = span.first.text.lower(), arguments[0]
        if name == "coalesce":
            guard = self.parser.dialect.long_sum.format("\0").partition("\0")
            if guard[0] and span.text.startswith(guard[0]) and span.text.endswith(guard[2]):
                return self.term(first.cut(first.start + 1))
            return reduce(_coalesced, map(self.term, arguments))
        if name == "cast":
            match first.split(TokenType.ALIAS):
                case [value, to] if self._is_float64(to):
                    return self.term(value)
        if f"{span.first.text}({{}})" == self.parser.dialect.float_column and not arguments[1:]:
            return self.term(first)
        if name == self.parser.dialect.natural_log.lower() and not arguments[1:]:
            return apply("log", self.term(first))
        if function := _FUNCTIONS.get(name) or (arguments[1:] and _OF_SEVERAL.get(name)):
            return apply(function, *map(self.term, arguments))
        raise ReadsRow(span)

    def _number_at(self, span: TokenRange, place: TokenRange) -> Term:
        """A member of a list of constants, at the place that a CASE gives."""
        found = matcher(self.parser.dialect.number_at).fullmatch(span.text)
        if not (found and found[2] in ("int", "float8")):
            raise ReadsRow(span)
        try:
            numbers = map(int if found[2] == "int" else float, found[1].split(","))
            members: dict[Term, Term] = {Const(at): Const(x) for at, x in enumerate(numbers, 1)}
            return with_results(self.term(place), members.__getitem__)
        except (KeyError, ValueError):
            raise ReadsRow(span) from None

    def _is_float64(self, to: TokenRange) -> bool:
        found = self._constant(self.parser.tokens(f"CAST(1 AS {to.text})").span())
        return found is not None and type(found.value) is float

    def _label_of_greatest(self, span: TokenRange, greatest: TokenRange) -> Term:
        """As the dialect spells it: entries of a merit, a rank that breaks ties, and a label."""
        dialect, arguments = self.parser.dialect, list[Term]()
        if span.text != dialect.label_of_greatest.format(greatest.text):
            raise ReadsRow(span)
        slots = [piece.strip().endswith(("{}", "{})")) for piece in dialect.labelled.split(",")]
        waiting = [greatest]
        while waiting:
            entry = waiting.pop()
            parts = entry.cut([*entry.outermost()][-1][0]).inside().split(TokenType.COMMA)
            if entry.first.text.upper() == dialect.greatest.upper():
                waiting += reversed(parts)
                continue
            values = [part for part, is_slot in zip(parts, slots) if is_slot]
            if len(values) != 3 or entry.text != dialect.labelled.format(*(x.text for x in values)):
                raise ReadsRow(entry)
            merit, rank, label = map(self.term, values)
            if rank != Const(-len(arguments) // 2):
                raise ReadsRow(entry)
            arguments += merit, label
        if not arguments or greatest.first.text.upper() != dialect.greatest.upper():
            raise ReadsRow(span)
        return apply("best", *arguments)

    def _case(self, span: TokenRange) -> Term:
        operand, *clauses = clauses_of(span)
        arms = [
            When(self._test(operand, tested), self._result(result), self._arm(tested, result))
            for tested, result in zip(clauses[::2], clauses[1::2])
        ]
        if not len(clauses) % 2:
            return choose(arms, NOTHING, Node(), span.first.line)
        rest = clauses[-1]
        return choose(arms, self._result(rest), self._arm(rest, rest), span.first.line)

    def _result(self, span: TokenRange) -> Term:
        term = self.term(span)
        if isinstance(term, Const):
            self._note_type(span)
        return term

    def _note_type(self, points: TokenRange) -> None:
        literal = self._constants.get(points.unbracketed().text)
        if literal and isinstance(literal.value, float):
            self._point_types.add(literal.type)

    def _arm(self, first: TokenRange, last: TokenRange) -> Node:
        span = arm_span(first, last)
        return Node(span=span, override=self.comments.reason_above(span.line))

    def _test(self, operand: TokenRange, tested: TokenRange) -> Formula | Call:
        with suppress(ReadsRow):
            if comparison := self._comparison(operand, tested):
                return comparison
        for _, named in (*self._names_in(operand), *self._names_in(tested)):
            if self.parser.generated or self.adds_up(named):
                raise ReadsRow(tested)
        return read_when(operand, tested, self.predicates)

    def _comparison(self, operand: TokenRange, tested: TokenRange) -> Call | None:
        """A test of the sums."""
        function, sides = "=", [tested, operand]
        if not operand.size:
            tested = tested.unbracketed()
            outermost = [*tested.outermost()]
            places = [(at, kind) for at, kind in outermost if kind in _ORDERS]
            if len(places) != 1 or any(kind in _CONNECTIVES for _, kind in outermost):
                return None
            function, sides = _ORDERS[places[0][1]], tested.split_at([places[0][0]])
        if not all(side.size for side in sides):
            return None
        terms = [*map(self.term, sides)]
        if function == "=" and not isinstance(terms[1], Call):
            return None
        found = apply(function, *terms)
        return found if isinstance(found, Call) else None

    def adds_up(self, item: SelectItem) -> bool:
        """Whether the column is worked out from a sum of CASEs, and from nothing else."""
        try:
            waiting, seen = [self.term(item.expression)], set()
        except (ReadsRow, RulegenError) as error:
            tokens, start, stop = item.expression
            if (
                TokenType.CASE in tokens.types[start:stop]
                and TokenType.SELECT not in tokens.types[start:stop]
            ):
                self.fault = self.fault or (
                    _refusal(error) if isinstance(error, ReadsRow) else error
                )
            return False
        except RecursionError:
            return False
        while waiting:
            match term := waiting.pop():
                case _ if id(term) in seen:
                    continue
                case Call("+", parts) if any(map(_has_points, parts)):
                    return True
                case Call(_, parts) | Branches(results=parts):
                    waiting += parts
            seen.add(id(term))
        return False


def _has_points(term: Term) -> bool:
    if isinstance(term, Call) and term.function in ("negate", "*"):
        return _has_points(term.arguments[0])
    return isinstance(term, Branches) and not any(
        isinstance(x, Const) and isinstance(x.value, str) for x in results_in(term)
    )


def _coalesced(first: Term, second: Term) -> Term:
    return with_results(first, partial(_unless_nothing, second))


def _unless_nothing(fallback: Term, result: Term) -> Term:
    return fallback if result == NOTHING else result


def _refusal(error: ReadsRow) -> LineError:
    span: TokenRange = error.args[0]
    return span.fault(
        f"{excerpt(span.text)} is not supported beside a CASE. Add up numbers and CASEs that give "
        "numbers, or give one CASE as a whole column."
    )
