"""The plan: each column that is asked of a model, as one expression.

`predict` works a plan out in memory, and the targets print it. An output is one entry in `OUTPUTS`.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from rulegen.errors import RulegenError, command, unknown
from rulegen.ir.expr import Const, Term, Type
from rulegen.ir.model import Model
from rulegen.ir.outputs import Output, check_output, positive_class
from rulegen.ir.schema import Feature
from rulegen.ir.tree import Answer
from rulegen.lower.contributions import contributions, expected_scores
from rulegen.lower.explanations import explanation, reason_codes
from rulegen.lower.formulas import Formulas
from rulegen.lower.terms import may_be_none, models_in, type_of
from rulegen.passes.manager import optimized
from rulegen.rules.flattening import rule_ids, rule_model
from rulegen.rules.projection import parts_of, result_keys


class Column(NamedTuple):
    """`name` is what a table calls it. Where one output has several, a dict has them by `key`."""

    name: str
    term: Term
    key: Answer | None = None
    output: str = ""

    @property
    def type(self) -> Type:
        return type_of(self.term)

    @property
    def may_be_none(self) -> bool:
        return may_be_none(self.term)


class Plan(NamedTuple):
    """`model` is the one that was given, or is optimised for the outputs."""

    model: Model
    outputs: tuple[str, ...]
    columns: list[Column]

    @property
    def terms(self) -> list[Term]:
        return [column.term for column in self.columns]

    @property
    def keys(self) -> list[Answer]:
        """The keys of the dict that a function gives. There are none if it gives one value."""
        if self.outputs[1:]:
            return [column.name for column in self.columns]
        return [column.key for column in self.columns if column.key is not None]

    @property
    def largest_label(self) -> int:
        """Of the whole numbers that it may give as labels, the one furthest from 0."""
        labels = [*self.model.classes, *self.model.answers()] if "label" in self.outputs else []
        return max((label for label in labels if type(label) is int), key=abs, default=0)

    @property
    def features(self) -> list[Feature]:
        """Those that the columns test."""
        used = {feature.name for model in models_in(self.terms) for feature in model.used_features}
        return [feature for feature in self.model.features if feature.name in used]


class OutputKind(NamedTuple):
    """`needs` is what the model must be able to give, and so what the optimiser must preserve.

    `columns` is given the formulas of the optimised model, and the model as it was.
    """

    needs: Output
    columns: Callable[[Formulas, Model], Iterator[Column]]


def _label(formulas: Formulas, given: Model) -> Iterator[Column]:
    as_answer = float if type_of(formulas.answer) == "float" else lambda answer: answer
    yield Column("prediction", formulas.overridden(formulas.answer, as_answer))


def _is_label(label: Answer, answer: Answer) -> float:
    return float(answer == label)


def _probabilities(formulas: Formulas, given: Model) -> Iterator[Column]:
    model = formulas.model
    shares = dict(zip(model.classes, formulas.response))
    if not model.is_additive:
        # A tree also gives the probability of a label that only an override has.
        tree = model.trees[0]
        for label in model.labels[len(shares) :]:
            shares[label] = formulas.lookup(
                "probability",
                "float",
                lambda leaf: None if tree.nodes[leaf].answer is None else 0.0,
                True,
            )
    for label, share in shares.items():
        term = formulas.overridden(share, partial(_is_label, label))
        yield Column(f"probability_{label}", term, label)


def _probability(formulas: Formulas, given: Model) -> Iterator[Column]:
    label = positive_class(given)
    share = formulas.response[formulas.model.classes.index(label)]
    yield Column("probability", formulas.overridden(share, partial(_is_label, label)))


def _rule(formulas: Formulas, given: Model) -> Iterator[Column]:
    # Ids are those that `show` lists for labels, whatever else is asked.
    if formulas.model is not (listed := rule_model(given)):
        formulas = Formulas(listed)
    yield Column("rule", formulas.lookup("rule", "text", rule_ids(listed).get))


def _score(formulas: Formulas, given: Model) -> Iterator[Column]:
    if not (keys := result_keys(given, "score")):
        yield Column("score", formulas.scores[0])
    for key, score in zip(keys, formulas.scores):
        yield Column(f"score_{key}", score, key)


def _points(formulas: Formulas, given: Model) -> Iterator[Column]:
    for name, tree, position in parts_of(given):
        score = formulas.scores[position]
        base = Const(score.amount(given.base_score[position]))
        yield Column(f"points_{name}", base if tree is None else score.addend(tree), name)


def _grade(formulas: Formulas, given: Model) -> Iterator[Column]:
    if not given.grades:
        add_them = command("refit MODEL", card="FILE", writes=True)
        raise RulegenError(
            f"This model has no grades. Put them in a card file, and run: {add_them}"
        )
    yield Column("grade", formulas.grade)


def _reasons(formulas: Formulas, given: Model) -> Iterator[Column]:
    return (Column(name, term, name) for name, term in reason_codes(formulas))


def _contributions(formulas: Formulas, given: Model) -> Iterator[Column]:
    ends = [f"_{key}" for key in result_keys(given, "score")] or [""]
    base = "base"
    while base in given.schema:
        base += "_"
    for end, by_feature, mean in zip(ends, contributions(given), expected_scores(given)):
        for name, term in [*by_feature.items(), (base, Const(mean))]:
            yield Column(f"contribution_{name}{end}", term, f"contribution_{name}{end}")


OUTPUTS: dict[str, OutputKind] = {
    "label": OutputKind("label", _label),
    "probability": OutputKind("probabilities", _probability),
    "probabilities": OutputKind("probabilities", _probabilities),
    "rule": OutputKind("rule", _rule),
    "score": OutputKind("score", _score),
    "points": OutputKind("points", _points),
    "grade": OutputKind("score", _grade),
    "reasons": OutputKind("points", _reasons),
    "contributions": OutputKind("points", _contributions),
}


def output_names(output: str | Sequence[str]) -> tuple[str, ...]:
    """Outputs as a user names them: in a list, or with commas between them."""
    listed = output.split(",") if isinstance(output, str) else output
    if not isinstance(listed, Iterable):
        raise unknown("output", listed, OUTPUTS)
    names = tuple(dict.fromkeys(str(name).strip() for name in listed))
    for name in names or ("",):
        if name not in OUTPUTS:
            raise unknown("output", name, OUTPUTS)
    return names


def plan(
    model: Model, output: str | Sequence[str], optimize: bool = True, explain: bool = False
) -> Plan:
    """With `explain`, the columns of `--explain` come last. Their output is "explanation"."""
    outputs = output_names(output)
    for name in outputs:
        check_output(model, OUTPUTS[name].needs, name)
    formulas = Formulas(_prepared(model, kept_output(outputs), optimize, explain))
    columns = [
        column._replace(output=name)
        for name in outputs
        for column in OUTPUTS[name].columns(formulas, model)
    ]
    taken = {column.name for column in columns}
    for name, term in explanation(formulas, "reasons" in outputs) if explain else ():
        columns += [Column(name, term, name, "explanation")] * (name not in taken)
    return Plan(formulas.model, outputs, columns)


def kept_output(output: str | Sequence[str]) -> Output:
    """What the optimiser must preserve for all these outputs."""
    needs = {OUTPUTS[name].needs for name in output_names(output)}
    strictest_first: tuple[Output, ...] = ("points", "probabilities", "score", "rule", "label")
    return next(need for need in strictest_first if need in needs)


def _prepared(model: Model, kept: Output, optimize: bool, explain: bool) -> Model:
    """The one model that all the columns can be read from."""
    if kept == "points" or (explain and model.is_additive):
        return model  # These name the trees as they were given.
    if explain or kept == "rule":
        return rule_model(model, kept)
    return optimized(model, kept) if optimize else model
