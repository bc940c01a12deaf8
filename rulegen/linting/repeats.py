"""Tell which findings are one pattern, so that it can be reported once."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence

from msgspec.structs import replace

from rulegen.ir.conditions import Condition, In
from rulegen.linting.findings import LintFinding

# Fewer are read more quickly one by one.
_LEAST_REPEATS = 3
_LINES = re.compile(r"lines? \d+(?:(?:, | and )[\d,]+(?: more)?)*")
_NAME = re.compile(r"('(?:[^']|'')*')|\b[^\W\d][\w.]*+(?!\()")


def patterns(findings: Sequence[LintFinding]) -> list[list[LintFinding]]:
    """The findings in order, each with its later repeats.

    Repeats have the same message in one file, or differ only in their place and their columns.
    """
    causes = [(each.file, each.message) for each in findings]
    by_cause = Counter(causes)
    keys = [
        cause if by_cause[cause] >= _LEAST_REPEATS else _pattern(each)
        for each, cause in zip(findings, causes)
    ]
    counts, groups = Counter(keys), defaultdict[Hashable, list[LintFinding]](list)
    for number, (finding, key) in enumerate(zip(findings, keys)):
        groups[key if counts[key] >= _LEAST_REPEATS else number].append(finding)
    return [*groups.values()]


def counted(findings: Sequence[LintFinding]) -> list[LintFinding]:
    """The findings, each with the number of its `repeats`."""
    sizes = {id(each): len(group) for group in patterns(findings) for each in group}
    return [replace(each, repeats=sizes[id(each)]) for each in findings]


def _pattern(finding: LintFinding) -> Hashable:
    is_general = finding.code not in ("drifted-copy", "not-monotonic")
    message = _nameless(_LINES.sub("", finding.message)) if is_general else finding.message
    # Where no other arm is the cause, the form of the test is, whatever its values.
    with_values = bool(_LINES.search(finding.message))
    return finding.code, finding.severity, message, _shape(finding.condition, with_values)


def _shape(condition: Condition, with_values: bool) -> Hashable:
    if not isinstance(condition, In):
        return type(condition), *(_shape(part, with_values) for part in condition.parts)
    if with_values:
        return _nameless(condition.feature), condition.values
    return _NAME.sub("_", condition.feature), condition.values.empty


def _nameless(text: str) -> str:
    return _NAME.sub(lambda found: found[1] or "_", text)
