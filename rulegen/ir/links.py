"""Links: how an additive model's margins become its amount, or its probability for each class.

A link is one entry in `LINKS`. `predict`, every target, `show` and `diff` work from its expression.
"""

from collections.abc import Callable, Sequence
from itertools import chain
from typing import Literal, NamedTuple

from rulegen.errors import unknown
from rulegen.ir.cache import cached
from rulegen.ir.expr import LARGEST_EXPONENT, Call, Term, call
from rulegen.ir.model import Calibrator, Model

Family = Literal["normal", "poisson", "binomial", "multinomial"]


class Link(NamedTuple):
    """An amount, or a class's probability, must never fall as its own margin rises.

    response: the amount, or each class's probability, from the margins.
    width: how many scores a model needs for its classes; 0 if the link does not suit them.
    of_logits: the margins are logarithms of odds, so a label can be chosen without `exp`.
    family: the distribution whose canonical link it is. `prune` and `refit` need its likelihood.
    least: what the answer nears as the margin falls.
    """

    response: Callable[[Model, Sequence[Term]], list[Term]]
    width: Callable[[Model], int]
    of_logits: bool = False
    family: Family | None = None
    least: float = 0.0


def _of_amount(
    response: Callable[[Term], Term], family: Family | None = None, least: float = 0.0
) -> Link:
    return Link(
        lambda _, x: [response(x[0])], lambda model: not model.classes, False, family, least
    )


def _logistic(x: Term) -> Term:
    return call("divide", 1.0, call("+", 1.0, call("exp", negative(x))))


def _softmax(model: Model, margins: Sequence[Term]) -> list[Term]:
    if largest_margin(model) > LARGEST_EXPONENT / 2:
        greatest = call("greatest", *margins)
        margins = [call("-", margin, greatest) for margin in margins]
    powers = [call("exp", margin) for margin in margins]
    total = call("sum", *powers)
    return [call("divide", power, total) for power in powers]


def _calibrated(model: Model, margins: Sequence[Term]) -> list[Term]:
    folds = [_fold(model, model.calibrators[at], margins[at]) for at in folds_of(model)]
    means: list[Term] = [call("divide", call("sum", *x), float(len(folds))) for x in zip(*folds)]
    return means if means[1:] else [call("-", 1.0, means[0]), *means]


def _fold(model: Model, calibrators: Sequence[Calibrator], margins: Sequence[Term]) -> list[Term]:
    """Several classes' shares are scaled to add up to 1. If all are 0, they are made equal."""
    plain = _softmax(model, margins) if margins[1:] else [_logistic(margins[0])]
    shares = [
        _curve(each, _log_odds(each, margins, at))
        if each.least_odds
        else _curve(each, plain[at] if each.logistic else margins[at])
        for at, each in enumerate(calibrators)
    ]
    if not shares[1:]:
        return shares
    total = call("sum", *shares)
    if not all(each.knots for each in calibrators):
        return [call("divide", share, total) for share in shares]
    is_positive, equal = call(">", total, 0.0), 1 / len(shares)
    return [call("case", is_positive, call("divide", share, total), equal) for share in shares]


def _log_odds(calibrator: Calibrator, margins: Sequence[Term], at: int) -> Term:
    """A softmax's odds come from its margins, since `1 - probability` loses digits."""
    least, own, others = calibrator.least_odds, margins[at], [*margins[:at], *margins[at + 1 :]]
    if calibrator.logistic:
        against = call("sum", *[call("exp", call("-", other, own)) for other in others or [0.0]])
    else:
        against = call("divide", call("-", 1.0, own), call("greatest", own, least))
    return negative(call("log", call("least", call("greatest", against, least), 1 / least)))


def _curve(calibrator: Calibrator, x: Term) -> Term:
    if calibrator.knots:
        return call("interpolate", x, *chain.from_iterable(calibrator.knots))
    return _logistic(plus(times(x, calibrator.slope), calibrator.intercept))


def _calibrated_width(model: Model) -> int:
    count, width = len(model.classes), len(model.calibrators)
    return width * (count == 2 or (count > 2 and not width % count))


LINKS: dict[str, Link] = {
    "identity": Link(
        lambda _, margins: [*margins], lambda model: len(model.classes) or 1, family="normal"
    ),
    "exp": _of_amount(lambda x: call("exp", x), "poisson"),
    # Most SQL engines have no expm1.
    "expm1": _of_amount(lambda x: call("-", call("exp", x), 1.0), "poisson", least=-1.0),
    "expit": _of_amount(_logistic, "binomial"),
    "logistic": Link(
        lambda _, margins: [_logistic(negative(margins[0])), _logistic(margins[0])],
        lambda model: len(model.classes) == 2,
        of_logits=True,
        family="binomial",
    ),
    "softmax": Link(
        _softmax, lambda model: len(model.classes), of_logits=True, family="multinomial"
    ),
    "calibrated": Link(_calibrated, _calibrated_width),
}


def link_of(model: Model) -> Link:
    if model.link not in LINKS:
        raise unknown("link", model.link, LINKS)
    return LINKS[model.link]


def decides_by_margins(model: Model) -> bool:
    """Whether labels need no `exp`. A threshold on one of several probabilities does need it."""
    return link_of(model).of_logits and (model.decision.threshold is None or not model.classes[2:])


def margin_of(model: Model, total: Term) -> Term:
    """A sum on the scale of the link, such as points turned into log-odds."""
    return times(plus(total, -model.score_offset), model.score_scale)


def response_of(model: Model, totals: Sequence[Term]) -> list[Term]:
    """The model's amount, or its probability for each class, from its sums."""
    return link_of(model).response(model, [margin_of(model, total) for total in totals])


def folds_of(model: Model) -> list[slice]:
    """Under the calibrated link, the scores and calibrators of each fold."""
    size = len(model.classes) if len(model.classes) > 2 else 1
    return [slice(first, first + size) for first in range(0, len(model.calibrators), size)]


@cached
def largest_sum(model: Model) -> float:
    """A bound on the size of an additive model's sums."""
    by_tree = (zip(*{node.scores or () for node in tree.leaf_nodes}) for tree in model.trees)
    by_score = zip(model.base_score, *([max(map(abs, x)) for x in each] for each in by_tree))
    return max(sum(map(abs, numbers)) for numbers in by_score)


def largest_margin(model: Model) -> float:
    return (largest_sum(model) + abs(model.score_offset)) * abs(model.score_scale)


def plus(term: Term, number: float) -> Term:
    """This, `times` and `negative` leave out the steps that change no float."""
    return call("-" if number < 0 else "+", term, abs(number)) if number else term


def times(term: Term, number: float) -> Term:
    return term if number == 1 else call("*", term, number)


def negative(term: Term) -> Term:
    match term:
        case Call("negate", (operand,)):
            return operand
        case Call("*", (operand, float(number))):
            return call("*", operand, -number)
    return call("negate", term)
