"""Find the additive model that gives what some code returns.

A header, or else the shape of the code, proposes a link and a decision. A proposal stands only if
the formulas that it plans match the code's. The match yields the sums, the scale and the cut-off.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, pairwise, starmap
from typing import Any

import msgspec
from msgspec.structs import astuple, replace

from rulegen.errors import RulegenError
from rulegen.frontends.addends import (
    Addend,
    Lowering,
    Total,
    add_alike,
    lowered_sums,
    numbers_in,
    total_of,
)
from rulegen.frontends.assembly import Draft
from rulegen.frontends.computed import (
    NOTHING,
    Branches,
    Returned,
    apply,
    as_number,
    in_preorder,
    results_in,
)
from rulegen.frontends.cutoffs import (
    Cutoff,
    Mismatch,
    check_votes,
    deciding_at,
    decimal_places,
    on_the_usual_scale,
    ties_within,
    with_other_votes,
)
from rulegen.frontends.source import GeneratedComments, LineError
from rulegen.ir.expr import LARGEST_EXPONENT, Call, Const, Term, Var, call, folder, pairs
from rulegen.ir.links import LINKS, folds_of, link_of
from rulegen.ir.model import (
    LIKELIEST_CLASS,
    Calibrator,
    Characteristic,
    Decision,
    Grade,
    Model,
    Scale,
)
from rulegen.ir.origin import Origin
from rulegen.ir.outputs import positive_class
from rulegen.ir.overrides import lifted
from rulegen.ir.schema import Record
from rulegen.ir.tree import Answer, Node, Tree, constant_tree
from rulegen.ir.validate import validate
from rulegen.ir.values import MAX_EXACT, after
from rulegen.lower.formulas import Formulas
from rulegen.lower.plan import OUTPUTS, Column, output_names
from rulegen.lower.rewrites import in_plain_arithmetic
from rulegen.lower.terms import Sum, results_of
from rulegen.rules.reasons import MOST_REASONS

USE_THE_MODEL = "Load the model (.json) that it was made from."
_SUBJECT = Var("x")


class _Curve(Calibrator, frozen=True):
    """A calibrator as a header records it. Its knots are in the code."""

    isotonic: bool = False


class _Scoring(Record, frozen=True):
    link: str
    classes: tuple[Answer, ...] = ()
    score_offset: float = 0.0
    score_scale: float = 1.0
    decision: Decision = LIKELIEST_CLASS
    calibrators: tuple[_Curve, ...] = ()
    scale: Scale | None = None
    grades: tuple[Grade, ...] = ()
    characteristics: tuple[Characteristic, ...] = ()
    exposure: str | None = None


def outputs_named(comments: GeneratedComments) -> tuple[str, ...]:
    return (
        output_names((comments.options or {}).get("output") or "label") if comments.options else ()
    )


def unread_columns(comments: GeneratedComments) -> set[str]:
    """Reasons follow from the points and the header's codes, unless someone has edited the code."""
    outputs = outputs_named(comments)
    if "reasons" not in outputs:
        return set()
    if not (comments.is_as_written and outputs[1:]):
        raise RulegenError(
            "Code that gives reasons is not read back once it is edited, or if it gives nothing "
            f"else. {USE_THE_MODEL}"
        )
    return {f"reason_{place + 1}" for place in range(MOST_REASONS)}


def additive_model(
    returned: Sequence[Returned],
    lower: Lowering,
    comments: GeneratedComments,
    origin: Origin,
    in_decimals: bool = False,
) -> Model:
    """`in_decimals` says that the code adds exactly, as SQL does with 0.1."""
    failed, origin = returned[0], replace(origin, outputs=outputs_named(comments))
    for match in _proposals(returned, comments.options or {}):
        try:
            for failed in returned:
                match.read(failed, len(returned))
            model = match.model(lower, origin, in_decimals)
        except Mismatch:
            continue
        validate(model)
        return model
    remedy = USE_THE_MODEL if comments.options else "Simplify it, or give the sum alone."
    raise LineError(
        failed.line,
        "What this makes of the points is not read. It may be one sum, the same in every copy, "
        f"with one cut-off, a scale and a link such as the logistic function. {remedy}",
    )


def _proposals(returned: Sequence[Returned], header: dict[str, Any]) -> Iterator["_Match"]:
    if "scoring" in header:
        try:
            scoring = msgspec.convert(header["scoring"], _Scoring)
            if not (blank := _blank(scoring, 0.5)).base_score:
                raise RulegenError("it lacks a part of the model")
            validate(blank)
        except (msgspec.ValidationError, RulegenError) as error:
            raise RulegenError(f"Its header is of no use: {error}. {USE_THE_MODEL}") from None
        outputs = tuple(x for x in output_names(header.get("output", "label")) if x != "reasons")
        selected = str(header.get("label")) if header.get("form") == "where" else None
        # Softmax is written in another way where its margins may be large.
        for size in (0.5, LARGEST_EXPONENT + 0.5):
            yield _Match(scoring, size, outputs, selected)
        if outputs != ("label",) or selected is not None:
            return
    choices = (_labels(part) for each in returned for part in results_in(each.term))
    labels = next(filter(None, choices), ())
    for name, link in LINKS.items():
        for classes in (labels, labels[::-1]) if labels else ((), (0, 1)):
            scoring = _Scoring(name, classes)
            if link.width(_blank(scoring, 0.5)) and link.of_logits == bool(classes):
                yield _Match(scoring, 0.5, (), None)


def _labels(term: Term) -> tuple[Answer, ...]:
    """The answers that a formula chooses among, if they are of one type."""
    results = results_of(term) if isinstance(term, Call) else ()
    labels = [x.value for x in results if isinstance(x, Const) and x.value is not None]
    if len({*labels}) < len(results) or len({*map(type, labels)}) != 1:
        return ()
    return tuple(sorted(labels) if len(labels) == 2 else labels)


def _blank(scoring: _Scoring, size: float) -> Model:
    """A model whose sums are fractions of this size, and are their own margins."""
    task: Any = "classification" if scoring.classes else "regression"
    # An isotonic curve has one knot for now, which says which curve it is.
    curves = tuple(
        Calibrator(*astuple(replace(each, knots=((float(at), 0.0),) * each.isotonic))[:-1])
        for at, each in enumerate(scoring.calibrators)
    )
    model = Model(
        (),
        (),
        task,
        scoring.classes,
        link=scoring.link,
        decision=scoring.decision,
        calibrators=curves,
    )
    width = int(link_of(model).width(model))
    return model.replace(base_score=(size,) * width, trees=(constant_tree((0.0,) * width),))


class _Match:
    """One proposal, and what the code has shown so far. With no `outputs`, any may be given.

    `selected` is the label, as text, for which a filter gives 1.
    """

    def __init__(
        self, scoring: _Scoring, size: float, outputs: Sequence[str], selected: str | None
    ) -> None:
        self.scoring, self.outputs, self.selected = scoring, outputs, selected
        self.blank = _blank(scoring, size)
        self.formulas = Formulas(self.blank)
        # Each score's sum by its position, and the "scale", "cutoff" or "decision".
        self.found: dict[int | str, Any] = {}
        self.points: list[tuple[str, Addend]] = []
        self.given: dict[str, None] = {}
        # The columns that overrides change, and what each gives for an override's answer.
        self.overridden: list[tuple[Returned, Callable[[Answer], object]]] = []

    def read(self, returned: Returned, count: int) -> None:
        name = str(returned.name)
        if "grade" in self.outputs and (name == "grade" or count == 1):
            return self._grades(returned.term)
        if self.outputs == ("points",) or ("points" in self.outputs and name.startswith("points_")):
            match total_of(returned.term):
                case (Addend() as addend,):
                    return self.points.append((name, addend))
            raise Mismatch
        # Whatever is no constant is the model's own result. A model of no trees has no other.
        results = results_in(returned.term)
        term, *copies = [x for x in results if not isinstance(x, Const)] or results[-1:]
        is_constant = isinstance(term, Const) and not self.outputs
        if is_constant or any(copy is not term and copy != term for copy in copies):
            raise Mismatch
        for column in self._columns(name, count):
            if self._either(self._column, (column, term)):
                self.given[column.output] = None
                if column.output != "score":
                    self.overridden.append((returned, self._forced_by(column)))
                elif results[1:]:
                    raise Mismatch
                return None
        raise Mismatch

    def _grades(self, term: Term) -> None:
        """The lowest score of each grade, from the best down."""
        is_case = isinstance(term, Call) and term.function == "case"
        *arms, rest = term.arguments if isinstance(term, Call) and is_case else (term,)
        bounded = []
        for test, result in pairs(arms):
            match test, result:
                case Call(">" | ">=" as order, (total, float(bound))), Const(str(name)):
                    self._bind(0, total_of(total))
                    bounded.append((name, after(bound) if order == ">" else bound))
                case _:
                    raise Mismatch
        if not (isinstance(rest, Const) and isinstance(rest.value, str | None)):
            raise Mismatch
        last = [] if rest.value is None else [Grade(rest.value, None)]
        self._bind("grades", (*starmap(Grade, bounded), *last))

    def _columns(self, name: str, count: int) -> list[Column]:
        """The planned columns that one of the code's may be."""
        blank = self.blank
        outputs = self.outputs or ["label", "score", *["probability"] * (len(blank.classes) == 2)]
        columns = [
            column._replace(output=output)
            for output in outputs
            if output not in ("points", "grade")
            for column in OUTPUTS[output].columns(self.formulas, blank)
        ]
        if not self.outputs or count == len(columns) == 1:
            return columns
        named = [x for x in columns if name in (x.name, str(x.key))]
        if not named and self.outputs == ("probabilities",):
            raise Mismatch
        return named

    def _forced_by(self, column: Column) -> Callable[[Answer], object]:
        if column.output == "label":
            return self._result
        label = positive_class(self.blank) if column.key is None else column.key
        return lambda answer: answer == label

    def _result(self, label: Answer) -> Answer:
        return label if self.selected is None else int(str(label) == self.selected)

    def _either(self, step: Callable[..., None], *choices: tuple[Any, ...]) -> bool:
        """Take a step with the first arguments that match. Those that fail leave no trace."""
        before = self.found
        for arguments in choices:
            self.found = dict(before)
            try:
                step(*arguments)
            except Mismatch:
                continue
            return True
        self.found = before
        return False

    def _bind(self, key: int | str, value: object) -> None:
        if value is None or self.found.setdefault(key, value) != value:
            raise Mismatch

    def _column(self, column: Column, term: Term) -> None:
        blank, pattern = self.blank, column.term
        if column.output == "score" and isinstance(pattern, Sum):
            return self._bind(pattern.score, total_of(term))
        if column.output == "label" and blank.classes:
            if link_of(blank).of_logits and not blank.base_score[1:]:
                return self._cutoff(term)
            pattern = self.formulas.relabelled(self._result)
            if self._is_forest and not self._either(self._unify, (_spelt(pattern), term)):
                return self._votes(pattern, term)
        patterns = [pattern]
        if blank.link == "softmax" and column.key is not None:
            patterns.append(_older_softmax(self.formulas.scores, blank.classes.index(column.key)))
        if not self._either(self._unify, *((_spelt(each), term) for each in patterns)):
            raise Mismatch

    def _votes(self, exact: Term, term: Term) -> None:
        """A forest of two classes decides by its second sum: always, or when clear of a tie."""
        match term:
            case Call(
                "case",
                (
                    Call(">", (float(low), one)),
                    Const(first),
                    Call(">", (same, float(high))),
                    Const(second),
                    _,
                    _,
                    _,
                ),
            ):
                if [first, second] != [*map(self._result, self.blank.classes)]:
                    raise Mismatch
                for total in (one, same):
                    self._bind(1, total_of(total))
                self._bind("clear", (low, high))
                return self._unify(_spelt(exact), Call("case", term.arguments[4:]))
        return self._cutoff(term, 1, "votes")

    def _unify(self, pattern: Term, term: Term) -> None:
        match pattern, term:
            case Sum(), _:
                return self._margin(pattern.score, term)
            case Call("negate", (operand,)), _:
                return self._unify(operand, apply("negate", term))
            case Call("interpolate", (x, float(position), _)), Call("case", arguments):
                return self._curve(int(position), x, arguments)
            case Call(function, wanted), Call(same, given) if function == same:
                orders = (given, given[::-1]) if function == "+" else (given,)
                if self._either(self._unify_all, *((wanted, order) for order in orders)):
                    return None
            case Const() | float(), Const() | float() if as_number(pattern) == as_number(term):
                return None
        raise Mismatch

    def _unify_all(self, patterns: Sequence[Term], terms: Sequence[Term]) -> None:
        if len(patterns) != len(terms):
            raise Mismatch
        for pattern, term in zip(patterns, terms):
            self._unify(pattern, term)

    def _curve(self, position: int, pattern: Term, arguments: Sequence[Term]) -> None:
        """Straight lines between knots: each test has a knot's x, and the next result its y."""
        knots, subjects = [], []
        for test, line in zip(arguments[:-1:2], (*arguments[3::2], arguments[-1])):
            if not (isinstance(test, Call) and isinstance(x := test.arguments[0], float)):
                raise Mismatch
            is_shifted = isinstance(line, Call) and line.function == "+"
            y = as_number(line.arguments[1] if isinstance(line, Call) and is_shifted else line)
            knots.append((x, y if isinstance(y, float) else 0.0))
            subjects.append(test.arguments[1])
        if any(low >= high for (low, _), (high, _) in pairwise(knots)):
            raise Mismatch
        (lines,) = in_plain_arithmetic([call("interpolate", _SUBJECT, *chain.from_iterable(knots))])
        if _spelt(lines, subjects[0]) != Call("case", tuple(map(as_number, arguments))):
            raise Mismatch
        self._bind(f"knots {position}", tuple(knots))
        self._unify(pattern, subjects[0])

    def _margin(self, score: int, term: Term) -> None:
        """`(sum - offset) * scale`, with any changes of sign."""
        offset, scale = 0.0, 1.0
        while isinstance(term, Call):
            match term:
                case Call("negate", (term,)):
                    scale = -scale
                case Call("*", (term, float(factor))) if factor and abs(scale) == 1:
                    scale *= factor
                # The reciprocal may round, which only `exp` is allowed to hide.
                case Call("divide", (term, float(divisor))) if abs(scale) == 1 and (
                    abs(math.frexp(divisor)[0]) == 0.5 or (divisor and self._takes_exp)
                ):
                    scale /= divisor
                case Call("*" | "divide"):
                    raise Mismatch
                case _:
                    break
        is_shifted = self.scoring.score_offset if self.outputs else abs(scale) != 1
        match term:
            case Call("+", (total, float(shift))) if is_shifted:
                term, offset = total, -shift
        self._bind(score, total_of(term))
        self._bind("scale", (offset, scale))

    @property
    def _is_forest(self) -> bool:
        """Whether it is one of two classes."""
        return (self.blank.link, len(self.blank.classes)) == ("identity", 2)

    @property
    def _takes_exp(self) -> bool:
        return self.blank.link != "identity" and not self.blank.base_score[1:]

    def _cutoff(self, term: Term, score: int = 0, key: str = "cutoff") -> None:
        """One comparison of the sum, or of the probability, with a constant."""
        match term:
            case Call("case", (Call(">" | ">=" as order, (left, right)), Const(yes), Const(no))):
                is_strict = order == ">"
            case _:
                raise Mismatch
        if isinstance(left, float) and not isinstance(right, float):
            left, right, yes, no, is_strict = right, left, no, yes, not is_strict
        labels: dict[object, Answer] = {self._result(x): x for x in self.blank.classes}
        if not (isinstance(right, float) and {yes, no} == {*labels} and len(labels) == 2):
            raise Mismatch
        if (total := total_of(left)) is not None:
            self._bind(score, total)
            least = after(right) if is_strict else right
            return self._bind(key, Cutoff(least, labels[yes], labels[no]))
        if score or labels[yes] != self.blank.classes[1] or not 0 < right < 1:
            raise Mismatch
        self._unify(_spelt(self.formulas.response[1]), left)
        threshold = right if is_strict else math.nextafter(right, 0)
        self._bind("decision", Decision(labels[yes], threshold))

    def model(self, lower: Lowering, origin: Origin, in_decimals: bool) -> Model:
        scoring, found = self.scoring, self.found
        totals = self._totals(lower)
        numbers = [number for total in totals for number in numbers_in(total)]
        is_whole = all(x % 1 == 0 for x in numbers) and sum(map(abs, numbers)) < MAX_EXACT
        drafts = [_policy(returned) for returned, _ in self.overridden]
        in_any_order = is_whole or in_decimals or self.outputs == ("points",)
        features, base_score, trees, policies = lowered_sums(
            totals, drafts, lower, in_any_order, folds_of(self.blank)
        )
        offset, scale = found.get("scale", (scoring.score_offset, scoring.score_scale))
        model = self.blank.replace(
            features=tuple(features),
            trees=tuple(trees),
            base_score=base_score,
            score_offset=offset,
            score_scale=scale,
            decision=found.get("decision", scoring.decision),
            overrides=self._overrides(policies),
            origin=replace(origin, outputs=origin.outputs or tuple(self.given)),
            calibrators=tuple(
                replace(each, knots=found.get(f"knots {at}", each.knots))
                for at, each in enumerate(self.blank.calibrators)
            ),
        )
        if "clear" in found and not ties_within(model, *found["clear"]):
            raise Mismatch
        if self._is_forest and len(given := found.keys() & {0, 1}) == 1:
            model = with_other_votes(model, int(*given))
        if "votes" in found:
            check_votes(model, found["votes"])
        if "cutoff" in found:
            places = 0 if is_whole else decimal_places(numbers) if in_decimals else None
            if "scale" not in found and not self.outputs:
                model = on_the_usual_scale(model, found["cutoff"], is_whole)
            model = deciding_at(model, found["cutoff"], places, "scale" in found)
        scoring = replace(scoring, grades=found.get("grades", scoring.grades))
        return lifted(_with_card_settings(model, scoring))

    def _totals(self, lower: Lowering) -> list[Total]:
        """Each score's sum. Points that are listed beside a sum must be its own."""
        scores = range(len(self.blank.base_score))
        owners = _scores_of_points([name for name, _ in self.points], self.blank)
        totals = []
        for score in scores:
            listed = tuple(x for (_, x), owner in zip(self.points, owners) if owner == score)
            totals.append(self.found.get(score, listed))
            if listed and score in self.found and not add_alike(totals[-1], listed, lower):
                raise Mismatch
        if self._is_forest and self.found.keys() & {0, 1}:
            totals = [total or (Addend(0.0),) for total in totals]
        if not all(totals):
            raise Mismatch
        return totals

    def _overrides(self, policies: Sequence[Tree]) -> Tree | None:
        """One tree from each column's copy. Their answers must all come from one label."""
        if not any(policy.n_leaves for policy in policies):
            return None
        line = self.overridden[0][0].line
        if len({tuple(node.conditions for node in policy.nodes) for policy in policies}) > 1:
            raise LineError(line, "Its columns have different overrides. Edit all alike.")
        nodes = []
        for copies in zip(*(policy.nodes for policy in policies)):
            given = [(result, node.answer) for (_, result), node in zip(self.overridden, copies)]
            if all(answer is None for _, answer in given):
                nodes.append(copies[0])
                continue
            named = [x for result, x in given if result == self._result and self.selected is None]
            labels = [
                label
                for label in named[:1] or self.blank.classes
                if label is not None and all(result(label) == answer for result, answer in given)
            ]
            if len(labels) != 1:
                message = f"This code does not name its overrides' answers. {USE_THE_MODEL}"
                raise LineError(copies[0].line or line, message)
            answer = labels[0] if self.blank.classes else as_number(Const(labels[0]))
            if not isinstance(answer, Answer):
                raise Mismatch
            nodes.append(replace(copies[0], answer=answer))
        return Tree(tuple(nodes))


def _with_card_settings(model: Model, scoring: _Scoring) -> Model:
    """The header's scale no longer holds if the code's formula was edited."""
    is_scaled = (model.score_offset, model.score_scale, model.decision.positive) == (
        scoring.score_offset,
        scoring.score_scale,
        scoring.decision.positive,
    )
    return model.replace(
        scale=scoring.scale if is_scaled else None,
        grades=scoring.grades,
        characteristics=scoring.characteristics,
        exposure=scoring.exposure,
    )


def _spelt(pattern: Term, subject: Term = _SUBJECT) -> Term:
    """A formula as the readers would spell it."""

    def leaf(term: Term) -> Term:
        return subject if term is _SUBJECT else term

    return folder(leaf, lambda term, parts: apply(term.function, *parts))(pattern)


def _older_softmax(margins: Sequence[Term], at: int) -> Term:
    """As version 0.2.0 wrote it."""
    others = (margin for place, margin in enumerate(margins) if place != at)
    powers = (apply("exp", apply("-", other, margins[at])) for other in others)
    return apply("divide", 1.0, apply("sum", 1.0, *powers))


def _policy(returned: Returned) -> Draft:
    """The tests of the row that come before the model's own result, which is a gap here."""
    if not isinstance(returned.term, Branches):
        return [((), Node())]
    has_formula = not all(isinstance(x, Const) for x in results_in(returned.term))
    parts, draft = [*in_preorder(returned.term)], []
    for at, (part, arm, line) in enumerate(parts, 1):
        if part == NOTHING:
            message = "A card answers every row, and this branch gives nothing. Give it an answer."
            raise LineError(arm.line or line, message)
        is_forced = has_formula or at < len(parts)
        answer = part.value if isinstance(part, Const) and is_forced else None
        node = Node(span=arm.span) if answer is None else replace(arm, answer=answer)
        draft.append((part.whens if isinstance(part, Branches) else (), node))
    return draft


def _scores_of_points(names: Sequence[str], blank: Model) -> list[int]:
    """Which score each column of `--output points` adds to.

    Among several scores, a name ends in its score's, or is an earlier name and a number.
    """
    keys = [column.key for column in OUTPUTS["score"].columns(Formulas(blank), blank)]
    if not keys[1:]:
        return [0] * len(names)
    endings, found = [f"_{key}" for key in keys], dict[str, int]()
    for name in names:
        earlier, _, number = name.rpartition("_")
        if number.isdigit() and earlier in found:
            found[name] = found[earlier]
        elif ending := max(filter(name.endswith, endings), key=len, default=None):
            found[name] = endings.index(ending)
        else:
            raise Mismatch
    return [found[name] for name in names]
