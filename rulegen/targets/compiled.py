"""Compile typed files together with a driver, and run them on rows.

The driver reads words from one file: for each typed file the number of its rows, and then each
row's fields. It writes a line of words for each row to another. A word is `-` if it is missing, or
else a letter for its type and then the value: see `_word`. A line that starts with `!` is an error.
"""

import math
import shutil
import struct
import tempfile
from collections.abc import Callable, Sequence
from datetime import date, datetime
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from rulegen.errors import RulegenError
from rulegen.ir.reference import Row
from rulegen.ir.schema import to_seconds
from rulegen.syntax.header import read_options
from rulegen.targets.child_process import ModuleError, Raised, run_process
from rulegen.targets.language import Language
from rulegen.targets.signature import Field, Signature
from rulegen.targets.templates import render


class Job(NamedTuple):
    """The text of a file, its `name` option, and the rows to run it on."""

    text: str
    name: str
    rows: Sequence[Row]


class Toolchain(NamedTuple):
    """The commands run in a temporary folder.

    driver: a template, which is given `files`.
    place: from a file's number, name and text, the path and the text of the copy to compile.
    build: the command that compiles those paths, of which the driver's is first.
    """

    language: Language
    driver: str
    place: Callable[[int, str, str], tuple[str, str]]
    build: Callable[[list[str]], list[str]]
    run: list[str]
    needs: str

    def call(self, path: Path, name: str, rows: Sequence[Row]) -> list[object]:
        if shutil.which(compiler := self.build([""])[0]) is None:
            raise RulegenError(
                f"Cannot run {path}: {compiler} is not on the PATH. Install {self.needs}."
            )
        return self.call_all([Job(path.read_text("utf-8-sig", "surrogateescape"), name, rows)])[0]

    def call_all(self, jobs: Sequence[Job]) -> list[list[object]]:
        """In one program, so the functions need names of their own."""
        sources, files, words, signatures = {}, [], [], []
        for number, (text, name, rows) in enumerate(jobs):
            signature, ranked = _recorded(text)
            inputs, results = signature.inputs(self.language), signature.results(self.language)
            path, sources[path] = self.place(number, name, text)
            function = name.rpartition(".")[2]
            files.append(
                {
                    "path": path,
                    "name": function,
                    "inputs": inputs,
                    "results": results,
                    "is_record": signature.is_record,
                }
            )
            words += [str(len(rows)), *(_word(x, row, ranked) for row in rows for x in inputs)]
            signatures.append([x.column for x in results if signature.is_record])
        main = Path(self.driver).stem.capitalize()
        sources = {main: render(self.driver, None, files=files), **sources}
        with tempfile.TemporaryDirectory() as folder:
            for path, text in {**sources, "rows": "\n".join(words)}.items():
                Path(folder, path).parent.mkdir(exist_ok=True)
                Path(folder, path).write_text(text, "utf-8", "surrogateescape")
            run_process(self.build([*sources]), Path(folder))
            run_process([*self.run, "rows", "results"], Path(folder))
            lines = iter(Path(folder, "results").read_bytes().decode(errors="replace").split("\n"))
        return [
            [_result(next(lines), keys) for _ in job.rows] for job, keys in zip(jobs, signatures)
        ]


def _recorded(text: str) -> tuple[Signature, list[str]]:
    """The file's signature, and the columns whose NaN is not missing."""
    header = read_options(text) or {}
    try:
        signature = msgspec.convert([header.get(name) for name in Signature._fields], Signature)
    except msgspec.ValidationError:
        raise ModuleError("its first line, which says how to call it, is not rulegen's") from None
    renames = header.get("rename", {})
    return signature, [renames.get(name, name) for name in header.get("nan_is_largest", ())]


def _word(field: Field, row: Row, ranked: Sequence[str]) -> str:
    """A float is its bits, a date is microseconds since 1970, and text is hexadecimal UTF-8."""
    if field.column not in row:
        raise ModuleError(f"it reads {field.column!r}, which is not a column of the model")
    value: Any = row[field.column]
    if type(value) is float and field.kind in ("number", "ranked"):
        return "f" + struct.pack(">d", value).hex()
    is_nan = isinstance(value, float) and math.isnan(value)
    is_null = value is None or type(value).__name__ in ("NAType", "NaTType")
    if is_null or (is_nan and field.column not in ranked):
        return "-"
    if field.kind == "text":
        return "s" + str(value).encode(errors="surrogatepass").hex()
    if field.kind == "boolean":
        return f"b{bool(value):d}"
    try:
        if field.kind == "date":
            return f"t{_microseconds(value)}"
        return _word(field, {field.column: float(value)}, ranked)
    except (TypeError, ValueError, AttributeError):
        raise ModuleError(f"its {field.column!r} cannot hold {value!r}") from None


def _microseconds(moment: date) -> int:
    if not isinstance(moment, datetime):
        return round(to_seconds(moment)) * 10**6
    return round(to_seconds(moment.replace(microsecond=0))) * 10**6 + moment.microsecond


def _result(line: str, keys: Sequence[str]) -> object:
    if line.startswith("!"):
        return Raised(line[1:])
    values = [_READ[word[0]](word[1:]) for word in line.split()]
    return dict(zip(keys, values)) if keys else values[0]


_READ: dict[str, Callable[[str], object]] = {
    "-": lambda _: None,
    "b": lambda digit: digit == "1",
    "i": int,
    "f": lambda bits: struct.unpack(">d", bytes.fromhex(bits.zfill(16)))[0],
    "s": lambda digits: bytes.fromhex(digits).decode(errors="replace"),
}
