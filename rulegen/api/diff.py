"""`rulegen.diff`."""

import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack, overload

from rulegen.api.arguments import public
from rulegen.api.assuming import Assumed
from rulegen.api.io import load
from rulegen.diffing.diff import Diff, check_comparable, compare
from rulegen.diffing.diff_report import MOST_LISTED, diff_blocks
from rulegen.diffing.other_outputs import with_other_outputs
from rulegen.errors import RulegenError, option
from rulegen.files import PathLike, refuse_url
from rulegen.frontends.registry import IMPORTERS
from rulegen.frontends.source import read_bytes
from rulegen.ir.model import Model, Task
from rulegen.options import Data, DatabaseOptions, LoadOptions, SourceOptions, given_in
from rulegen.rules.projection import Tolerance
from rulegen.solver.search import DEFAULT_BUDGET

if TYPE_CHECKING:
    from rulegen.revisions.changed_files import FilePair
    from rulegen.revisions.files_diff import FilesDiff


class DiffOptions(SourceOptions, LoadOptions, total=False):
    """How to read the table and the rule files."""


def _diff_html(result: Diff) -> str:
    from rulegen.reporting.notebook import blocks_html

    return blocks_html(diff_blocks(result, MOST_LISTED))


# Notebooks look for this method. It is added here because diffing may not import the report.
Diff._repr_html_ = _diff_html  # type: ignore[attr-defined]


@overload
def diff(first: Model, second: Model, **options: Any) -> Diff: ...
@overload
def diff(
    first: PathLike | Sequence[PathLike] = ..., *, git: str, **options: Any
) -> "FilesDiff": ...
@overload
def diff(
    first: Model | PathLike, second: Model | PathLike, **options: Any
) -> "Diff | FilesDiff": ...
@public  # type: ignore[misc]
def diff(
    first: Model | PathLike | Sequence[PathLike] | None = None,
    second: Model | PathLike | None = None,
    *,
    git: str | None = None,
    data: Data = None,
    id: str | None = None,
    target: str | None = None,
    task: Task | None = None,
    output: str = "label",
    tolerance: float = 0.0,
    budget: int = DEFAULT_BUDGET,
    assume: str | Sequence[str] | None = None,
    decimals: Mapping[str, int] | None = None,
    **options: Unpack[DiffOptions],
) -> "Diff | FilesDiff":
    """Prove that two versions of rules agree on every possible row, or find where they do not.

    Args:
        first: The earlier model, rule file or folder. With `git`, the paths to look in.
        second: The later one.
        git: A revision to compare the working tree with, or two: `OLD..NEW`, or `OLD...NEW`.
        data: A table whose changed rows are counted. A Spark DataFrame is counted in Spark.
        id: The table's column that names each row.
        target: The label's column, if the models do not name it.
        task: Whether whole-number answers are scored as classes or amounts.
        output: What to compare: label, probability, probabilities, rule or score.
        tolerance: Amounts or probabilities this close count as equal.
        budget: The solver's steps to spend on hard questions.
        assume: SQL conditions that every row meets.
        decimals: The decimal places of some columns; 0 for whole numbers.
        **options: Where the table is, and how to read it and the rule files.

    Returns:
        `same` (None if undecided), the `changes`, and with a table their `effect` on its rows.
        For additive models, `changes` are examples, `effect.shift` says how far the rows move,
        `worst` has a row that moves far, and `scores` says how the trees differ.
        For folders, commits and files of several CASEs, `same` and the `cases`.

    Example:
        >>> golf = rulegen.load("samples/emitted/golf.json")
        >>> rulegen.diff(golf, rulegen.load("samples/emitted/golf.py")).same
        True
    """
    has_rows = data is not None or bool(given_in(DatabaseOptions, options))
    if not has_rows and (id or target):
        raise RulegenError(
            f"{option('id')} and {option('target')} name columns of a table. Give it with "
            f"{option('data')}."
        )
    assumed, reading = Assumed(assume, decimals), given_in(LoadOptions, options)
    is_of_answers = output == "label" and not has_rows
    sides = _sides(first, second, git, reading, is_of_answers)
    if isinstance(sides, list):
        return _diff_of_files(sides, reading, assumed, tolerance, budget)
    models, effect = assumed.by_both(*sides), None
    check_comparable(*models, output, tolerance)
    if has_rows:
        from rulegen.execute.changed_rows import measure
        from rulegen.learn.segments import learn_segments

        alike, table = Tolerance(tolerance), given_in(SourceOptions, options)
        effect = measure(models, data, id, target, task, output, alike, table, learn_segments)
    found = compare(*models, output, tolerance, budget, effect)
    files = _code_files(first, second) if found.same and is_of_answers else []
    if len({*map(read_bytes, files)}) < 2:
        return found
    if all(model.origin.dialect for model in models):
        from rulegen.revisions.pairing import pair_rules

        # A subquery or a join may give the same CASE other values.
        pair = _files(files, reading)
        if all(x and x.is_query for x in pair) and pair_rules([pair], None).changed_outside:
            note = "The queries around the CASEs differ too, and were not compared."
            logging.getLogger("rulegen").warning(note)
    return with_other_outputs(found, budget)


def _code_files(*named: object) -> list[Path]:
    sides = [x for each in named for x in (each if isinstance(each, list | tuple) else [each])]
    paths = [Path(x) for x in sides if isinstance(x, str | os.PathLike)]
    return [path for path in paths if path.suffix.lower() in IMPORTERS]


def _sides(
    first: Model | PathLike | Sequence[PathLike] | None,
    second: Model | PathLike | None,
    git: str | None,
    reading: LoadOptions,
    is_of_answers: bool,
) -> "tuple[Model, Model] | list[FilePair]":
    """Two models or, if there may be more to compare, the files that differ."""
    named: list[Any] = [*first, second] if isinstance(first, list | tuple) else [first, second]
    given = [each for each in named if each is not None]
    paths = [Path(each) for each in given if isinstance(each, str | os.PathLike)]
    for each in given:
        if isinstance(each, str):
            refuse_url(each)
    if git is not None and len(paths) < len(given):
        raise RulegenError(f"{option('git')} takes the paths of files and folders, not models.")
    if git is None and len(given) != 2:
        raise RulegenError(
            f"Give two models, rule files or folders, or a revision with {option('git')}."
        )
    folders = [path for path in paths if path.is_dir()]
    if git is None and not folders:
        return _models_or_files(given, reading, is_of_answers)
    if not is_of_answers:
        raise RulegenError(
            f"{option('data')}, {option('database')} and {option('output')} are for two models or "
            "rule files. Name the two files."
        )
    if git is not None:
        from rulegen.revisions.git import changed_in_git

        return changed_in_git(git, paths, reading.get("dialect"))
    if len(folders) < 2:
        other = next(x for x in given if isinstance(x, Model) or Path(x) not in folders)
        raise RulegenError(f"{folders[0]} is a folder, but {other} is not. Give two of a kind.")
    from rulegen.revisions.changed_files import changed_in_folders

    return changed_in_folders(folders[0], folders[1], reading.get("dialect"))


def _models_or_files(
    given: Sequence[Model | PathLike], reading: LoadOptions, is_of_answers: bool
) -> "tuple[Model, Model] | list[FilePair]":
    """Files are taken CASE by CASE unless each is one model, with no CASE left out of it."""
    paths = [Path(each) for each in given if not isinstance(each, Model)]
    suffixes = {path.suffix.lower() for path in paths}
    may_scan = is_of_answers and len(paths) == 2 and suffixes <= {".sql", ".py", ".json"}
    if suffixes == {".sql"} and len(paths) == 2 and not reading.get("dialect"):
        from rulegen.linting.project import Projects

        reading = reading | {"dialect": Projects().of(paths[1]).settings.dialect}
    try:
        old, new = (x if isinstance(x, Model) else load(x, **reading) for x in given)
    except RulegenError:
        # A model has no name to be paired by, so the user must choose its CASE.
        may_pair = may_scan and ".json" not in suffixes
        if may_pair and (pair := _files(paths, reading)).is_readable(
            reading.get("alias") or reading.get("function")
        ):
            return [pair]
        raise
    if may_scan and ".sql" in suffixes and not reading.get("alias"):
        pair = _files(paths, reading)
        if any(x and not m.is_additive and x.has_several_cases for x, m in zip(pair, (old, new))):
            return [pair]
    return old, new


def _files(paths: Sequence[Path], reading: LoadOptions) -> "FilePair":
    from rulegen.revisions.changed_files import named_files

    return named_files(paths, reading.get("dialect"))


def _diff_of_files(
    files: "list[FilePair]", reading: LoadOptions, assumed: Assumed, tolerance: float, budget: int
) -> "FilesDiff":
    from rulegen.revisions.files_diff import compare_files

    def compared(first: Model, second: Model) -> Diff:
        return compare(*assumed.where_known(first, second), tolerance=tolerance, budget=budget)

    Tolerance(tolerance)
    found = compare_files(files, compared, reading.get("alias") or reading.get("function"))
    assumed.warn_of_unused()
    return found
