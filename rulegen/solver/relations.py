"""Tell the solver how tests of foreign SQL bear on one another.

To the solver every feature is free, so it would find a row that is LIKE 'paid ad%' and not LIKE
'%ad%'. Here each such test is rewritten over what it depends on, with helper features that only the
solver sees. Every real row passes the rewritten test exactly when it passes the original, so what
is impossible afterwards was impossible before.

That holds for columns of every type. Where the type would decide how two tests bear on each other,
they are given different subjects, and so have no bearing.
"""

import math
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property, partial
from itertools import chain
from typing import NamedTuple

from rulegen.ir.conditions import ALWAYS, NEVER, Condition, In, all_of, any_of, map_tests, negate
from rulegen.ir.expr import Call, ColumnRef, Sql, Term
from rulegen.ir.model import Model
from rulegen.ir.schema import Feature
from rulegen.ir.values import (
    CategorySet,
    NumberSet,
    Order,
    ValueSet,
    after,
    boolean,
    categories,
    compare,
    only_missing,
    points,
)
from rulegen.solver import quoted
from rulegen.solver.text_tests import covers, fixed_start, matches, seconds_of
from rulegen.syntax.calls import SQL_PATTERNS, call_text
from rulegen.syntax.dialects import READ_DIALECTS
from rulegen.syntax.wording import literal

_ORDERS: dict[str, Order] = {"<": "<", "<=": "<=", ">": ">", ">=": ">="}
_RANGES = (*_ORDERS, "between")
_FLIPPED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "=": "="}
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


# Subjects that are NULL where their argument is: its text if it is of another type, and that text
# with any padding, as LIKE and ILIKE see it.
_VIEWS = ("spelling", "padded like", "padded ilike")


class _Subject:
    """A text that tests ask about, with the constants that they use.

    is_loose: its patterns may or may not ignore case and accents.
    lookalikes: the constants that may equal another, which count as bounds.
    """

    def __init__(self, name: str, is_loose: bool) -> None:
        self.name, self.is_loose = name, is_loose
        self.lookalikes: set[str] = set()
        self.constants: set[str] = set()
        self.patterns: set[str] = set()
        self.bounds: set[str] = set()
        self._joined: dict[str | None, str] = {}

    @property
    def is_long(self) -> bool:
        return len(self.constants) * (len(self.patterns) + len(self.bounds)) > _MOST_PAIRS

    def _end(self, pattern: str, step: int) -> str:
        return fixed_start((quoted.loosely(pattern) if self.is_loose else pattern)[::step])

    @cached_property
    def ends(self) -> dict[int, dict[str, set[str]]]:
        """The patterns' prefixes (step 1) and reversed suffixes (-1), each with its extensions."""
        ends = {}
        for step in (1, -1):
            fixed = {self._end(pattern, step) for pattern in self.patterns} - {""}
            ends[step] = longer = defaultdict[str, set[str]](set)
            for text in fixed:
                for shorter in fixed.intersection(text[:n] for n in range(1, len(text) + 1)):
                    longer[shorter].add(text)
        return {step: dict(longer) for step, longer in ends.items()}

    @cached_property
    def unanchored(self) -> dict[str, list[str]]:
        """The patterns that `ends` does not settle, indexed by their longest piece."""
        found = defaultdict[str, list[str]](list)
        for pattern in sorted(self.patterns):
            if pattern.strip("%") == "" != pattern or (_is_one_end(pattern) and not self.is_loose):
                continue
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

    def failing(self, pattern: str) -> set[str]:
        """The constants that are not LIKE the pattern, unless `matching` has them."""
        if self.is_long or not self.is_loose:
            return self.constants
        loose = quoted.loosely(pattern)
        return {text for text in self.constants if not matches(loose, quoted.loosely(text))}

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
            fixed = self._end(pattern, step)
            starts = (fixed[:n] for n in range(len(fixed), 0, -1))
            if known := next((start for start in starts if start in longer), None):
                # The helper holds the longest of these prefixes, or suffixes, that the text has.
                parts.append(In(f"{self.name} end {step}", categories(longer[known])))
        return all_of(parts)


def _longest_piece(pattern: str) -> str:
    return max(re.split("[%_]", pattern), key=len)


def _is_one_end(pattern: str) -> bool:
    return bool(re.fullmatch("[^%_]+%+|%+[^%_]+", pattern))


class TextDate(NamedTuple):
    """A value that is compared with dates in quotes. Its rank is that date on the `given` rows."""

    feature: Feature
    given: Condition


class Relations:
    """The facts about the tests of some models, which must give one name one meaning.

    With `guess`, whatever is compared with literals in quotes is plain text in the engine's default
    collation. Nothing that follows from that is a proof.
    """

    def __init__(self, *models: Model, guess: bool = False) -> None:
        schema = {f.name: f for model in reversed(models) for f in model.features}
        foreign = {name: f.opaque for name, f in schema.items() if f.opaque}
        self._dialect = next((sql.dialect for sql in foreign.values()), None)
        dialect = READ_DIALECTS.get(self._dialect or "")
        self._ignores_case = bool(dialect and dialect.case_blind)
        self._has_nan = bool(dialect and dialect.nan != "absent")
        self._nan_is_unordered = bool(dialect and dialect.nan == "unordered")
        self._is_plain = guess or self._dialect == "python"
        self._subjects: dict[Term, _Subject] = {}
        self._chains: dict[Term, dict[str, float]] = {}
        self._tests: dict[str, Call] = {}
        self._texts: dict[str, Term] = {}
        self.dates: dict[str, TextDate] = {}
        self._done: dict[In, Condition] = {}
        # One function may mean two things in two dialects.
        if len({sql.dialect for sql in foreign.values()}) != 1:
            return
        terms = {name: _term_of(feature) for name, feature in schema.items()}
        texts = {name for name, f in schema.items() if f.kind == "text" and not f.is_cleaned}
        lists = [
            (terms[test.feature], [*map(str, test.values.members)])
            for test in {test for model in models for test in model.tests_and_assumptions()}
            if test.feature in texts and isinstance(test.values, CategorySet)
        ]
        calls = {
            name: x
            for name, x in terms.items()
            if isinstance(x, Call) and schema[name].kind == "boolean"
        }
        self._read_literals(lists, calls.values())
        self._known_text |= {terms[name] for name in texts if schema[name].seen}
        self._features = {self._typed(terms[name]): f for name, f in schema.items()}
        for name, call in calls.items():
            if noted := self._noted(call):
                self._tests[name] = noted
        for term, members in lists:
            self._subject(self._typed(term)).constants.update(members)
        for term, own in () if self._is_plain else self._lists.items():
            self._set_lookalikes_apart(term, own)
        for term, feature in self._features.items():
            if feature.name in texts and (self._subject(term).lookalikes or _fold_of(term)):
                self._texts[feature.name] = term

    @property
    def knows_nothing(self) -> bool:
        """Whether `rewritten` leaves every condition as it is."""
        return not (self._tests or self._texts)

    def rewritten(self, condition: Condition) -> Condition:
        return condition if self.knows_nothing else map_tests(condition, self._test)

    def listed(self, test: In) -> dict[str, Callable[[], Condition]]:
        """Each value or pattern that the test names, as SQL, and a way to test for it alone."""
        name, values = test.feature, test.values
        if (call := self._tests.get(name)) and values == boolean(True):
            if call.function != "in":
                return {name: partial(self._test, test)} if call.function == "like" else {}
            term, *texts = call.arguments
            return {
                f"{_as_sql(term)} = {literal(x)}": partial(
                    self._by_truth, Call("in", (term, x)), boolean(True)
                )
                for x in texts
            }
        if isinstance(values, NumberSet):
            numbers = (x for x, stop in values.spans() if stop == after(x))
            return {f"{name} = {literal(x)}": partial(In, name, points([x])) for x in numbers}
        members = () if values.negated else sorted(x for x in values.members if isinstance(x, str))
        return {
            f"{name} = {literal(x)}": partial(self._test, In(name, categories([x])))
            for x in members
        }

    def as_range(self, test: In) -> In:
        """A test such as `day < '2024-01-05'` as a range of one of `dates`. Others stay."""
        call = self._tests.get(test.feature)
        if not (call and call.function in _RANGES and test.values == boolean(True)):
            return test
        term, *others = call.arguments
        texts = [other for other in others if isinstance(other, str)]
        if not (texts and seconds_of(texts) == {x: self._chain(term).get(x) for x in texts}):
            return test
        subject, ranks = self._subjects[term], self._chain(term)
        if (name := f"{subject.name} rank") not in self.dates:
            listed = points(ranks[text] for text in subject.constants & ranks.keys())
            is_other = In(subject.name, ~categories(subject.constants))
            given = all_of([is_other, negate(self._is_null(term)), In(name, ~listed)])
            self.dates[name] = TextDate(Feature(_as_sql(term), "date"), given)
        return In(name, _ranks_within(call.function, ranks, texts))

    def _read_literals(self, lists: list[tuple[Term, list[str]]], calls: Iterable[Call]) -> None:
        """Note what each term is compared with, and which terms that shows to be text."""
        self._lists = defaultdict[Term, list[list[str]]](list)
        self._known_text: set[Term] = set()
        for term, texts in lists:
            self._lists[term].append(texts)
        for call in calls:
            while call.function == "not" and isinstance(call.arguments[0], Call):
                call = call.arguments[0]
            term, *others = _constant_last(call).arguments
            texts = [other for other in others if isinstance(other, str)]
            if call.function not in ("like", "ilike"):
                self._lists[term] += [texts] if call.function == "in" else [[x] for x in texts]
            elif _fold_of(term) or self._dialect in quoted.STRICT_LIKE:
                self._known_text.add(term)
        for term, own in self._lists.items():
            if quoted.show_text({text for texts in own for text in texts}, self._dialect):
                self._known_text.add(term)

    def _holds_text(self, term: Term) -> bool:
        """Whether it is text, CHAR(n) or an enum, on every row that equals one of its literals."""
        if self._is_plain or term in self._known_text:
            return True
        if _fold_of(term) and isinstance(term, Call) and self._dialect in quoted.RANGES:
            return self._holds_text(term.arguments[0])
        return quoted.gives_text(term)

    def _typed(self, term: Term) -> Term:
        """The term with no change of case but those that are sure to be one."""
        if not (_fold_of(term) and isinstance(term, Call)) or self._is_plain:
            return term
        if self._holds_text(term) and not self._ignores_case:
            return Call(term.function, (self._spelling(term.arguments[0]),))
        return Call("text" if self._holds_text(term) else "end", (term,))

    def _spelling(self, term: Term) -> Term:
        typed = self._typed(term)
        return typed if self._holds_text(term) else Call("spelling", (typed,))

    def _set_lookalikes_apart(self, term: Term, lists: list[list[str]]) -> None:
        subject = self._subject(self._typed(term))
        is_text = quoted.gives_text(self._typed(term))
        subject.lookalikes = quoted.lookalikes(lists, self._dialect, is_text)
        if self._dialect in quoted.PADDING:
            subject.lookalikes |= {text for text in subject.constants if text.endswith(" ")}
        subject.constants -= subject.lookalikes
        subject.bounds |= subject.lookalikes

    def _subject(self, term: Term) -> _Subject:
        if term not in self._subjects:
            feature = self._features.get(term)
            is_text = feature and feature.kind == "text" and not feature.is_cleaned
            is_loose = not self._is_plain and quoted.may_ignore_case(
                self._dialect, quoted.gives_text(term)
            )
            self._subjects[term] = _Subject(
                feature.name if feature and is_text else repr(term), is_loose
            )
            if isinstance(term, Call) and term.function in _FOLDS:
                self._subject(term.arguments[0])
        return self._subjects[term]

    def _noted(self, call: Call) -> Call | None:
        """The test in a standard form, with its constants noted; None if it tells nothing."""
        if call.function == "not" and isinstance(call.arguments[0], Call):
            inner = self._noted(call.arguments[0])
            return inner and Call("not", (inner,))
        function, (subject, *others) = (call := _constant_last(call)).function, call.arguments
        if isinstance(subject, str | float):
            return None
        texts = [other for other in others if isinstance(other, str)]
        if not others or len(texts) < len(others):
            pair = function in _FLIPPED and len(others) == 1 and not isinstance(others[0], float)
            typed = tuple(map(self._typed, call.arguments))
            return Call(function, typed) if pair or function == "is_null" else None
        if function in ("like", "ilike"):
            return self._noted_pattern(function, subject, texts[0])
        if function not in ("=", "in", *_RANGES):
            return None
        subject = self._typed(subject)
        if self._ignores_case and self._is_plain:
            # Whether trailing spaces count depends on the collation and the operator.
            if not all(text.isascii() and not text.endswith(" ") for text in texts):
                return None
            subject, texts = _lowered(subject), [*map(_FOLDS["lower"], texts)]
        noted = self._subject(subject)
        (noted.bounds if function in _RANGES else noted.constants).update(texts)
        return Call(function if function in _RANGES else "in", (subject, *texts))

    def _noted_pattern(self, function: str, term: Term, pattern: str) -> Call | None:
        # A backslash is an escape on some engines, and SQL Server has classes in brackets.
        if "\\" in pattern or ("[" in pattern and self._dialect == "tsql"):
            return None
        subject = written = self._spelling(term)
        is_blind = self._ignores_case and self._is_plain
        if is_blind or function == "ilike" or self._dialect == "sqlite":
            if not pattern.isascii() or (is_blind and pattern.endswith(" ")):
                return None
            subject, pattern = _lowered(subject), _FOLDS["lower"](pattern)
        if self._is_plain and fixed_start(pattern) == pattern:
            self._subject(subject).constants.add(pattern)
            return Call("in", (subject, pattern))
        parts = [(subject, pattern)]
        # Padding changes nothing for a pattern that ends with a letter and then `%`.
        wider = pattern.rstrip(" _%") + "%"
        if wider != pattern and self._dialect in quoted.PADDING and not self._is_plain:
            parts = [(subject, wider), (Call(f"padded {function}", (written,)), pattern)]
        for each, text in parts:
            self._subject(each).patterns.add(text)
        return Call("like", tuple(chain.from_iterable(parts)))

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

    def _by_truth(self, call: Call, values: CategorySet) -> Condition:
        positive = True
        while call.function == "not" and isinstance(call.arguments[0], Call):
            call, positive = call.arguments[0], not positive
        subject, *others = call.arguments
        texts = [other for other in others if isinstance(other, str)]
        null = self._is_null(subject)
        if call.function == "is_null":
            holds, null = null, NEVER
        elif not texts:
            holds = self._compared(call.function, subject, others[0])
            null = any_of([null, self._is_null(others[0])])
        elif call.function == "in":
            holds = self._among(subject, texts)
        elif call.function == "like":
            holds = all_of(map(self._like, call.arguments[::2], texts))
        else:
            holds = self._within(call.function, subject, texts)
        if values.has(True) == values.has(False):
            return _choice(ALWAYS, null, values, True) if values.has(True) else _only(null, values)
        return _choice(holds, null, values, values.has(positive))

    def _is_null(self, term: Term) -> Condition:
        while isinstance(term, Call) and term.function in (*_FOLDS, *_VIEWS):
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
        if ">" in function and not self._nan_is_unordered:  # Or NaN is none of the three.
            signs = CategorySet(frozenset("<=") - {*function}, negated=True, missing=True)
        return In(f"{left} against {right}", signs)

    def _of_text(
        self, term: Term, passing: Iterable[str], failing: set[str], otherwise: Condition
    ) -> Condition:
        """True on the `passing` constants, false on other `failing` ones, and else `otherwise`."""
        subject, passing = self._subjects[term], set(passing)
        fold = _fold_of(term)
        # No row has a constant that the function would have changed.
        listed = {text for text in passing if fold is None or fold(text) == text}
        failing = set() if subject.is_long else failing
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
        subject, texts = self._subjects[term], set(members)
        apart = (self._within("between", term, [x, x]) for x in sorted(texts & subject.lookalikes))
        listed = self._of_text(term, texts - subject.lookalikes, subject.constants, NEVER)
        return any_of([listed, *apart])

    def _like(self, term: Term, pattern: str) -> Condition:
        own_fold = _fold_of(term)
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
        return self._of_text(term, texts, self._subjects[term].failing(pattern), all_of(parts))

    def _within(self, function: str, term: Term, texts: list[str]) -> Condition:
        """A helper feature is the text's rank among the bounds, or beside one that has no rank."""
        subject, ranks = self._subjects[term], self._chain(term)
        helper = f"{subject.name} rank"
        if not all(text in ranks for text in texts):
            if texts[0] != texts[-1]:
                return all_of(self._within(x, term, [end]) for x, end in zip((">=", "<="), texts))
            helper, ranks = f"{helper} beside {texts[0]!r}", {texts[0]: 0.0}
        passing, ordered, inside = _ranks_within(function, ranks, texts), [*ranks], set[str]()
        for start, stop in passing.spans():
            first, last = (
                bisect_left(ordered, x, key=ranks.__getitem__)
                for x in (start, math.inf if stop is None else stop)
            )
            inside |= subject.constants.intersection(ordered[first:last])
        ranked = set() if subject.is_long else subject.constants & ranks.keys()
        others = passing - points(ranks[text] for text in ranked)
        # A text that is none of the constants cannot rank as one: that counts as just above it.
        others |= points(ranks[text] for text in ranked if passing.has(ranks[text] + 0.5))
        return _lookup(subject.name, ranked, inside, In(helper, others.with_missing(others.low)))

    def _chain(self, term: Term) -> dict[str, float]:
        """The ranks of as many of the bounds, and then of the constants, as have a sure order.

        Dates rank as their seconds.
        """
        if term not in self._chains:
            subject, is_text = self._subjects[term], self._is_plain or quoted.gives_text(term)
            ascend = partial(quoted.surely_ascending, dialect=self._dialect, is_text=is_text)
            texts = sorted(subject.bounds | subject.constants)
            if not ascend(texts):
                texts = []
                for text in (*sorted(subject.bounds), *sorted(subject.constants - subject.bounds)):
                    if len(texts) < 200 and ascend(both := sorted([*texts, text])):
                        texts = both
            self._chains[term] = seconds_of(texts) or {x: float(n) for n, x in enumerate(texts)}
        return self._chains[term]


def _ranks_within(function: str, ranks: dict[str, float], texts: list[str]) -> NumberSet:
    orders: list[Order] = [">=", "<="] if function == "between" else [_ORDERS[function]]
    sets = [compare(order, ranks[text]) for order, text in zip(orders, texts)]
    return sets[0] & sets[-1]


def _constant_last(call: Call) -> Call:
    if call.function in _FLIPPED and isinstance(call.arguments[0], str):
        return Call(_FLIPPED[call.function], call.arguments[::-1])
    return call


def _fold_of(term: Term) -> Callable[[str], str] | None:
    return _FOLDS.get(term.function) if isinstance(term, Call) else None


def _lowered(term: Term) -> Call:
    return Call("lower", term.arguments if _fold_of(term) and isinstance(term, Call) else (term,))


def _as_sql(term: Term) -> str:
    def printable(term: Term) -> Term:
        if isinstance(term, Call):
            return Call(term.function, tuple(map(printable, term.arguments)))
        return ColumnRef(term.text) if isinstance(term, Sql) else term

    patterns = SQL_PATTERNS | dict.fromkeys(("text", "end", *_VIEWS), "{}")
    return call_text(printable(term), lambda name, _: name, literal, patterns)


def _term_of(feature: Feature) -> Term:
    if sql := feature.opaque:
        return _in_standard_form(sql.written or sql.call) if sql.call else sql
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
