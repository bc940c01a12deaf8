"""The region at the end of a path through a tree, kept up to date as the path grows and shrinks."""

from collections.abc import Mapping

from rulegen.ir.conditions import ALWAYS, NEVER, And, Condition, In, Or, negate
from rulegen.ir.model import Assumptions
from rulegen.ir.values import NumberSet, ValueSet, size, tighten
from rulegen.solver.clauses import ClauseIndex

Box = Mapping[str, ValueSet]

# Past this size a set costs more to copy at every step than to leave to the clause index.
LARGE_SET = 64
NO_ASSUMPTIONS = Assumptions()


class PathCondition:
    """A stack of conditions that hold or fail, on top of the assumptions.

    A step costs nothing until `update` folds it into the fields below, which are current only then.

    box: a value set for some features.
    blocked: the box alone shows that no row comes here.
    live: the clauses of `index` (the ORs that a box cannot express) that the box does not satisfy.
    exclusions: those of them that stand for an earlier arm's failing.
    """

    def __init__(self, assumptions: Assumptions = NO_ASSUMPTIONS) -> None:
        self.decimals = dict(assumptions.decimals)
        self.steps: list[tuple[Condition, bool]] = []
        self.box: dict[str, ValueSet] = {}
        self.blocked = False
        self.index = ClauseIndex()
        self.live = 0
        self.exclusions = 0
        # How many alternatives each clause has left, in binary: one int for each digit.
        self._digits: tuple[int, ...] = ()
        self._ruled_out: dict[str, int] = {}
        self._trail: list[tuple[str, ValueSet | None, int]] = []
        self._saved: list[tuple[int, int, bool, int, int, tuple[int, ...]]] = []
        self.push(assumptions.condition)

    def push(self, condition: Condition, holds: bool = True) -> None:
        self.steps.append((condition, holds))

    def rewind(self, length: int) -> None:
        """Go back to when there were this many steps."""
        del self.steps[length:]
        saved = self._saved
        if len(saved) <= length:
            return
        changes, clauses, self.blocked, self.live, self.exclusions, self._digits = saved[length]
        del saved[length:]
        while len(self._trail) > changes:
            name, values, self._ruled_out[name] = self._trail.pop()
            if values is None:
                del self.box[name]
            else:
                self.box[name] = values
        while len(self.index.clauses) > clauses:
            self.index.pop()

    def update(self) -> None:
        saved = self._saved
        for condition, holds in self.steps[len(saved) :]:
            changes, clauses = len(self._trail), len(self.index.clauses)
            saved.append((changes, clauses, self.blocked, self.live, self.exclusions, self._digits))
            if self.blocked:
                continue
            if not isinstance(condition, In):
                self._require(condition if holds else negate(condition), exclusion=not holds)
            elif holds:
                self._narrow(condition.feature, condition.values)
            elif size(self.box.get(condition.feature)) < LARGE_SET:
                self._narrow(condition.feature, ~condition.values)
            else:
                self._add_clause((negate(condition),), exclusion=False)

    def _require(self, condition: Condition, exclusion: bool) -> None:
        if isinstance(condition, In):
            self._narrow(condition.feature, condition.values)
        elif isinstance(condition, And):
            for part in condition.parts:
                self._require(part, exclusion)
        elif not isinstance(left := restrict(condition, self.box), Or):
            self._require(left, exclusion)
        elif left.parts:
            self._add_clause(left.parts, exclusion)
        else:
            self.blocked = True

    def _narrow(self, name: str, values: ValueSet) -> None:
        known = self.box.get(name)
        if known is not None:
            values = known & values
        if name in self.decimals and isinstance(values, NumberSet):
            values = tighten(values, self.decimals[name])
        if values.empty:
            self.blocked = True
            return
        ruled_out = self._ruled_out.get(name, 0)
        self._trail.append((name, known, ruled_out))
        self.box[name] = values
        if self.live and (tests := self.index.features.get(name)) and tests.holders & self.live:
            always, never = tests.outcomes(values)
            self._ruled_out[name] = ruled_out | never
            self.live &= ~always
            if borrow := never & ~ruled_out & self.live:
                digits = []
                for digit in self._digits:
                    digits.append(digit ^ borrow)
                    borrow &= ~digit
                self._digits = tuple(digits)

    def _add_clause(self, parts: tuple[Condition, ...], exclusion: bool) -> None:
        bit, count = self.index.push(parts), len(parts)
        self.live |= bit
        self.exclusions |= bit * exclusion
        digits = self._digits + (0,) * (count.bit_length() - len(self._digits))
        self._digits = tuple([d | bit * (count >> place & 1) for place, d in enumerate(digits)])

    def tightest(self, clauses: int) -> tuple[int, int]:
        """Those of the clauses that have the fewest alternatives left, and how many that is."""
        count = 0
        for digit in reversed(self._digits):
            fewer = clauses & ~digit
            clauses, count = fewer or clauses, 2 * count + (not fewer)
        return clauses, count


def truth_in_box(condition: Condition, box: Box) -> bool | None:
    """True or False if the box plainly settles the condition."""
    if not isinstance(condition, In):
        decisive = isinstance(condition, Or)
        settled: bool | None = not decisive
        for part in condition.parts:
            outcome = truth_in_box(part, box)
            if outcome is decisive:
                return decisive
            if outcome is None:
                settled = None
        return settled
    values, known = condition.values, box.get(condition.feature)
    if known is None:
        return True if values.full else False if values.empty else None
    if isinstance(values, NumberSet) and isinstance(known, NumberSet):
        if len(values.cuts) == 1:
            # Nearly every test of a trained tree, so it is answered without building a set.
            cuts, cut = known.cuts, values.cuts[0]
            below = known.low or (bool(cuts) and cuts[0] < cut)
            above = known.low != len(cuts) % 2 or (bool(cuts) and cuts[-1] > cut)
            passes, fails = (below, above) if values.low else (above, below)
            if known.missing:
                passes, fails = passes or values.missing, fails or not values.missing
            return None if passes and fails else passes
        if min(len(values.cuts), len(known.cuts)) > LARGE_SET:
            return None
    passing = known & values
    return False if passing.empty else True if passing == known else None


def restrict(condition: Condition, box: Box) -> Condition:
    """The condition without the tests that the box settles; ALWAYS or NEVER if none is left."""
    if isinstance(condition, In):
        outcome = truth_in_box(condition, box)
        return condition if outcome is None else ALWAYS if outcome else NEVER
    kind = type(condition)
    kept: list[Condition] = []
    for part in condition.parts:
        left = restrict(part, box)
        if isinstance(left, kind):
            kept += left.parts
        elif isinstance(left, In) or left.parts:
            kept.append(left)
        else:
            return left
    return kept[0] if len(kept) == 1 else kind(tuple(kept))
