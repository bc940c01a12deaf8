"""What is too large for an engine, and what would fit."""

import re
from collections.abc import Iterable

from rulegen.errors import RulegenError, command, command_line_terms, option
from rulegen.ir.model import Model
from rulegen.syntax.dialects import Dialect

_NAME_OR_CONSTANT = r"""'(?:[^']|'')*'|"[^"]*"|\[[^][]*\]|\b(?:\d|_r\d|rulegen_)[\w.]*"""
_OPERAND = re.compile(_NAME_OR_CONSTANT)
_LIST_OR_OPERAND = re.compile(rf" IN \(((?:'[^']*'|[^'()])*)\)|{_NAME_OR_CONSTANT}")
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


def check_operands(expressions: Iterable[str], model: Model, dialect: Dialect) -> None:
    if not (most := dialect.most_operands):
        return
    count = max(_operands(text, dialect) for text in expressions)
    if count > most:
        cause = (
            f"One expression of this SQL has {count:,} names and constants, and {dialect.title} "
            f"can be relied on for {most:,}."
        )
        raise TooLarge(cause, model, most / count)


def _operands(text: str, dialect: Dialect) -> int:
    return sum(
        (dialect.list_operands or len(_OPERAND.findall(members))) if members else 1
        for members in _LIST_OR_OPERAND.findall(text)
    )


def size_notes(size: int, model: Model, dialect: Dialect) -> list[str]:
    """What the header of a statement of so many bytes must say."""
    with command_line_terms():
        return [
            note.format(10 ** len(str(2 * size)), prune=pruning(model, most / size))
            for most, note in dialect.size_notes.items()
            if size > most
        ]
