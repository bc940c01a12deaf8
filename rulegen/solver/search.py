"""Is there a row at the end of this path? A backtracking search, on a budget as it is NP-hard."""

from collections.abc import Iterator
from itertools import chain

from rulegen.ir.conditions import And, Condition, In, Or, all_of, alternatives, negate, tests_of
from rulegen.ir.model import Assumptions
from rulegen.ir.values import NumberSet, everything, only_missing
from rulegen.solver.path import NO_ASSUMPTIONS, Box, PathCondition, restrict, truth_in_box

DEFAULT_BUDGET = 200_000
# Each question adds to the budget, so that a hard one does not starve the easy ones after it.
STEPS_PER_QUESTION = 25
# For questions whose answer only makes an example look better.
_EXAMPLE_BUDGET = 200
# With more clauses than this to meet, meeting them one at a time is the last resort.
_MANY_CLAUSES = 32


class Solver(PathCondition):
    """A path that answers questions about its rows. None always means: out of budget."""

    def __init__(
        self, assumptions: Assumptions = NO_ASSUMPTIONS, budget: int = DEFAULT_BUDGET
    ) -> None:
        super().__init__(assumptions)
        self.budget = budget
        self.gave_up = False

    def has_rows(self) -> bool | None:
        self.update()
        if self.blocked or not self.live or self._met_at_edges():
            return not self.blocked
        length = len(self.steps)
        found = self._descend()
        self.rewind(length)
        return found

    def allows(self, condition: Condition, holds: bool = True) -> bool | None:
        """Whether the condition holds (or fails) on some row here."""
        if isinstance(condition, Or if holds else And):
            # The last part first, as the earlier ones are often just what the path has excluded.
            answer: bool | None = False
            for part in reversed(condition.parts):
                if found := self.allows(part, holds):
                    return True
                answer = None if found is None else answer
            return answer
        self.push(condition, holds)
        found = self.has_rows()
        self.rewind(len(self.steps) - 1)
        return found

    def plainly_splits(self, condition: Condition) -> bool:
        """True if every test is plainly a threshold that matters here. False proves nothing."""
        self.update()
        if self.live or self.blocked:
            return False
        features = set()
        for test in (condition,) if isinstance(condition, In) else tests_of(condition):
            single_cut = isinstance(test.values, NumberSet) and len(test.values.cuts) == 1
            if (
                not single_cut
                or test.feature in features
                or truth_in_box(test, self.box) is not None
            ):
                return False
            features.add(test.feature)
        return True

    def sample(self, tidy: bool = True) -> Box | None:
        """A box wholly inside the region, if one is found; if `tidy`, with few values missing."""
        length = len(self.steps)
        self.update()
        if tidy and self.live:
            self._prefer_present()
        box = None
        if self._descend():
            box = dict(self.box)
            for name, tests in self.index.features.items():
                if tests.missing & self.live and (name not in box or box[name].missing):
                    box[name] = only_missing(tests.ordered)
        self.rewind(length)
        return box

    def _prefer_present(self) -> None:
        features = self.index.features.items()
        present = [In(name, ~only_missing(tests.ordered)) for name, tests in features]
        budget, self.budget = self.budget, _EXAMPLE_BUDGET
        if self.allows(And(tuple(present))):
            self.push(And(tuple(present)))
        else:
            for test in present:
                if self.allows(test):
                    self.push(test)
        self.budget = budget

    def _descend(self) -> bool | None:
        """Extend the path until every clause is met by the box, or by a missing value in it."""
        self.budget += STEPS_PER_QUESTION
        choices: list[tuple[int, int, Iterator[Condition]]] = []
        self.update()
        while True:
            if not self.blocked:
                if not (unmet := self._unmet()):
                    return True
                choices.append((len(self.steps), *self._ways_to_meet(unmet)))
            guess = None
            while choices and (guess := next(choices[-1][2], None)) is None:
                choices.pop()
            if guess is None:
                return False
            if self.budget <= 0:
                self.gave_up = True
                return None
            self.budget -= 1
            length, met, _ = choices[-1]
            self.rewind(length)
            self.push(guess)
            self.update()
            self.live &= ~met

    def _unmet(self) -> int:
        # A NULL fails nearly every arm of a CASE, which settles most searches before they start.
        met, box = 0, self.box
        for name, tests in self.index.features.items():
            if name not in box or box[name].missing:
                met |= tests.missing
        return self.live & ~met

    def _met_at_edges(self) -> bool:
        """Try one row before searching: missing where it may be, else at the box's edge."""
        if unmet := self._unmet():
            for name, tests in self.index.features.items():
                if tests.holders & unmet and name in self.box and not self.box[name].missing:
                    unmet &= ~tests.passing_at_edge(self.box[name])
        return not unmet

    def _ways_to_meet(self, unmet: int) -> tuple[int, Iterator[Condition]]:
        """Some unmet clauses, and guesses that between them cover the rows that meet those."""
        clauses, count = self.tightest(unmet)
        if count == 0:
            return clauses, iter(())
        if count == 1:
            forced = (restrict(Or(parts), self.box) for parts in self.index.select(clauses))
            return clauses, _guesses(all_of(forced))
        position = clauses.bit_length() - 1
        guesses = _guesses(restrict(Or(self.index.clauses[position]), self.box))
        return 1 << position, chain(self._guess_for_many(unmet, 1 << position), guesses)

    def _guess_for_many(self, unmet: int, clause: int) -> list[Condition]:
        """A value that meets this clause and most of many others, such as a key that none names."""
        if (most := unmet.bit_count()) <= _MANY_CLAUSES:
            return []
        for name, tests in self.index.features.items():
            values = self.box.get(name, everything(tests.ordered))
            if tests.holders & clause and not values.with_missing(False).empty:
                met = tests.passing_at_edge(values) & unmet
                if met & clause and 2 * met.bit_count() > most:
                    return [In(name, tests.edge(values))]
        return []


def _guesses(condition: Condition) -> Iterator[Condition]:
    failed: list[Condition] = []
    for part in alternatives(condition):
        yield And((part, *failed))
        if isinstance(part, In):
            failed.append(negate(part))
