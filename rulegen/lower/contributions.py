"""Each column's contribution to a score, which is its SHAP value, and those that matter most."""

from collections.abc import Iterator
from itertools import chain

from rulegen.errors import RulegenError, command, option
from rulegen.ir.conditions import tests_of
from rulegen.ir.expr import Const, Term, call, case, picked
from rulegen.ir.links import times
from rulegen.ir.model import Model
from rulegen.lower.formulas import Formulas
from rulegen.lower.terms import Contribution
from rulegen.rules.effects import has_weights, node_means


def why_no_contributions(model: Model) -> str | None:
    if not has_weights(model):
        count = command("refit RULES", data="DATA", writes=True)
        return f"this model has no counts of training rows. Count them with: {count}"
    arms = (arm for tree in model.trees if tree.is_compound for arm in tree.arms)
    if any(len({test.feature for test in tests_of(arm)}) > 1 for arm in arms):
        return (
            "a test of this model joins columns with AND or OR, and has no counts for each. If it "
            "was optimised, use the model that it was made from."
        )
    return None


def contributions(model: Model) -> list[dict[str, Term]]:
    """For each score, by feature. Those of features that no tree tests are 0."""
    if reason := why_no_contributions(model):
        raise RulegenError(f"There is no {option('output', 'contributions')}: {reason}")
    return [
        {
            feature.name: Contribution("contribution", model=model, score=score, feature=place)
            for place, feature in enumerate(model.features)
        }
        for score in range(len(model.base_score))
    ]


def expected_scores(model: Model) -> list[float]:
    """The mean scores of the training rows, from which the contributions start."""
    roots = ([means[0] for means in node_means(tree)] for tree in model.trees)
    return [*map(sum, zip(model.base_score, *roots))]


def leading_columns(formulas: Formulas, count: int) -> Iterator[tuple[Term, Term]]:
    """The columns that do most for the row's label, or that move its amount most, in order.

    Each is its name and its contribution. After the last that helps at all, they are None and 0.
    """
    model = formulas.model
    by_score, names = contributions(model), [feature.name for feature in model.used_features]
    if model.classes:
        label = formulas.relabelled(model.classes.index)
        labels = range(len(model.classes))
        moves = [
            picked(label, [_towards(model, [x[name] for x in by_score], at) for at in labels])
            for name in names
        ]
        merits = moves
    else:
        moves = [_towards(model, [by_score[0][name]], 1) for name in names]
        merits = [call("abs", move) for move in moves]
    for _ in range(count):
        ranked = chain.from_iterable((merit, Const(at)) for at, merit in enumerate(merits, 1))
        place = call("best", 0.0, Const(0), *ranked)
        yield picked(place, [Const(None), *map(Const, names)]), picked(place, [0.0, *moves])
        merits = [case([(call("=", place, at), 0.0)], merit) for at, merit in enumerate(merits, 1)]


def _towards(model: Model, by_score: list[Term], label: int) -> Term:
    """Where two classes share one score, a rise favours the second. Folds are added together."""
    count, sign = len(model.classes), 1.0 if model.score_scale > 0 else -1.0
    if count > 2 or (len(by_score) == 2 and not model.calibrators):
        return times(call("sum", *by_score[label::count]), sign)
    return times(call("sum", *by_score), sign if label else -sign)
