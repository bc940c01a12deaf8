"""An additive model for a reader: a small one as a scorecard, and a large one in summary."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from rulegen.errors import flag, plural
from rulegen.ir.conditions import count_tests
from rulegen.ir.expr import Call, Term, Var
from rulegen.ir.links import margin_of, response_of
from rulegen.ir.model import Model
from rulegen.ir.outputs import apply_link, score_cutoff
from rulegen.ir.tree import Tree
from rulegen.present.blocks import Block, TextTable, left_out
from rulegen.rules.effects import effect_shares
from rulegen.rules.projection import has_whole_scores, tested_names
from rulegen.syntax.calls import spell
from rulegen.syntax.indenting import laid_out
from rulegen.syntax.plain import plain_name, plain_value
from rulegen.syntax.wording import describe_figure, describe_percent

# With more leaves, nobody would read an additive model line by line.
MOST_CARD_LINES = 200
MOST_COLUMNS = 20
# A step in the history of a card whose code had a cut-off and no probability.
ASSUMED_SCALE = "its probabilities assume even odds at the cut-off, and the usual scale"


def is_card(model: Model) -> bool:
    lines = (not node.neutral for tree in model.trees for node in tree.leaf_nodes)
    return model.is_additive and next(islice(filter(None, lines), MOST_CARD_LINES, None), 0) == 0


def is_summarised(model: Model, brief: bool) -> bool:
    return brief and model.is_additive and not is_card(model)


def table_of(model: Model, number: int) -> Model:
    """One tree as a model of its own, in which each leaf keeps its counts and answers its place."""
    nodes = enumerate(model.trees[number].nodes)
    answering = (node if node.conditions else replace(node, answer=at) for at, node in nodes)
    return Model(model.features, (Tree(tuple(answering)),), assumptions=model.assumptions)


def describe_tree_count(model: Model) -> str:
    """A scorecard's trees are called tables."""
    return plural(len(model.trees), "table" if is_card(model) else "tree")


def describe_additive(model: Model) -> str:
    subject = f" for {model.target}" if model.target else ""
    trees, tests = describe_tree_count(model), plural(model.n_tests, "test")
    if is_card(model):
        return f"A scorecard{subject}: {trees} and {tests}."
    depth = max(max(tree.depths) for tree in model.trees)
    leaves = plural(sum(len(tree.leaves) for tree in model.trees), "leaf", "leaves")
    return f"An ensemble{subject}: {trees} up to {depth} deep, with {leaves} and {tests}."


def points_headings(model: Model) -> list[str]:
    if not model.base_score[1:]:
        return ["Points"]
    if model.link == "calibrated":
        return [f"score {at + 1}" for at in range(len(model.base_score))]
    return [*map(plain_value, model.classes)]


def points_texts(scores: Sequence[float] | None) -> list[str]:
    return [("+" if score > 0 else "") + _number(score) for score in scores or ()]


def _number(value: float) -> str:
    return f"{value + 0.0:,.0f}" if value % 1 == 0 and abs(value) < 1e15 else describe_figure(value)


def instructions(model: Model) -> str:
    """How to get from the lines to an answer."""
    if has_relativities(model):
        rate = describe_figure(apply_link(model, model.base_score)[0])
        return (
            f"Start at the base rate, {rate} {rate_unit(model)}. In each table a row matches one "
            "line: multiply by its relativity."
        )
    starts = [*map(_number, model.base_score)]
    if starts[1:]:
        start = ", ".join(f"{x} for {label}" for x, label in zip(starts, points_headings(model)))
    else:
        start = f"{starts[0]} points"
    first = f"Start at {start}. In each table a row matches one line: add its points."
    grades = [f"Grades: {describe_grades(model)}."] if model.grades else []
    return " ".join([first, *_meaning(model), *grades])


def has_relativities(model: Model) -> bool:
    """Whether the model is a base rate times a factor from each tree."""
    return model.exposure is not None and model.link == "exp"


def rate_unit(model: Model) -> str:
    return f"for each unit of {model.exposure}"


def cutoff_of(model: Model) -> float | None:
    """Of two classes that one sum decides between, the lowest score of the upper one."""
    if model.link != "logistic":
        return None
    least = score_cutoff(model)[0]
    return math.ceil(least) if has_whole_scores(model) else round(least, 5 if model.scale else 9)


def describe_scale(model: Model) -> str:
    if (scale := model.scale) is None:
        return ""
    return (
        f"{_number(scale.points)} points stand for odds of {_number(scale.odds)} to 1 against "
        f"{plain_value(model.decision.positive)}, and every {_number(scale.pdo)} more double them"
    )


def describe_grades(model: Model) -> str:
    return ", ".join(
        plain_value(name) + (" for the rest" if lowest is None else f" from {_number(lowest)}")
        for name, lowest in ((each.name, each.lowest) for each in model.grades)
    )


def changed_settings(old: Model, new: Model) -> Iterator[str]:
    """What differs between two cards, besides their tables."""

    def settings(model: Model) -> dict[str, str]:
        cutoff = cutoff_of(model) if is_card(model) else None
        return {
            "The scale": describe_scale(model),
            "The cut-off": "" if cutoff is None else _number(cutoff),
            "The grades": describe_grades(model),
            "The exposure": model.exposure or "",
            **{f"The reason code of {x.column}": x.reason for x in model.characteristics},
        }

    before, after = settings(old), settings(new)
    for name in before | after:
        was, now = before.get(name, ""), after.get(name, "")
        if was != now and (name != "The cut-off" or (was and now)):
            yield f"{name} changed. Before: {was or 'none'}. After: {now or 'none'}."


def _meaning(model: Model) -> Iterator[str]:
    offset, scale = model.score_offset, model.score_scale
    if model.link == "logistic":
        cutoff, upper, lower = score_cutoff(model)
        above, below = plain_value(upper), plain_value(lower)
        if has_whole_scores(model) or model.scale:
            least = _number(cutoff_of(model) or 0)
            yield f"A total of {least} or more is {above}; less is {below}."
        else:
            yield f"A total above {_number(round(cutoff, 9))} is {above}; any other is {below}."
        if model.scale:
            yield f"{describe_scale(model)}."
            return
        if ASSUMED_SCALE in model.origin.steps:
            yield "The imported code has no probability, so the odds are assumed."
        if (offset, scale) == (0, 1):
            yield f"The total is the log-odds of {above}."
            return
        yield (
            f"At {_number(offset)} the odds are even, and every "
            f"{_number(round(math.log(2) / abs(scale), 9))} points more double the odds of "
            f"{above}."
        )
        return
    if not model.classes:
        value = _formula(response_of(model, [Var("total")])[0])
        yield f"The answer is {'the total' if value == 'total' else value}."
        return
    if model.link == "softmax" and 0 < scale != 1:
        lead = _number(round(math.log(2) / scale, 9))
        yield f"A class that is {lead} points ahead of another is twice as likely."
    else:
        yield _probabilities_note(model, _formula(margin_of(model, Var("total"))))
    positive, threshold = model.decision.positive, model.decision.threshold
    if threshold is not None:
        yield f"The answer is {plain_value(positive)} above {threshold:g}, or else the likeliest."
    elif model.decision.costs:
        costs = ", ".join(f"{plain_value(label)} {cost:g}" for label, cost in model.decision.costs)
        yield f"The answer is the class with the most probability times cost ({costs})."
    else:
        yield "The answer is the likeliest class."


def _formula(term: Term) -> str:
    def atom(part: Term, caller: Call | None) -> str | None:
        return (
            _number(part)
            if isinstance(part, float)
            else part.name
            if isinstance(part, Var)
            else None
        )

    return laid_out(spell(term, atom, {"*": "{} × {}"}))


def _probabilities_note(model: Model, total: str) -> str:
    calibrated = "a calibration curve of the total"
    shares = {"softmax": f"softmax({total})", "calibrated": calibrated}.get(model.link, total)
    return f"The probabilities are {'the totals' if shares == 'total' else shares}."


def tests_by_column(trees: Sequence[Tree]) -> Counter[str]:
    tests = Counter[str]()
    for test in (test for tree in trees for test in tree.tests()):
        tests[test.feature] += count_tests(test)
    return tests


class ColumnUse(NamedTuple):
    """`effect` is its share in `effect_shares`, if the model has counts."""

    name: str
    tests: int
    trees: int
    effect: float | None


def column_counts(model: Model) -> list[ColumnUse]:
    """The column with most effect first, or without counts the most tested."""
    tests, effects = tests_by_column(model.trees), effect_shares(model)
    trees = Counter(name for tree in model.trees for name in tested_names(tree))
    names = effects or dict(tests.most_common())
    return [ColumnUse(name, tests[name], trees[name], effects.get(name)) for name in names]


def summary_blocks(model: Model) -> Iterator[Block]:
    yield " ".join(
        ["A row reaches one leaf in each tree, and their scores are added up.", *_meaning(model)]
    )
    counts = column_counts(model)
    rows = [
        (
            plain_name(model.schema[name]),
            "" if effect is None else describe_percent(effect),
            f"{tests:,}",
            f"{trees:,}",
        )
        for name, tests, trees, effect in counts[:MOST_COLUMNS]
    ]
    if rows:
        yield TextTable(("Column", "Effect", "Tests", "Trees"), rows, words=True)
    if effect_shares(model):
        yield "Effect is a column's share of the variance that the tests make in the trees' scores."
    yield from left_out(len(counts), MOST_COLUMNS)
    yield from teacher_advice(model)


def teacher_advice(model: Model) -> tuple[str, str]:
    """A sentence and a command."""
    return (
        "This is too large to read. For a few rules or a scorecard that imitate it, run:",
        f"rulegen train DATA {flag('target')} {model.target or 'COL'} {flag('teacher')} MODEL",
    )
