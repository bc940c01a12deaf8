"""Run an emitted module on rows, in a child process."""

import json
import re
from pathlib import Path
from typing import NamedTuple

from rulegen.errors import RulegenError

_MOST_SECONDS = 600


class Raised(NamedTuple):
    """What a row gave in place of an answer."""

    message: str


class ModuleError(RulegenError):
    """The module does not load."""


def run_driver(command: list[str], rows: bytes, folder: Path) -> list[object]:
    """The driver is given the paths of its rows and of its results.

    It writes a JSON list that has, for each row, [result] or the text of an error.
    """
    import subprocess  # Only `verify` waits for it.

    source, results = folder / "rows", folder / "results"
    source.write_bytes(rows)
    try:
        done = subprocess.run(
            [*command, source, results],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_MOST_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise ModuleError(f"it was still running after {_MOST_SECONDS} seconds") from None
    if done.returncode or not results.exists():
        errors = re.findall(r"^\w*Error\b.*", done.stderr.decode(errors="replace"), re.MULTILINE)
        raise ModuleError(errors[-1] if errors else f"it exited with status {done.returncode}")
    return [_result(outcome) for outcome in json.loads(results.read_bytes())]


def _result(outcome: object) -> object:
    match outcome:
        case [{"bigint": digits}]:
            return int(digits)
        case [list(pairs)] if all(isinstance(pair, list) and len(pair) == 2 for pair in pairs):
            return dict(pairs)
        case [result]:
            return result
    return Raised(str(outcome))
