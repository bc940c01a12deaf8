"""Two files of code that give more than labels are the same only if all that they give is."""

from msgspec.structs import replace

from rulegen.diffing.diff import Diff, compare
from rulegen.ir.model import Model


def with_other_outputs(diff: Diff, budget: int) -> Diff:
    """The comparison of labels, or if that found nothing, one of what else the code gives."""
    first, second = diff.first, diff.second
    old, new = ({*model.origin.outputs} - {"label"} for model in (first, second))
    if not (diff.same and (old or new)):
        return diff
    if first.is_additive and second.is_additive:
        diff = compare(first, second, "score", diff.tolerance, budget)
        is_covered = _made_of_scores(first, old & new) == _made_of_scores(second, old & new)
    elif first.origin.outputs == second.origin.outputs == ("probabilities",):
        return compare(first, second, "probabilities", diff.tolerance, budget)
    else:
        is_covered = not old & new  # Only one of a tree's columns is read.
    if is_covered or not diff.same:
        return diff
    doubt = f"they give {', '.join(sorted(old & new))}, which could not be compared"
    return replace(diff, complete=False, exceptions=(doubt,))


def _made_of_scores(model: Model, outputs: set[str]) -> list[object]:
    """All that these outputs depend on, apart from the sums."""
    parts: list[object] = [model.grades] if "grade" in outputs else []
    if outputs & {"probability", "probabilities"}:
        parts += model.link, model.score_offset, model.score_scale, model.calibrators
    if outputs & {"points", "reasons"}:
        nodes = [(node.conditions, node.scores) for tree in model.trees for node in tree.nodes]
        parts += nodes, model.characteristics
    return parts
