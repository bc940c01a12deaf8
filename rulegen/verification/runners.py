"""Run a deployed file on rows: Python and JavaScript in a child process."""

import json
import math
import pickle
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from rulegen.errors import RulegenError
from rulegen.ir.evaluate import Row

_MOST_SECONDS = 600
_EXPORTS = re.compile(r"^\s*export\b", re.MULTILINE)

# Each reads the module, the function's name and the rows, and writes [result] or an error for each.
_PYTHON_DRIVER = """
import json, pickle, runpy, sys

module, name, rows, out = sys.argv[1:]
function = runpy.run_path(module)[name]

def attempt(row):
    try:
        result = function(row)
    except (Exception, SystemExit) as error:
        return f"{type(error).__name__}: {error}"
    return [list(result.items()) if isinstance(result, dict) else result]

with open(rows, "rb") as source:
    text = json.dumps([attempt(row) for row in pickle.load(source)], default=repr)
with open(out, "w") as results:
    results.write(text)
"""
_NODE_DRIVER = """
import { readFileSync, writeFileSync } from "node:fs";
import { pathToFileURL } from "node:url";

const [file, name, rows, out] = process.argv.slice(1);
const loaded = await import(pathToFileURL(file));
const decide = loaded[name] ?? loaded.default?.[name];
if (!decide) throw new Error(`it exports no ${name}`);

function attempt(pairs) {
  const values = pairs.map(([key, value]) => [key, Array.isArray(value) ? Number(value) : value]);
  try {
    const result = decide(Object.fromEntries(values));
    if (result === undefined || Number.isNaN(result)) return `it returned ${result}`;
    if (typeof result === "bigint") return [{ bigint: String(result) }];
    return [result && typeof result === "object" ? Object.entries(result) : result];
  } catch (error) {
    return String(error);
  }
}

writeFileSync(out, JSON.stringify(JSON.parse(readFileSync(rows, "utf8")).map(attempt)));
"""


class Raised(NamedTuple):
    """What a row gave in place of an answer."""

    message: str


class ModuleError(RulegenError):
    """The module does not load."""


def run_python(module: Path, name: str, rows: Sequence[Row]) -> list[object]:
    # Isolated and without site-packages, so that the module has the standard library alone.
    command = [sys.executable, "-I", "-S", "-B", "-c", _PYTHON_DRIVER, str(module)]
    with tempfile.TemporaryDirectory() as folder:
        return _run([*command, name], pickle.dumps(rows), Path(folder))


def run_javascript(module: Path, name: str, rows: Sequence[Row]) -> list[object]:
    if (node := shutil.which("node")) is None:
        raise RulegenError(f"Cannot run {module}: node is not on the PATH. Install Node.js.")
    encoded = json.dumps([[(key, _as_json(value)) for key, value in row.items()] for row in rows])
    with tempfile.TemporaryDirectory() as folder:
        # Node decides what a .js file is by a package.json that may lie only where it is deployed.
        guessed = ".mjs" if _EXPORTS.search(module.read_text("utf-8-sig")) else ".cjs"
        copy = Path(folder, f"rules{module.suffix.lower().replace('.js', guessed)}")
        shutil.copyfile(module, copy)
        command = [node, "--input-type=module", "-e", _NODE_DRIVER, str(copy)]
        return _run([*command, name], encoded.encode(), Path(folder))


def _run(command: list[str], rows: bytes, folder: Path) -> list[object]:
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


def _as_json(value: object) -> object:
    if isinstance(value, float) and not math.isfinite(value):
        return [json.dumps(value)]
    return value.isoformat() if isinstance(value, datetime) else value


def _result(outcome: object) -> object:
    match outcome:
        case [{"bigint": digits}]:
            return int(digits)
        case [list(pairs)] if all(isinstance(pair, list) and len(pair) == 2 for pair in pairs):
            return dict(pairs)
        case [result]:
            return result
    return Raised(str(outcome))
