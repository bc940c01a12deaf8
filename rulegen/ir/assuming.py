"""Working with what the user has assumed about rows."""

from collections.abc import Sequence

from rulegen.ir.conditions import ALWAYS, all_of
from rulegen.ir.tree import Assumptions


def together(parts: Sequence[Assumptions]) -> Assumptions:
    """Rows keep to the result exactly when they keep to every part."""
    # Most places first, so that the fewest is the one that stays.
    decimals = dict(sorted((pair for part in parts for pair in part.decimals), reverse=True))
    return Assumptions(
        all_of(part.condition for part in parts),
        tuple(sorted(decimals.items())),
        any(part.gaps_filled for part in parts),
    )


def limits_rows(assumptions: Assumptions) -> bool:
    return assumptions.condition != ALWAYS or bool(assumptions.decimals)
