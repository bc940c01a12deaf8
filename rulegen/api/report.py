"""`rulegen.report`."""

from pathlib import Path
from typing import Unpack

from rulegen.api.arguments import public
from rulegen.api.diff import diff
from rulegen.collector import collector_paused
from rulegen.errors import RulegenError, command_line_terms, option
from rulegen.files import PathLike, write_files
from rulegen.ir.model import Model, Task
from rulegen.options import Data, DialectName, ReadOptions
from rulegen.reporting.counts import read_report_data
from rulegen.reporting.page import page

MOST_LISTED = 50


@public
@collector_paused()
def report(
    model: Model,
    path: PathLike | None = None,
    *,
    against: Model | None = None,
    data: Data = None,
    target: str | None = None,
    task: Task | None = None,
    id: str | None = None,
    title: str | None = None,
    dialect: DialectName | None = None,
    optimize: bool = True,
    all: bool = False,
    **options: Unpack[ReadOptions],
) -> str:
    """Make one HTML page for a reviewer, which works offline.

    Args:
        model: The model.
        path: A .html file to write the page to.
        against: An earlier model to compare with, such as the tree before pruning.
        data: A table to measure the model on.
        target: The label's column, if the model does not name it.
        task: Whether whole-number answers are classes or amounts.
        id: The table's column that names the rows whose answer changes.
        title: The page's heading.
        dialect: The one SQL dialect to include.
        optimize: Shrink the model first, which never changes an answer.
        all: List every difference and removal, not the first fifty of each.
        **options: How to read `data`.

    Returns:
        The page.

    Example:
        >>> golf = rulegen.load("samples/emitted/golf.json")
        >>> "Rules for Decision" in rulegen.report(golf, data="samples/golf.csv")
        True
    """
    models = [model] if against is None else [model, against]
    if path is not None:
        check_suffix(path)
    if data is None and (target or task or id):
        raise RulegenError(
            f"{option('target')}, {option('task')} and {option('id')} describe a table. Give it "
            f"with {option('data')}."
        )
    if id and against is None:
        raise RulegenError(
            f"{option('id')} names the rows whose answer changes. Give {option('against')} too."
        )
    sample = None if data is None else read_report_data(models, data, target, task, options)
    changes = None
    if against is not None:
        frame = sample.frame if sample else None
        changes = diff(against, model, data=frame, id=id, target=target, task=task)
    subject = model.target or target
    title = title or (f"Rules for {subject}" if subject else "Rules")
    most = None if all else MOST_LISTED
    # The page is the same from Python as from the command, so it names options as flags.
    with command_line_terms():
        html = page(model, title, sample, changes, id, dialect, optimize, most)
    if path is not None:
        write_files({Path(path): html})
    return html


def check_suffix(path: PathLike) -> None:
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise RulegenError(f"The report is a web page, so end {path} with .html.")
