"""Say what became of one CASE or function."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Literal

from msgspec import Struct

from rulegen.diffing.diff import Diff
from rulegen.diffing.diff_report import describe_renaming, describe_rewriting
from rulegen.diffing.other_outputs import with_other_outputs
from rulegen.errors import RulegenError, option
from rulegen.frontends.found import FoundRules, Unread
from rulegen.frontends.registry import import_rules
from rulegen.frontends.source import excerpt, split_lines
from rulegen.ir.model import Model
from rulegen.ir.overrides import lifted
from rulegen.ir.renaming import respelt
from rulegen.linting.checking import kind_of
from rulegen.revisions.changed_files import FilePair, RuleFile
from rulegen.revisions.pairing import Match, Version
from rulegen.solver.search import DEFAULT_BUDGET
from rulegen.syntax.wording import and_list

Status = Literal["changed", "renamed", "added", "removed", "undecided", "same"]
Compare = Callable[[Model, Model], Diff]
_ANOTHER = {
    "label": "another answer",
    "score": "another score",
    "probabilities": "other probabilities",
}


class CaseDiff(Struct, frozen=True):
    """What became of one CASE, rule function or model.

    Attributes:
        file, line: where it is in the newer text or, if it was removed, where it would be.
        status: same, changed, renamed, added, removed or undecided.
        name: the column that it gives or is part of, or the function. It may be empty.
        message: the verdict in words.
        old_file, old_line: where it was. None if it is new.
        edited: its text changed, in more than spacing, comments and letter case.
        renamed: the new name of each column that has one.
        diff: the comparison of its two versions, if one was made.
    """

    file: str
    line: int
    status: Status
    name: str
    message: str
    old_file: str | None = None
    old_line: int | None = None
    edited: bool = True
    renamed: Mapping[str, str] = {}
    diff: Diff | None = None


def judge(match: Match, files: FilePair, compare: Compare) -> CaseDiff:
    """`files` are those of the newer rules or, if there are none, of the older."""
    old, new = match
    last = new or old
    assert last
    file, line = last.file.name, last.line
    if new is None and files.new:
        file, line = files.new.name, _line_after(last, files.new)
    name = last.found.written.name
    before = old.file.name if old else None, old.line if old else None
    if not (old and new):
        status, message = _unpaired(last, new is not None, files.old if new else files.new)
        return CaseDiff(file, line, status, name, message, *before)
    status, message, diff = _verdict(old, new, compare)
    renamed = dict(diff.renamed) if diff and status == "renamed" else {}
    if old.name and new.name and old.name != new.name:
        status = "renamed" if status == "same" else status
        message += f" It was called {old.found.written.name}."
    if old.file is not files.old:
        message += f" It was in {old.file.name}."
    edited = old.text != new.text or not new.text
    return CaseDiff(file, line, status, name, message, *before, edited, renamed, diff)


def _unpaired(version: Version, is_new: bool, other: RuleFile | None) -> tuple[Status, str]:
    found, subject = version.found, "newer" if is_new else "older"
    if isinstance(found, Unread) and found.span is None:
        return "undecided", f"The {subject} file cannot be read. {found.reason}"
    name = re.escape(found.written.name.rpartition(".")[2])
    is_function = kind_of(version.file.path) == "function"
    if other and is_function and re.search(rf"\bdef {name}\s*\(", other.text):
        return "undecided", f"Only its {subject} version does nothing but choose an answer."
    return ("added", "It is new.") if is_new else ("removed", f"It was on line {version.line}.")


def _verdict(old: Version, new: Version, compare: Compare) -> tuple[Status, str, Diff | None]:
    was, now = old.found.written, new.found.written
    if moved := [tag for tag, key in now.tags.items() if was.tags.get(tag, key) != key]:
        cause = f"The Jinja that gives {excerpt(moved[0])} its value changed"
        return "undecided", f"{cause}. Compare what `dbt compile` makes of each.", None
    if was.text and was.text == now.text:
        return "same", "Its text is the same.", None
    if was.statements != now.statements:
        cause = "The Jinja statements in it changed"
        return "undecided", f"{cause}. Compare what `dbt compile` makes of each.", None
    for found, subject in ((new.found, "newer"), (old.found, "older")):
        if isinstance(found, Unread):
            reason = f"Its {subject} text cannot be read. {found.reason}"
            return "undecided", reason, None
    first, second = _readings(old, new)
    try:
        diff = compare(first.model, second.model)
        if "model" not in (kind_of(old.file.path), kind_of(new.file.path)):
            diff = with_other_outputs(diff, DEFAULT_BUDGET)
    except RulegenError as error:
        return "undecided", str(error), None
    gave, gives = (", ".join(x.origin.outputs) or "label" for x in (diff.first, diff.second))
    if diff.same and gave != gives and old.file.path.suffix == new.file.path.suffix != ".json":
        return "undecided", f"The labels are the same, but it gave {gave} and now {gives}.", diff
    return *_meaning(diff, first.is_exact and second.is_exact), diff


def _meaning(diff: Diff, is_exact: bool) -> tuple[Status, str]:
    if (diff.same or diff.renamed) and not is_exact:
        return "undecided", "No difference was found, but part of it cannot be followed."
    if diff.same:
        rows = "row that keeps to the assumptions" if diff.limits_rows else "row"
        proved = f"It was rewritten, and is proved to give the same answer on every {rows}."
        was, now = (float in map(type, model.answers()) for model in (diff.first, diff.second))
        typed = " Its type may have changed, as from 1 to 1.0, which matters to a division."
        return "same", proved + typed * (was != now)
    if diff.renamed:
        return "renamed", f"It has the same logic, with {describe_renaming(diff)}."
    if diff.rewritten:
        return "undecided", describe_rewriting(diff)
    if diff.renaming:
        lead = f"It reads {describe_renaming(diff)}."
        return "changed", f"{lead} Even if only the names changed, some rows get another answer."
    if diff.same is False:
        return "changed", f"Some rows get {_ANOTHER[diff.output]}."
    if diff.exceptions:
        return "undecided", f"It may differ where {and_list(diff.exceptions)}."
    return "undecided", f"The search ran out of budget. Raise {option('budget')}."


def _readings(*versions: Version) -> list[FoundRules]:
    """What `lint` reads of a function is not exact, so both are imported if both can be."""
    found = [x.found for x in versions if isinstance(x.found, FoundRules)]
    with suppress(RulegenError):
        return [*map(_imported, versions, found)]
    return [rules._replace(model=_as_labelled(rules)) for rules in found]


def _as_labelled(rules: FoundRules) -> Model:
    """Without the marks of position, which would tell an expression from itself a line lower."""
    names, seen = dict[str, str](), Counter[str]()
    for name in rules.model.schema:
        seen[label := rules.labels.get(name, name)] += 1
        names[name] = label if seen[label] == 1 else f"{label}  # {seen[label]}"

    def respell(name: str) -> str:
        return names.get(name, name)

    return respelt(rules.model, respell, respell)


def _imported(version: Version, rules: FoundRules) -> FoundRules:
    file, name = version.file, rules.written.name
    if rules.is_exact or kind_of(file.path) != "function":
        return rules
    if sum(other.written.name == name for other in file.found) > 1:
        raise RulegenError(f"Two functions are called {name}.")
    return FoundRules(lifted(import_rules(file.path, file.text, {"function": name})))


def _line_after(removed: Version, file: RuleFile) -> int:
    """The line of the newer file that follows the last one to survive from before the rules."""
    if removed.found.span is None:
        return 1
    lines = [line.strip() for line in split_lines(file.text.rstrip())]
    before = (x.strip() for x in reversed(split_lines(removed.file.text)[: removed.line - 1]))
    return next((min(lines.index(x) + 2, len(lines)) for x in before if lines.count(x) == 1), 1)
