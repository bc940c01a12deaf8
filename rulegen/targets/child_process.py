"""Run an emitted module on rows, in a child process."""

import json
import re
from pathlib import Path
from typing import NamedTuple

from rulegen.errors import RulegenError

_MOST_SECONDS = 600
_TRACEBACK_END = re.compile(r"^\w*Error\b.*", re.MULTILINE)
_COMPILER_ERROR = re.compile(r"(?:\.go:|\.(?:java|c):(?=[\d:]+ (?:fatal )?error))(\d+:.*)")


class Raised(NamedTuple):
    """What a row gave in place of an answer."""

    message: str


class ModuleError(RulegenError):
    """The module does not load."""


def run_driver(command: list[str], rows: bytes, folder: Path) -> list[object]:
    """The driver is given the paths of its rows and of its results.

    It writes a JSON list that has, for each row, [result] or the text of an error.
    """
    source, results = folder / "rows", folder / "results"
    source.write_bytes(rows)
    run_process([*command, str(source), str(results)], writes=results)
    return [_result(outcome) for outcome in json.loads(results.read_bytes())]


def run_process(command: list[str], folder: Path | None = None, writes: Path | None = None) -> None:
    import subprocess  # Only `verify` waits for it.

    try:
        done = subprocess.run(
            command,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_MOST_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise ModuleError(f"it was still running after {_MOST_SECONDS} seconds") from None
    if done.returncode or (writes and not writes.exists()):
        said = done.stderr.decode(errors="replace")
        errors = _TRACEBACK_END.findall(said)[-1:]
        errors += [f"line {error}" for error in _COMPILER_ERROR.findall(said)]
        raise ModuleError(errors[0] if errors else f"it exited with status {done.returncode}")


def _result(outcome: object) -> object:
    match outcome:
        case [{"bigint": digits}]:
            return int(digits)
        case [list(pairs)] if all(isinstance(pair, list) and len(pair) == 2 for pair in pairs):
            return dict(pairs)
        case [result]:
            return result
    return Raised(str(outcome))
