"""`lint`."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from rulegen.api.arguments import public
from rulegen.collector import collector_paused
from rulegen.errors import RulegenError
from rulegen.files import PathLike, refuse_url, write_files
from rulegen.frontends.source import read_text
from rulegen.linting.checking import FileCheck, check_copies, kind_of, scanner
from rulegen.linting.findings import LintFinding
from rulegen.linting.lint_result import LintResult, Skipped
from rulegen.linting.monotonic import Constraints
from rulegen.linting.project import Projects, find_files
from rulegen.linting.repeats import counted
from rulegen.options import DialectName, as_list


@public
def lint(
    paths: PathLike | Sequence[PathLike],
    *,
    dialect: DialectName | None = None,
    fix: bool = False,
    increasing: Sequence[str] = (),
    decreasing: Sequence[str] = (),
    positive: object = None,
    ordered: Mapping[str, Sequence[str]] | None = None,
) -> LintResult:
    """Find the dead arms, holes and other mistakes in every SQL CASE and rule-like Python function.

    Args:
        paths: Files, and folders to search for .sql and .py files. Nothing is executed.
        dialect: The engine that the SQL is for. By default, as pyproject.toml says, or standard.
        fix: Remove, in place, the dead arms that give the same answer as those that hide them.
        increasing: Columns in which no answer may fall as the value rises.
        decreasing: Columns in which no answer may rise.
        positive: For those two, the label that counts as high.
        ordered: For those two, a text column's categories, lowest first.

    Returns:
        The findings, and what could not be checked.

    Example:
        >>> print(rulegen.lint("samples/emitted/golf.json"), end="")
        Checked 1 model in 1 file: 0 errors, 0 notes.
    """
    named = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if not named:
        raise RulegenError("There is nothing to check. Give at least one file or folder.")
    for each in named:
        refuse_url(each)
    projects = Projects()
    constraints = Constraints(as_list(increasing), as_list(decreasing), positive, ordered or {})
    files = find_files(map(Path, named), projects)
    checks: list[FileCheck] = []
    unread: list[Skipped] = []
    fixed: list[LintFinding] = []
    changed: dict[Path, bytes] = {}
    suppressed = 0
    for path in files:
        project = projects.of(path)
        try:
            text = read_text(path, limited=kind_of(path) != "model")
        except RulegenError as error:
            if "skipped" in project.ignored(path):
                suppressed += 1
            else:
                unread.append(Skipped(path.as_posix(), 1, str(error)))
            continue
        scan = scanner(path, dialect or project.settings.dialect)
        with collector_paused():
            check = FileCheck(path, text, scan, project.ignored(path), constraints)
            if fix:
                check, removed = check.fixed()
                fixed += removed
        if check.text != text:
            changed[path] = check.encoded()
        checks.append(check)
    constraints.require_all_found()
    write_files(changed)
    with collector_paused():
        check_copies(checks)
    by_kind = Counter[str]()
    for check in checks:
        by_kind[kind_of(check.path)] += sum(rules.size for rules, _ in check.checked)
    return LintResult(
        len(checks),
        by_kind.total(),
        counted([finding for check in checks for finding in check.findings]),
        [*unread, *(skip for check in checks for skip in check.skipped)],
        suppressed + sum(check.suppressed for check in checks),
        fixed,
        dict(sorted((+by_kind).items())),
    )
