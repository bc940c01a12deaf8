"""What a leaf gives for each kind of output."""

from typing import Literal, get_args

from rulegen.errors import RulegenError, unknown
from rulegen.ir.model import Model
from rulegen.ir.tree import Node

Output = Literal["label", "probabilities", "rule"]
OUTPUTS: tuple[Output, ...] = get_args(Output)


def check_output(model: Model, output: str) -> None:
    """Refuse an output that this tree cannot give."""
    if output not in OUTPUTS:
        raise unknown("output", output, OUTPUTS)
    if output != "probabilities":
        return
    if model.task == "regression":
        raise RulegenError("A regression tree has no probabilities. Use --output label.")
    if model.optimized_for == "label":
        raise RulegenError(
            "This model was optimised for labels, so its merged leaves no longer carry "
            "probabilities. Use the model that it was made from."
        )
    for node in model.tree.leaf_nodes:
        counted = node.stats or node.probabilities or node.override is not None
        if node.answer is not None and not (counted and model.classes):
            raise RulegenError(
                "These rules carry no class counts, so they have no probabilities. Supply counts "
                "with: rulegen prune RULES --data DATA --target COL --method none -o OUT"
            )


def probabilities(model: Model, node: Node) -> tuple[float, ...] | None:
    """One share for each of `model.classes`; None in a gap. Without rows, the answer is certain."""
    if node.answer is None:
        return None
    if node.probabilities is not None:
        return node.probabilities
    if node.override is None and node.stats and (total := sum(node.stats.weights)):
        return tuple([weight / total for weight in node.stats.weights])
    return tuple([float(label == node.answer) for label in model.classes])
