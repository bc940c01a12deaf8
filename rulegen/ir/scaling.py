"""What a business fixes about a card: its scale and cut-off, and its columns' codes."""

import math

from rulegen.errors import RulegenError
from rulegen.ir.model import Characteristic, Decision, Model, Scale
from rulegen.ir.outputs import apply_link, score_cutoff
from rulegen.ir.schema import Feature
from rulegen.ir.values import ValueSet, only

# A score of exactly the cut-off is not flagged, however its probability rounds.
_BELOW_CUTOFF = 1e-6


def with_scale(model: Model, scale: Scale) -> Model:
    """The model with its sums read on this scale. The points themselves stay as they are."""
    unit = scale.pdo / math.log(2)
    sign = 1 if model.decision.positive == model.classes[0] else -1
    offset = scale.points - unit * math.log(scale.odds)
    return model.replace(scale=scale, score_offset=offset, score_scale=sign / unit)


def with_cutoff(model: Model, cutoff: float) -> Model:
    """A model on a scale, with the threshold that flags every score below `cutoff`."""
    positive = model.decision.positive
    threshold = apply_link(model, [cutoff - _BELOW_CUTOFF])[model.classes.index(positive)]
    decided = model.replace(decision=Decision(positive, threshold))
    if not (0 < threshold < 1 and abs(score_cutoff(decided)[0] - cutoff) < 2 * _BELOW_CUTOFF):
        raise RulegenError(
            f"On this scale a cutoff of {cutoff:g} stands for a probability of {threshold:.0f}. "
            "Check it against the scale's points, odds and pdo."
        )
    return decided


def characteristic_of(model: Model, column: str) -> Characteristic:
    return next((x for x in model.characteristics if x.column == column), Characteristic(column))


def special_codes(model: Model, column: str) -> list[ValueSet]:
    """A set for each of the column's special codes."""
    return [*map(only, characteristic_of(model, column).special)]


def reason_code(model: Model, feature: Feature) -> str:
    """The card file's code for the column that a feature reads, or else its name."""
    column = feature.columns[0] if len(feature.columns) == 1 else feature.name
    return characteristic_of(model, column).reason or column
