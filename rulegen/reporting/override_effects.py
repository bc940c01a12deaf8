"""What each override does to the rows of a table."""

from collections.abc import Iterator
from typing import Unpack

import numpy as np

from rulegen.data.frames import frame_for
from rulegen.errors import plural
from rulegen.execute.bands import first_match
from rulegen.execute.memory.predictor import predict_columns
from rulegen.execute.memory.routing import answers_of
from rulegen.frontends.policies import Policy
from rulegen.ir.model import Model
from rulegen.options import Data, ReadOptions
from rulegen.syntax.wording import printable


def describe_effects(
    policy: Policy, model: Model, data: Data, **options: Unpack[ReadOptions]
) -> Iterator[str]:
    """A line for each override. A row counts towards the first one that it matches."""
    choice = first_match(policy.features, [each.condition for each in policy.overrides]).model
    both = choice.replace(trees=(*choice.trees, *model.all_trees))
    frame = frame_for(both, data, **options)
    chosen = answers_of(choice, frame, float)
    before = predict_columns(model, frame)["prediction"]
    for number, override in enumerate(policy.overrides):
        matched = before[chosen == number]
        changed = int(np.count_nonzero(matched != override.answer))
        yield (
            f"Override {number + 1} changes {changed:,} of {plural(len(frame), 'row')} "
            f"(it matches {len(matched):,}): {printable(override.reason)}"
        )
