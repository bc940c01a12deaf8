"""An additive model in SQL: sums of CASEs, and the formulas around them."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial

from rulegen.errors import RulegenError, command, option
from rulegen.ir.cleaning import on_raw_values
from rulegen.ir.model import Model
from rulegen.ir.outputs import TREES_PER_GROUP, Output
from rulegen.ir.overrides import policy_of
from rulegen.ir.tree import Answer, scores_changed
from rulegen.options import EmitOptions
from rulegen.rules.projection import LeafValues, Part, member, parts_of, with_answers
from rulegen.syntax import sql_literals
from rulegen.syntax.wording import find_label
from rulegen.targets.sql_cases import Arm, case_arms, printer_for
from rulegen.targets.sums import LONG_SUM, Arithmetic, Sums, call
from rulegen.targets.templates import render

# Marks where lines start, so that text can be indented without touching a name that has a line
# break in it. No name or literal can hold this character.
_MARGIN = "\0"
# Up to two CASEs pick the label, and SQL Server counts COALESCE as another.
_LEVELS_AROUND_A_SUM = 3
# Each adds a level to the expression. SQLite and DuckDB allow 1,000, and Spark runs out of stack.
_MOST_GROUPS = 200
_MOST_REPEATED_BYTES = 2_000_000
_VOTES = "rulegen_votes"
# SQLite allows 127.
_MOST_ARGUMENTS = 100


class SumWriter:
    """Writes an additive model's columns. A sum is repeated wherever a formula needs it.

    A subquery names it only for isotonic calibration and large forests, where the engine allows.
    Each line of its text starts with a mark, which `indented` replaces with a margin.
    """

    def __init__(self, model: Model, options: EmitOptions) -> None:
        self.printer, self.options = printer_for(model, options), options
        self.model, self.dialect = on_raw_values(model), self.printer.dialect
        greatest, least = (
            partial(nested_call, f) for f in (self.dialect.greatest, self.dialect.least)
        )
        self.sums = Sums(
            self.model,
            Arithmetic(self._float, "EXP", "LN", greatest, least),
            self._repeated,
            _cases,
        )
        opaque = any(feature.opaque for feature in model.used_features)
        self._long_sum = (
            self.dialect.long_sum if model.n_leaves >= LONG_SUM and not opaque else "{}"
        )
        self._named: dict[str, str] = {}
        if len(self.sums.groups) > _MOST_GROUPS:
            raise RulegenError(
                f"This model has {len(model.trees):,} trees, and SQL engines can parse a sum of "
                f"{_MOST_GROUPS * TREES_PER_GROUP:,}. {fewer_trees()}"
            )

    def columns(self, output: Output) -> list[str]:
        """The text of each column."""
        model = self.model
        if output == "points":
            return [self._points(part) for part in parts_of(model)]
        if output == "score":
            return self._quick_totals
        if output == "probabilities":
            texts = [*map(self._with_names, self.sums.probabilities(self.totals))]
        elif not model.classes:
            if self.options["form"] == "where":
                raise RulegenError(
                    f"{option('form', 'where')} selects rows by label, and this model has none."
                )
            texts = [self.sums.value(self._quick_totals[0])]
        elif self.options["form"] == "where":
            wanted = find_label(model, self.options["label"])
            selects = partial(_is_label, int, wanted)
            return [self.overridden(self.label(selects), selects)]
        else:
            texts = [self.label(lambda label: label)]
        if output == "label":
            return [self.overridden(texts[0], lambda answer: answer)]
        return [
            self.overridden(text, partial(_is_label, float, label))
            for text, label in zip(texts, model.classes)
        ]

    def label(self, result: Callable[[Answer], Answer]) -> str:
        """The `result` of the label that the sums give."""
        totals, clear, source = self._quick_totals, [], ""
        if self.sums.checkpoints and self.dialect.names_in_subquery and _MARGIN in totals[1]:
            # The first sum is then worked out only for the few rows that are near a tie.
            totals, source = [totals[0], _VOTES], self._votes()
            clear = self.sums.settled(self.sums.checkpoints[-1], _VOTES)
        tests, merits = self.sums.choice(totals)
        dialect, greatest = self.dialect, self.sums.arithmetic.greatest

        def spelt(label: Answer) -> str:
            return sql_literals.answer(result(label), dialect)

        def case(operand: str, arms: list[tuple[str, Answer]], rest: str) -> str:
            return _cases([(test, spelt(label)) for test, label in arms], rest, operand)

        rest = spelt(merits[-1][1])
        if len(merits) > 1 and dialect.label_of_greatest:
            entries = [
                dialect.labelled.format(merit, -place, spelt(label))
                for place, (merit, label) in enumerate(merits)
            ]
            rest = dialect.label_of_greatest.format(greatest(entries))
        elif len(merits) > 1:
            rest = case(greatest([merit for merit, _ in merits]), merits[:-1], rest)
        text = case("", clear + tests, rest) if tests else rest
        return f"(SELECT {text}{source})" if source else self._with_names(text)

    def _votes(self) -> str:
        """A FROM clause that adds up a forest's second sum, and stops once the label is settled."""
        source, done = "", None
        for checkpoint in self.sums.checkpoints:
            trees = range(done.trees if done else 0, checkpoint.trees)
            total = self._long_sum.format(self._sum(1, trees, _VOTES if done else self._base(1)))
            if done:
                unsettled = f"{_VOTES} BETWEEN {self._float(done.low)} AND {self._float(done.high)}"
                total = _cases([(unsettled, total)], _VOTES)
            source, done = self._from(f"{total} AS {_VOTES}{source}"), checkpoint
        return source

    def _from(self, selected: str) -> str:
        return f" FROM (SELECT {selected}{self.dialect.fence}) AS rulegen_named"

    def _with_names(self, text: str) -> str:
        named = ", ".join(f"{formula} AS {name}" for formula, name in self._named.items())
        return f"(SELECT {text}{self._from(named)})" if named else text

    @cached_property
    def _quick_totals(self) -> list[str]:
        """The sums in the form that is quickest to plan. The engine works out each mention anew."""
        return [self._long_sum.format(x) if x[0] == "(" else x for x in self.totals]

    def overridden(self, text: str, result: Callable[[Answer], Answer]) -> str:
        """The `result` of the override's answer where there is one, and otherwise the text."""
        if (overrides := policy_of(self.model)) is None or not overrides.n_leaves:
            return text
        nodes = overrides.tree.nodes

        def value(leaf: int) -> Answer | None:
            answer = nodes[leaf].answer
            if answer is None:
                return None
            return result(answer if self.model.classes else float(answer))

        first = self._case(with_answers(overrides, value))
        return _block("COALESCE(", [f"{first},", text], ")")

    def tree(self, number: int, values: LeafValues) -> str:
        """One of `model.all_trees` as a CASE with these answers."""
        return self._case(member(self.model, number, values))

    def _case(self, tree: Model) -> str:
        arms = case_arms(tree, self.printer, tree, _LEVELS_AROUND_A_SUM)
        return self._render([[arms]], bracketed=False)

    def _points(self, part: Part) -> str:
        if part.tree is None:
            return self._base(part.score)
        return self._case(self.sums.term(part.tree, part.score))

    def _base(self, score: int) -> str:
        return sql_literals.answer(self.sums.amount(self.model.base_score[score]), self.dialect)

    def _repeated(self, formula: str, mentions: int) -> str:
        if mentions > 1 and self.dialect.names_in_subquery and _MARGIN in formula:
            return self._named.setdefault(formula, f"rulegen_score_{len(self._named)}")
        if mentions > 1 and len(formula) * mentions > _MOST_REPEATED_BYTES:
            raise RulegenError(
                f"This model's calibration would repeat its trees {mentions:,} times, in over "
                f"{_MOST_REPEATED_BYTES:,} bytes of SQL. Calibrate with method='sigmoid', or run: "
                + command("predict", database="URL", view="NAME")
            )
        return f"({formula})"

    def _float(self, number: float) -> str:
        return sql_literals.answer(float(number), self.dialect)

    @cached_property
    def totals(self) -> list[str]:
        """The text of each sum. A caller that has named the sums may put their names here."""
        trees = range(len(self.model.trees))
        return [self._sum(score, trees, self._base(score)) for score in range(len(self._terms))]

    def _sum(self, score: int, trees: range, start: str) -> str:
        terms = self._terms[score]
        groups = [
            [terms[n] for n in group if n in trees and n in terms] for group in self.sums.groups
        ]
        groups[0].insert(0, [Arm(0, [], start, "")])
        return self._render([*filter(None, groups)], bracketed=True)

    @cached_property
    def _terms(self) -> list[dict[int, list[Arm]]]:
        """For each score, the CASE of each tree that changes it."""
        terms: list[dict[int, list[Arm]]] = [{} for _ in self.model.base_score]
        # The first CASE of each sum checks the types of all the columns.
        checked: list[Model | None] = [self.model] * len(terms)
        for number, tree in enumerate(self.model.trees):
            for score in scores_changed(tree):
                term = self.sums.term(number, score)
                arms = case_arms(term, self.printer, checked[score], _LEVELS_AROUND_A_SUM)
                terms[score][number] = arms
                if len(arms) > 1:
                    checked[score] = None
        return terms

    def _render(self, groups: list[list[list[Arm]]], bracketed: bool) -> str:
        folder = self.options["templates"]
        text = render("sql/sum.sql.j2", folder, groups=groups, bracketed=bracketed, margin=_MARGIN)
        return text.strip()


def _is_label(number: Callable[[bool], float], label: Answer, answer: Answer) -> float:
    return number(answer == label)


def indented(text: str, margin: str = "") -> str:
    return text.replace(_MARGIN, margin)


def _cases(arms: Sequence[tuple[str, str]], rest: str, operand: str = "") -> str:
    lines = [f"WHEN {test} THEN {result}" for test, result in arms]
    return _block(f"CASE {operand}".rstrip(" "), [*lines, f"ELSE {rest}"], "END")


def _block(opening: str, parts: list[str], closing: str) -> str:
    inner = (f"\n{_MARGIN}{part}".replace(_MARGIN, f"{_MARGIN}  ") for part in parts)
    return f"{opening}{''.join(inner)}\n{_MARGIN}{closing}"


def nested_call(function: str, arguments: Sequence[str]) -> str:
    """The greatest or the least of any number of arguments."""
    if len(arguments) > _MOST_ARGUMENTS:
        starts = range(0, len(arguments), _MOST_ARGUMENTS)
        arguments = [nested_call(function, arguments[at : at + _MOST_ARGUMENTS]) for at in starts]
        return nested_call(function, arguments)
    return arguments[0] if len(arguments) == 1 else call(function)(arguments)


def fewer_trees() -> str:
    imitate = command("train DATA", teacher="MODEL")
    return f"Fit fewer or smaller trees, or imitate the model with: {imitate}"
