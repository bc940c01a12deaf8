"""`rulegen.diff`."""

from typing import Unpack

from rulegen.api.arguments import public
from rulegen.diffing.diff import Diff, check_comparable, compare
from rulegen.diffing.diff_report import MOST_LISTED, diff_blocks
from rulegen.errors import RulegenError, option
from rulegen.ir.model import Model, Task
from rulegen.options import Data, DatabaseOptions, SourceOptions, given_in
from rulegen.rules.projection import Tolerance
from rulegen.solver.search import DEFAULT_BUDGET


def _diff_html(result: Diff) -> str:
    from rulegen.reporting.notebook import blocks_html

    return blocks_html(diff_blocks(result, MOST_LISTED))


# Notebooks look for this method. It is added here because diffing may not import the report.
Diff._repr_html_ = _diff_html  # type: ignore[attr-defined]


@public
def diff(
    first: Model,
    second: Model,
    *,
    data: Data = None,
    id: str | None = None,
    target: str | None = None,
    task: Task | None = None,
    output: str = "label",
    tolerance: float = 0.0,
    budget: int = DEFAULT_BUDGET,
    **options: Unpack[SourceOptions],
) -> Diff:
    """Prove that two models agree on every possible row, or find where they do not.

    Args:
        first: The earlier model.
        second: The later one.
        data: A table whose changed rows are counted. A Spark DataFrame is counted in Spark.
        id: The table's column that names each row.
        target: The label's column, if the models do not name it.
        task: Whether whole-number answers are scored as classes or amounts.
        output: What to compare: label, probability, probabilities, rule or score.
        tolerance: Amounts or probabilities this close count as equal.
        budget: The solver's steps to spend on hard questions.
        **options: Where the table is, and how to read it.

    Returns:
        `same` (None if undecided), the `changes`, and with a table their `effect` on its rows.
        For additive models, `changes` are examples, `effect.shift` says how far the rows move,
        `worst` has a row that moves far, and `scores` says how the trees differ.

    Example:
        >>> golf = rulegen.load("samples/emitted/golf.json")
        >>> rulegen.diff(golf, rulegen.load("samples/emitted/golf.py")).same
        True
    """
    check_comparable(first, second, output, tolerance)
    has_rows = data is not None or bool(given_in(DatabaseOptions, options))
    if not has_rows and (id or target):
        raise RulegenError(
            f"{option('id')} and {option('target')} name columns of a table. Give it with "
            f"{option('data')}."
        )
    effect = None
    if has_rows:
        from rulegen.execute.changed_rows import measure
        from rulegen.learn.segments import learn_segments

        models, alike = (first, second), Tolerance(tolerance)
        effect = measure(models, data, id, target, task, output, alike, options, learn_segments)
    return compare(first, second, output, tolerance, budget, effect)
