"""`rulegen.report`."""

from pathlib import Path
from typing import Unpack

from rulegen.api.arguments import require_model
from rulegen.api.diff import diff
from rulegen.collector import collector_paused
from rulegen.data.frames import Data
from rulegen.data.read_options import ReadOptions, check_options
from rulegen.errors import RulegenError
from rulegen.ir.model import Model, Task
from rulegen.learn.pruning.tree_arrays import has_counts
from rulegen.outputs import PathLike, write_files
from rulegen.reporting.counts import read_report_data
from rulegen.reporting.page import page

MOST_LISTED = 50


@collector_paused()
def report(
    model: Model,
    path: PathLike | None = None,
    *,
    against: Model | None = None,
    data: Data | None = None,
    target: str | None = None,
    task: Task | None = None,
    id: str | None = None,
    title: str | None = None,
    dialect: str | None = None,
    optimize: bool = True,
    all: bool = False,
    **options: Unpack[ReadOptions],
) -> str:
    """One HTML page for a reviewer, which works offline. It is also written to `path`, if given.

    against: earlier rules to compare with, such as the tree before pruning.
    data: a table to measure the rules on. `target` and `task` say what its label is, if the rules
        do not, and the `id` column names the rows whose answer changes.
    dialect: the one SQL dialect to include.
    all: list every difference and removal, not the first fifty of each.
    """
    trees = [model] if against is None else [model, against]
    require_model(*trees)
    check_options(options)
    if path is not None:
        check_suffix(path)
    if data is None and (target or task or id):
        raise RulegenError("--target, --task and --id describe a table. Give it with --data.")
    if id and against is None:
        raise RulegenError("--id names the rows whose answer changes. Give --against too.")
    # For rules without counts, the task is only a guess from the type of their answers.
    if has_counts(model) and task not in (None, model.task):
        raise RulegenError(f"These rules are for {model.task}. Leave out --task.")
    sample = None if data is None else read_report_data(trees, data, target, task, options)
    changes = None
    if against is not None:
        frame = sample.frame if sample else None
        changes = diff(against, model, data=frame, id=id, target=target, task=task)
    subject = model.target or target
    title = title or (f"Rules for {subject}" if subject else "Rules")
    html = page(model, title, sample, changes, dialect, optimize, None if all else MOST_LISTED)
    if path is not None:
        write_files({Path(path): html})
    return html


def check_suffix(path: PathLike) -> None:
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise RulegenError(f"The report is a web page, so end {path} with .html.")
