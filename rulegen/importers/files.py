"""The text of rule files, and errors that point into it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rulegen.errors import RulegenError

MAX_MEGABYTES = 20


class LineError(RulegenError):
    """A fault on one line of a text, found by code that does not know the file's name."""

    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Start the message of any error in the block with the file, and the line if it has one."""
    try:
        yield
    except RulegenError as error:
        place = f"{path}, line {error.line}" if isinstance(error, LineError) else path
        raise RulegenError(f"{place}: {error}") from None


def read_text(path: Path, limited: bool = True) -> str:
    """A UTF-8 file's text. Line ends stay as they are, since a SQL string may hold one."""
    try:
        if limited and path.stat().st_size > MAX_MEGABYTES * 2**20:
            raise RulegenError(
                f"{path} is over {MAX_MEGABYTES} MB, the most that is read as rules. "
                "Use the model (.json) that it was made from, or cut it down to the rules."
            )
        return path.read_bytes().decode("utf-8-sig")
    except OSError as error:
        raise RulegenError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise RulegenError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def split_lines(text: str) -> list[str]:
    """Unlike `str.splitlines`, only where Python and SQL count a line as ending."""
    return re.split("\r\n?|\n", text)


def excerpt(code: str, most: int = 60) -> str:
    """Code for a message: on one line, and cut short."""
    flat = " ".join(code.split())
    return f"`{flat}`" if len(flat) <= most else f"`{flat[:most]}...`"
