"""`rulegen.report`."""

from pathlib import Path
from typing import Unpack

from rulegen.api.arguments import require_tree
from rulegen.api.comparing import diff
from rulegen.collector import collector_paused
from rulegen.errors import RulegenError
from rulegen.ir.tree import Task, Tree
from rulegen.outputs import PathLike, write_files
from rulegen.pruning.counting import has_counts
from rulegen.reporting.page import page
from rulegen.reporting.sample import read_sample
from rulegen.tables.options import ReadOptions, check_options
from rulegen.tables.sources import Data

MOST_LISTED = 50


@collector_paused()
def report(
    tree: Tree,
    path: PathLike | None = None,
    *,
    against: Tree | None = None,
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
    trees = [tree] if against is None else [tree, against]
    require_tree(*trees)
    check_options(options)
    if path is not None:
        check_suffix(path)
    if data is None and (target or task or id):
        raise RulegenError("--target, --task and --id describe a table. Give it with --data.")
    if id and against is None:
        raise RulegenError("--id names the rows whose answer changes. Give --against too.")
    # For rules without counts, the task is only a guess from the type of their answers.
    if has_counts(tree) and task not in (None, tree.task):
        raise RulegenError(f"These rules are for {tree.task}. Leave out --task.")
    sample = None if data is None else read_sample(trees, data, target, task, options)
    changes = None
    if against is not None:
        frame = sample.frame if sample else None
        changes = diff(against, tree, data=frame, id=id, target=target, task=task)
    subject = tree.target or target
    title = title or (f"Rules for {subject}" if subject else "Rules")
    html = page(tree, title, sample, changes, dialect, optimize, None if all else MOST_LISTED)
    if path is not None:
        write_files({Path(path): html})
    return html


def check_suffix(path: PathLike) -> None:
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise RulegenError(f"The report is a web page, so end {path} with .html.")
