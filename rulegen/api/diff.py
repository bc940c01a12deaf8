"""`rulegen.diff`."""

from typing import Any, Unpack

from rulegen.analysis.diff import effect_of, find_differences
from rulegen.analysis.diff_report import Diff
from rulegen.analysis.projection import Tolerance
from rulegen.api.arguments import require_model
from rulegen.data.read_options import ReadOptions, check_options
from rulegen.errors import RulegenError
from rulegen.ir.model import Model, Task
from rulegen.ir.outputs import Output, check_output
from rulegen.passes.manager import optimized
from rulegen.solver.search import DEFAULT_BUDGET


def diff(
    first: Model,
    second: Model,
    *,
    data: Any = None,
    database: str | None = None,
    table: str | None = None,
    query: str | None = None,
    id: str | None = None,
    target: str | None = None,
    task: Task | None = None,
    output: Output = "label",
    tolerance: float = 0.0,
    budget: int = DEFAULT_BUDGET,
    **options: Unpack[ReadOptions],
) -> Diff:
    """Prove that two rule sets agree on every possible row, or find where they do not.

    The result has `same`, `changes`, and `text()`, `markdown()` and `json()`. With `data`, a table,
    its `effect` says which rows move, by their `id` column, and the score against `target`.
    Amounts and probabilities that differ by no more than `tolerance` count as equal.

    The rows of a Spark DataFrame, or of a `table` or `query` in a `database`, are counted there.
    """
    require_model(first, second)
    check_options(options)
    alike = Tolerance(tolerance)
    for model in (first, second):
        check_output(model, output)
        if tolerance and model.task == "classification" and output != "probabilities":
            raise RulegenError("--tolerance is for amounts and probabilities, not for labels.")
    has_rows = data is not None or bool(database or table or query)
    if not has_rows and (id or target):
        raise RulegenError("--id and --target name columns of a table. Give it with --data.")
    if output == "rule":
        first, second = optimized(first), optimized(second)
    effect = None
    if has_rows:
        from rulegen.db.comparing import measure_in
        from rulegen.db.location import locate
        from rulegen.runtime.compare import measure

        old, new = optimized(first, output), optimized(second, output)
        if location := locate(data, database, table, query, options):
            routes, scores = measure_in(location, (old, new), id, target, task, output, alike)
        else:
            routes, scores = measure(old, new, data, id, target, task, options)
        effect = effect_of(old, new, routes, output, alike)._replace(scores=scores)
    changes, complete = find_differences(first, second, output, alike, budget)
    return Diff(first, second, output, tolerance, changes, complete, effect)
