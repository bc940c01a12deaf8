"""The columns that `predict` adds to a table, wherever the table is."""

from collections.abc import Sequence

from rulegen.errors import RulegenError, option
from rulegen.ir.model import Model
from rulegen.lower.plan import Plan, output_names, plan

Outputs = str | Sequence[str]


def is_single(output: Outputs) -> bool:
    """Whether one output is named, and not a list of them."""
    return isinstance(output, str) and "," not in output


def table_plan(model: Model, output: Outputs, optimize: bool, explain: bool) -> Plan:
    """A list of outputs gives just their columns. A single one follows `prediction`, or is that."""
    names = output_names(output)
    if not is_single(output):
        return plan(model, names, optimize, explain)
    if names != ("rule",):
        return plan(model, ("label", *names), optimize, explain)
    found = plan(model, names, optimize, explain)
    prediction = found.columns[0]._replace(name="prediction")
    return found._replace(columns=[prediction, *found.columns * explain])


def check_new_names(taken: Sequence[str]) -> None:
    """`taken` are the table's columns that new ones would repeat."""
    if taken:
        raise RulegenError(
            f"The table already has a column {taken[0]!r}. Give the new columns other "
            f"names, as in {option('prefix', 'new_')}"
        )
