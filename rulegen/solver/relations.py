"""Tell the solver how tests of foreign SQL bear on one another.

To the solver every feature is free, so it would find a row that is LIKE 'paid ad%' and not LIKE
'%ad%'. Here each such test is rewritten over what it depends on, with helper features that only the
solver sees. Every real row passes the rewritten test exactly when it passes the original, so what
is impossible afterwards was impossible before.
"""

import math
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import NamedTuple

from rulegen.ir.conditions import ALWAYS, NEVER, Condition, In, all_of, any_of, map_tests, negate
from rulegen.ir.expr import Call, ColumnRef, Term
from rulegen.ir.model import Model
from rulegen.ir.schema import Feature
from rulegen.ir.values import (
    CategorySet,
    NumberSet,
    Order,
    ValueSet,
    boolean,
    categories,
    compare,
    only_missing,
    points,
)
from rulegen.solver.text_tests import covers, fixed_start, matches, seconds_of, surely_ascending
from rulegen.syntax.dialects import DIALECTS

_ORDERS: dict[str, Order] = {"<": "<", "<=": "<=", ">": ">", ">=": ">="}
_RANGES = (*_ORDERS, "between")
_FLIPPED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "=": "="}
_BY_CODE_POINT = ("sqlite", "duckdb", "spark", "bigquery", "snowflake")
_KEY_LENGTH = 8
# Past this many pairs of a constant and a test, the solver is told only which constants pass each
# test, and not which fail. That is sound, and spares it a clause for each test.
_MOST_PAIRS = 2_500
_ASCII_LOWER = {code: code + 32 for code in range(ord("A"), ord("Z") + 1)}
_ASCII_UPPER = {small: capital for capital, small in _ASCII_LOWER.items()}
# What every engine's change of case does.
_FOLDS: dict[str, Callable[[str], str]] = {
    "lower": lambda text: text.translate(_ASCII_LOWER),
    "upper": lambda text: text.translate(_ASCII_UPPER),
}


class _Subject:
    """A text that tests ask about, with the constants that they use."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.constants: set[str] = set()
        self.patterns: set[str] = set()
        self.bounds: set[str] = set()
        self._joined: dict[str | None, str] = {}

    @property
    def is_long(self) -> bool:
        return len(self.constants) * (len(self.patterns) + len(self.bounds)) > _MOST_PAIRS

    @cached_property
    def ends(self) -> dict[int, dict[str, set[str]]]:
        """The patterns' prefixes (step 1) and reversed suffixes (-1), each with its extensions."""
        ends = {}
        for step in (1, -1):
            fixed = {fixed_start(pattern[::step]) for pattern in self.patterns} - {""}
            ends[step] = longer = defaultdict[str, set[str]](set)
            for text in fixed:
                for shorter in fixed.intersection(text[:n] for n in range(1, len(text) + 1)):
                    longer[shorter].add(text)
        return {step: dict(longer) for step, longer in ends.items()}

    @cached_property
    def unanchored(self) -> dict[str, list[str]]:
        """The patterns that are no mere prefix or suffix, indexed by their longest piece."""
        found = defaultdict[str, list[str]](list)
        for pattern in sorted(each for each in self.patterns if not _is_one_end(each)):
            found[_longest_piece(pattern)[:_KEY_LENGTH]].append(pattern)
        return dict(found)

    @cached_property
    def folded(self) -> dict[str, dict[str, set[str]]]:
        """For each change of case, the constants by what it makes of them."""
        found = {function: defaultdict[str, set[str]](set) for function in _FOLDS}
        for text in filter(str.isascii, self.constants):
            for function, fold in _FOLDS.items():
                found[function][fold(text)].add(text)
        return {function: dict(texts) for function, texts in found.items()}

    @cached_property
    def is_unfolded(self) -> Condition:
        """Whether it is none of the constants in `folded`."""
        return In(self.name, ~categories(filter(str.isascii, self.constants)))

    def matching(self, pattern: str, fold: str | None = None) -> list[str]:
        """The constants, or what a change of case makes of them, that are LIKE the pattern."""
        texts = self.folded[fold] if fold else self.constants
        if fold not in self._joined:
            self._joined[fold] = "".join(texts)
        if (piece := _longest_piece(pattern)) not in self._joined[fold]:
            return []
        return [text for text in texts if piece in text and matches(pattern, text)]

    def like(self, pattern: str) -> Condition:
        """For a text that is none of the constants. `pattern` need not be one of `patterns`."""
        sizes = range(_KEY_LENGTH + 1)
        keys = {pattern[at : at + size] for at in range(len(pattern)) for size in sizes}
        parts = [
            In(f"{self.name} LIKE {wide}", boolean(True))
            for key in sorted(key for key in keys if key in self.unanchored)
            for wide in self.unanchored[key]
            if covers(wide, pattern)
        ]
        for step, longer in self.ends.items():
            fixed = fixed_start(pattern[::step])
            starts = (fixed[:n] for n in range(len(fixed), 0, -1))
            if known := next((start for start in starts if start in longer), None):
                # The helper holds the longest of these prefixes, or suffixes, that the text has.
                parts.append(In(f"{self.name} end {step}", categories(longer[known])))
        return all_of(parts)


def _longest_piece(pattern: str) -> str:
    return max(re.split("[%_]", pattern), key=len)


def _is_one_end(pattern: str) -> bool:
    return bool(re.fullmatch("[^%_]+%+|%+[^%_]+|%+", pattern))


class TextDate(NamedTuple):
    """A value that is compared with dates in quotes. Its rank is that date on the `given` rows."""

    feature: Feature
    given: Condition


class Relations:
    def __init__(self, model: Model) -> None:
        foreign = {f.name: f.opaque for f in model.features if f.opaque}
        calls = {name: _in_standard_form(sql.call) for name, sql in foreign.items() if sql.call}
        self._dialect = next((sql.dialect for sql in foreign.values()), None)
        dialect = DIALECTS.get(self._dialect or "")
        self._ignores_case = bool(dialect and dialect.case_blind)
        self._has_nan = bool(dialect and dialect.nan != "absent")
        self._features: dict[Term, Feature] = {_term_of(f): f for f in model.features}
        self._subjects: dict[Term, _Subject] = {}
        self._ranks: dict[Term, dict[str, float]] = {}
        self._chains: dict[Term, list[str]] = {}
        self._tests: dict[str, Call] = {}
        self._texts: dict[str, Term] = {}
        self.dates: dict[str, TextDate] = {}
        self._done: dict[In, Condition] = {}
        for name, call in calls.items():
            if model.schema[name].kind == "boolean":
                if noted := self._noted(call):
                    self._tests[name] = noted
            elif call.function in _FOLDS and model.schema[name].kind == "text":
                self._texts[name] = call
                self._subject(call)
        named = {subject.name: subject for subject in self._subjects.values()}
        for test in model.tests() if named else ():
            if test.feature in named and isinstance(test.values, CategorySet):
                named[test.feature].constants.update(map(str, test.values.members))

    def rewritten(self, condition: Condition) -> Condition:
        return map_tests(condition, self._test) if self._tests or self._texts else condition

    def as_range(self, test: In) -> In:
        """A test such as `day < '2024-01-05'` as a range of one of `dates`. Others stay."""
        call = self._tests.get(test.feature)
        if not (call and call.function in _RANGES and test.values == boolean(True)):
            return test
        term, *others = call.arguments
        texts = [other for other in others if isinstance(other, str)]
        if not (texts and seconds_of(texts) == {x: self._ranks_of(term).get(x) for x in texts}):
            return test
        subject, passing = self._subjects[term], self._ranks_within(call.function, term, texts)
        assert passing is not None
        if (name := f"{subject.name} rank") not in self.dates:
            sides = re.split(" (?:[<>]=?|BETWEEN) '|' [<>]=? ", test.feature)
            listed = points((seconds_of(subject.constants) or {}).values())
            is_other = In(subject.name, ~categories(subject.constants))
            given = all_of([is_other, negate(self._is_null(term)), In(name, ~listed)])
            self.dates[name] = TextDate(Feature(sides[sides[0][0] == "'"], "date"), given)
        return In(name, passing)

    def _subject(self, term: Term) -> _Subject:
        if term not in self._subjects:
            feature = self._features.get(term)
            is_text = feature and feature.kind == "text" and not feature.is_cleaned
            self._subjects[term] = _Subject(feature.name if feature and is_text else repr(term))
            if isinstance(term, Call) and term.function in _FOLDS:
                self._subject(term.arguments[0])
        return self._subjects[term]

    def _noted(self, call: Call) -> Call | None:
        """The test in a standard form, with its constants noted; None if it tells nothing."""
        function, arguments = call.function, call.arguments
        if function == "not" and isinstance(arguments[0], Call):
            inner = self._noted(arguments[0])
            return inner and Call("not", (inner,))
        if function in _FLIPPED and len(arguments) == 2 and isinstance(arguments[0], str):
            function, arguments = _FLIPPED[function], arguments[::-1]
        subject, *others = arguments
        if isinstance(subject, str | float):
            return None
        if function == "is_null":
            return call
        texts = [other for other in others if isinstance(other, str)]
        if not others or len(texts) < len(others):
            pair = function in _FLIPPED and len(others) == 1 and not isinstance(others[0], float)
            return call if pair else None
        return self._noted_text(function, subject, texts)

    def _noted_text(self, function: str, subject: Term, texts: list[str]) -> Call | None:
        is_like = function in ("like", "ilike")
        folded = (
            self._ignores_case or function == "ilike" or (is_like and self._dialect == "sqlite")
        )
        if folded:
            if not all(map(str.isascii, texts)):
                return None
            if isinstance(subject, Call) and subject.function in _FOLDS:
                subject = subject.arguments[0]
            subject, texts = Call("lower", (subject,)), [*map(_FOLDS["lower"], texts)]
        # Whether trailing spaces count depends on the collation and the operator.
        if self._ignores_case and any(text.endswith(" ") for text in texts):
            return None
        noted = self._subject(subject)
        if is_like:
            # A backslash is an escape on some engines, and SQL Server has classes in brackets.
            if "\\" in texts[0] or ("[" in texts[0] and self._dialect == "tsql"):
                return None
            if fixed_start(texts[0]) != texts[0]:
                noted.patterns.add(texts[0])
                return Call("like", (subject, *texts))
        if is_like or function in ("=", "in"):
            noted.constants.update(texts)
            return Call("in", (subject, *texts))
        if function not in _RANGES:
            return None
        noted.bounds.update(texts)
        return Call(function, (subject, *texts))

    def _test(self, test: In) -> Condition:
        if test not in self._done:
            values, rewritten = test.values, None
            if isinstance(values, CategorySet) and (call := self._tests.get(test.feature)):
                rewritten = self._by_truth(call, values)
            elif isinstance(values, CategorySet) and (term := self._texts.get(test.feature)):
                listed = self._among(term, map(str, values.members))
                rewritten = _choice(listed, self._is_null(term), values, not values.negated)
            self._done[test] = rewritten or test
        return self._done[test]

    def _by_truth(self, call: Call, values: CategorySet) -> Condition | None:
        positive = True
        while call.function == "not" and isinstance(call.arguments[0], Call):
            call, positive = call.arguments[0], not positive
        subject, *others = call.arguments
        texts = [other for other in others if isinstance(other, str)]
        null = self._is_null(subject)
        holds: Condition | None
        if call.function == "is_null":
            holds, null = null, NEVER
        elif not texts:
            holds = self._compared(call.function, subject, others[0])
            null = any_of([null, self._is_null(others[0])])
        elif call.function == "in":
            holds = self._among(subject, texts)
        elif call.function == "like":
            holds = self._like(subject, texts[0])
        else:
            holds = self._within(call.function, subject, texts)
        if holds is None:
            return None
        if values.has(True) == values.has(False):
            return _choice(ALWAYS, null, values, True) if values.has(True) else _only(null, values)
        return _choice(holds, null, values, values.has(positive))

    def _is_null(self, term: Term) -> Condition:
        while isinstance(term, Call) and term.function in _FOLDS:
            term = term.arguments[0]
        feature = self._features.get(term)
        if feature is None or feature.is_cleaned or (feature.kind == "boolean" and feature.opaque):
            return In(repr(term), only_missing(False))
        missing = In(feature.name, only_missing(feature.ordered))
        if self._has_nan and feature.kind == "number" and not feature.nan_is_largest:
            # The feature takes NaN as missing, and SQL does not.
            return all_of([missing, In(f"{feature.name} is NaN", ~boolean(True))])
        return missing

    def _compared(self, function: str, left: Term, right: Term) -> Condition:
        if repr(right) < repr(left):
            function, left, right = _FLIPPED[function], right, left
        signs: ValueSet = categories(function)
        if ">" in function and self._dialect != "bigquery":  # There NaN is none of the three.
            signs = CategorySet(frozenset("<=") - {*function}, negated=True, missing=True)
        return In(f"{left} against {right}", signs)

    def _of_text(self, term: Term, passing: Iterable[str], otherwise: Condition) -> Condition:
        """True on the `passing` constants, and on the texts that are none where `otherwise` is."""
        subject, passing = self._subjects[term], set(passing)
        fold = _FOLDS.get(term.function) if isinstance(term, Call) else None
        # No row has a constant that the function would have changed.
        listed = {text for text in passing if fold is None or fold(text) == text}
        failing = set() if subject.is_long else subject.constants
        own = _lookup(subject.name, failing, listed & subject.constants, otherwise)
        if not (fold and isinstance(term, Call)):
            return own
        base = self._subjects[term.arguments[0]]
        sources = (base.folded[term.function].get(text, ()) for text in listed)
        known = In(base.name, categories(text for texts in sources for text in texts))
        if len(base.constants) * (len(subject.patterns) + len(subject.constants)) > _MOST_PAIRS:
            return any_of([known, own])
        return any_of([known, all_of([base.is_unfolded, own])])

    def _among(self, term: Term, members: Iterable[str]) -> Condition:
        return self._of_text(term, members, NEVER)

    def _like(self, term: Term, pattern: str) -> Condition:
        own_fold = _FOLDS.get(term.function) if isinstance(term, Call) else None
        if own_fold and own_fold(pattern) != pattern:
            return NEVER
        parts = [self._subjects[term].like(pattern)]
        for function, fold in _FOLDS.items():
            folded = self._subjects.get(Call(function, (term,)))
            if folded and pattern.isascii() and "_" not in pattern:
                # The folded text then matches too, whether or not it is one of its own constants.
                parts += [
                    self._like(Call(function, (term,)), wide)
                    for wide in sorted(folded.patterns)
                    if covers(wide, fold(pattern))
                ]
        texts = self._subjects[term].matching(pattern)
        if own_fold and isinstance(term, Call):
            texts += self._subjects[term.arguments[0]].matching(pattern, term.function)
        return self._of_text(term, texts, all_of(parts))

    def _within(self, function: str, term: Term, texts: list[str]) -> Condition | None:
        """A helper feature is the text's rank among the bounds."""
        if (passing := self._ranks_within(function, term, texts)) is None:
            return None
        ranks, subject = self._ranks_of(term), self._subjects[term]
        chain, inside = self._chains[term], set[str]()
        for start, stop in passing.spans():
            first, last = (
                bisect_left(chain, x, key=ranks.__getitem__)
                for x in (start, math.inf if stop is None else stop)
            )
            inside |= subject.constants.intersection(chain[first:last])
        ranked = set() if subject.is_long else subject.constants & ranks.keys()
        others = passing - points(ranks[text] for text in ranked)
        # A text that is none of the constants cannot rank as one: that counts as just above it.
        others |= points(ranks[text] for text in ranked if passing.has(ranks[text] + 0.5))
        otherwise = In(f"{subject.name} rank", others.with_missing(others.low))
        return _lookup(subject.name, ranked, inside, otherwise)

    def _ranks_within(self, function: str, term: Term, texts: list[str]) -> NumberSet | None:
        ranks = self._ranks_of(term)
        if not all(text in ranks for text in texts):
            return None
        orders: list[Order] = [">=", "<="] if function == "between" else [_ORDERS[function]]
        sets = [compare(order, ranks[text]) for order, text in zip(orders, texts)]
        return sets[0] & sets[-1]

    def _ranks_of(self, term: Term) -> dict[str, float]:
        """As many of the bounds, and then of the constants, as have one order on every engine.

        Dates rank as their seconds.
        """
        if term not in self._ranks:
            subject, exact = self._subjects[term], self._dialect in _BY_CODE_POINT
            chain = sorted(subject.bounds | subject.constants)
            if not surely_ascending(chain, exact):
                chain = []
                for text in (*sorted(subject.bounds), *sorted(subject.constants - subject.bounds)):
                    if len(chain) < 200 and surely_ascending(both := sorted([*chain, text]), exact):
                        chain = both
            self._chains[term] = chain
            self._ranks[term] = seconds_of(chain) or {x: float(n) for n, x in enumerate(chain)}
        return self._ranks[term]


def _term_of(feature: Feature) -> Term:
    if sql := feature.opaque:
        return _in_standard_form(sql.call) if sql.call else sql
    return ColumnRef(feature.name)


def _in_standard_form(call: Call) -> Call:
    """With one name for each change of case, which comes after any trimming."""
    arguments = [_in_standard_form(x) if isinstance(x, Call) else x for x in call.arguments]
    match call.function, arguments:
        case "trim" | "strip", [Call("lower" | "upper" as change, inner)]:
            return Call(change, (Call(call.function, inner),))
    return Call(call.function.removeprefix("simple_"), tuple(arguments))


def _lookup(name: str, constants: set[str], passing: set[str], otherwise: Condition) -> Condition:
    if otherwise != NEVER:
        otherwise = all_of([In(name, ~categories(constants)), otherwise])
    return any_of([In(name, categories(passing)), otherwise])


def _only(null: Condition, values: CategorySet) -> Condition:
    return null if values.missing else NEVER


def _choice(holds: Condition, null: Condition, values: CategorySet, wanted: bool) -> Condition:
    """Where `holds` is as `wanted` and nothing is NULL, or something is and `values` allows it."""
    present = holds if wanted else negate(holds)
    return any_of([present, null]) if values.missing else all_of([present, negate(null)])
