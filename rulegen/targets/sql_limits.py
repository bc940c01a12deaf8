"""What is too large for an engine, and what would fit."""

import re
from collections.abc import Iterable

from rulegen.errors import RulegenError, command, command_line_terms, option
from rulegen.ir.model import Model
from rulegen.syntax.dialects import Dialect

_NAME_OR_CONSTANT = r"""'(?:[^']|'')*'|"[^"]*"|\[[^][]*\]|\b(?:\d|_r\d|rulegen_)[\w.]*"""
_OPERAND = re.compile(_NAME_OR_CONSTANT)
_LIST_OR_OPERAND = re.compile(rf" IN \(((?:'[^']*'|[^'()])*)\)|{_NAME_OR_CONSTANT}|(?:TRY)?\(|\)")
# Calling a part that is compiled by itself takes about as much code as this many operands.
OPERANDS_A_PART = 50
# The rules that pruning keeps may be the longer ones.
_MARGIN = 0.8


class TooLarge(RulegenError):
    """Only a `share` of the model would fit."""

    def __init__(self, cause: str, model: Model, share: float) -> None:
        self.cause, self.pruning = cause, pruning(model, share)
        super().__init__(f"{cause} Make the model smaller with: {self.pruning}")


def pruning(model: Model, share: float) -> str:
    """The command that leaves no more than a share of the model."""
    if model.is_additive:
        tests = max(1, int(_MARGIN * share * model.n_tests))
        return command("prune RULES", data="DATA", max_tests=tests, writes=True)
    leaves = max(1, int(_MARGIN * share * len(model.tree.leaves)))
    return command("prune RULES", max_leaves=leaves, writes=True)


def check_width(columns: int, dialect: Dialect, is_stored: bool = False) -> None:
    """A view or a table `is_stored`."""
    most = (is_stored and dialect.most_stored_columns) or dialect.most_columns
    if most and columns > most:
        where = " in a view or a table" if most != dialect.most_columns else ""
        raise RulegenError(
            f"This SQL has {columns:,} columns, and {dialect.title} accepts {most:,}{where}. "
            f"Choose another {option('output')}."
        )


def check_length(text: str, model: Model, dialect: Dialect, is_view: bool) -> None:
    size, most = len(text.encode()), (is_view and dialect.most_view_bytes) or dialect.most_bytes
    if most and size > most:
        where = " in a view" if most != dialect.most_bytes else ""
        cause = f"This SQL takes {size:,} bytes, and {dialect.title} accepts {most:,}{where}."
        raise TooLarge(cause, model, most / size)


def check_arms(depths: Iterable[int], model: Model, dialect: Dialect) -> None:
    """`depths` has how deep each WHEN of a CASE is nested, in order."""
    passed, longest = list[int](), 0
    for depth in depths if dialect.most_arms else ():
        passed[depth:] = [passed[depth] + 1 if passed[depth:] else 1]
        longest = max(longest, sum(passed))
    if (most := dialect.most_arms) and longest > most:
        cause = f"A row may pass {longest:,} WHENs, and {dialect.title} can compile {most:,}."
        raise TooLarge(cause, model, most / longest)


def check_operands(expressions: Iterable[str], model: Model, dialect: Dialect) -> None:
    if not (most := dialect.most_operands):
        return
    count = max(count_operands(text, dialect) for text in expressions)
    if count > most:
        cause = (
            f"One expression of this SQL has {count:,} names and constants, and {dialect.title} "
            f"can be relied on for {most:,}."
        )
        raise TooLarge(cause, model, most / count)


def count_operands(text: str, dialect: Dialect) -> int:
    """The names and constants of the expression, or of its largest part that is compiled apart."""
    counts, brackets, largest = [0], list[bool](), 0
    for found in _LIST_OR_OPERAND.finditer(text):
        if members := found[1]:
            counts[-1] += dialect.list_operands or len(_OPERAND.findall(members))
        elif found[0] in ("(", "TRY("):
            brackets.append(found[0] != "(")
            counts += [0] * brackets[-1]
        elif found[0] != ")":
            counts[-1] += 1
        elif brackets and brackets.pop():
            largest = max(largest, counts.pop())
            counts[-1] += OPERANDS_A_PART
    return max(largest, *counts)


def size_notes(size: int, model: Model, dialect: Dialect) -> list[str]:
    """What the header of a statement of so many bytes must say."""
    with command_line_terms():
        return [
            note.format(10 ** len(str(2 * size)), prune=pruning(model, most / size))
            for most, note in dialect.size_notes.items()
            if size > most
        ]
