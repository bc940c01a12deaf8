"""Give a model the decision that a cut-off in code makes, exactly."""

import math
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import NamedTuple

from msgspec.structs import replace

from rulegen.ir.expr import Call, Const
from rulegen.ir.links import largest_sum
from rulegen.ir.model import (
    LIKELIEST_CLASS,
    Decision,
    Model,
)
from rulegen.ir.outputs import apply_link, positive_class, score_cutoff
from rulegen.ir.tree import Answer, Node, Tree
from rulegen.lower.formulas import Formulas
from rulegen.lower.terms import Sum
from rulegen.rules.card import ASSUMED_SCALE

# The usual scale, for a card whose code has a cut-off and no probability.
_POINTS_TO_DOUBLE = 20
# Up to this many decimal places, a sum's rounding is far below half of the last.
_MOST_PLACES = 9


class Cutoff(NamedTuple):
    """The least sum that gets the `upper` label."""

    least: float
    upper: Answer
    lower: Answer


class Mismatch(Exception):
    """The code does not do what the proposed model does."""


def with_other_votes(model: Model, given: int) -> Model:
    """Code may add up a forest's votes for one class alone. The rest are for the other."""

    def both(votes: Sequence[float], total: float) -> tuple[float, float]:
        return (total - votes[1], votes[1]) if given else (votes[0], total - votes[0])

    def voting(node: Node) -> Node:
        return replace(node, scores=node.scores and both(node.scores, 1))

    trees = tuple(Tree(tuple(map(voting, tree.nodes))) for tree in model.trees)
    base_score = both(model.base_score, round(1 / model.score_scale) - len(trees))
    return model.replace(trees=trees, base_score=base_score)


def check_votes(model: Model, cutoff: Cutoff) -> None:
    """A forest's label may need only the votes for the second class."""
    match Formulas(model).answer:
        case Call("case", (Call(">", (Sum(score=1), int(tie))), Const(upper), _)):
            if upper == cutoff.upper and tie < cutoff.least <= tie + 1:
                return
    raise Mismatch


def ties_within(model: Model, low: float, high: float) -> bool:
    """Whether a second sum outside these bounds settles which of two sums is the greater."""
    votes = [[sum(node.scores or ()) for node in tree.leaf_nodes] for tree in model.trees]
    least, most = ((sum(model.base_score) + sum(map(end, votes))) / 2 for end in (min, max))
    rounding = 1e-10 * largest_sum(model)
    is_plain = model.decision == LIKELIEST_CLASS and not model.score_offset
    return (
        is_plain and model.score_scale > 1e-9 and low < least - rounding and most + rounding < high
    )


def decimal_places(numbers: Sequence[float]) -> int | None:
    """The most decimal places, if they are few. A product of two has a little rounding to drop."""
    exponents = (Decimal(f"{x:.14g}").normalize().as_tuple().exponent for x in numbers)
    places = max(0, *(-int(exponent) for exponent in exponents))
    return places if places <= _MOST_PLACES else None


def on_the_usual_scale(model: Model, cutoff: Cutoff, is_whole: bool) -> Model:
    """Code with no probability does not say what its points mean, so the model's history does."""
    scale = math.log(2) / _POINTS_TO_DOUBLE if is_whole else 1.0
    return model.replace(
        score_offset=math.nan, score_scale=scale if cutoff.upper == model.classes[1] else -scale
    ).with_step(ASSUMED_SCALE)


def deciding_at(model: Model, cutoff: Cutoff, places: int | None, is_scaled: bool) -> Model:
    """The model with a threshold, or else an offset, that decides as the cut-off does.

    If the sums have a known number of decimal `places`, any bound between two of them will do.
    """
    low, high = math.nextafter(cutoff.least, -math.inf), cutoff.least
    middle = low if cutoff.upper == model.classes[1] else high
    if places is not None:
        unit = Decimal(10) ** -places
        # A strict bound is just past a decimal, and so rounds up to the next.
        step = math.ceil(Decimal(repr(cutoff.least)) / unit)
        middle = float((step - Decimal("0.5")) * unit)
        margin = Decimal("0.25") * bool(places)
        low, high = float((step - 1 + margin) * unit), float((step - margin) * unit)

    def candidates() -> Iterator[Model]:
        if not math.isnan(model.score_offset):
            yield model
            positive = positive_class(model)
            threshold = apply_link(model, [middle])[model.classes.index(positive)]
            if 0 < threshold < 1:
                yield model.replace(decision=Decision(positive, threshold))
        if not is_scaled:
            scale = math.copysign(model.score_scale, (cutoff.upper == model.classes[1]) - 0.5)
            yield model.replace(score_offset=middle, score_scale=scale, decision=LIKELIEST_CLASS)

    for candidate in candidates():
        least, upper, _ = score_cutoff(candidate)
        if upper == cutoff.upper and low < least <= high:
            return candidate
    raise Mismatch
