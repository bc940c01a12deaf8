"""A Parquet file, or a folder of them as Spark, Hive, DuckDB and pandas write it."""

import logging
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from rulegen.data.cells import plain_values
from rulegen.data.header_row import TableFile
from rulegen.errors import RulegenError, listing, option

_BATCH_ROWS = 1 << 16
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
# These keep deleted and replaced rows in their folders, and a log that says which files count.
_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}


def open_parquet(name: str, path: Path) -> TableFile:
    parts = _parts(name, path) if path.is_dir() else [path]
    schema = _common_schema(name, parts)
    keys = _partition_keys(name, [part.relative_to(path) for part in parts], schema.names)
    header = [*schema.names, *keys]
    types = [*schema.types, *(values.type for values in keys.values())]

    def batches(positions: Sequence[int]) -> Iterator[list[Any]]:
        names, any_rows = [header[position] for position in positions], False
        stored = [column for column in names if column not in keys]
        for index, part in enumerate(parts):
            with _open(part) as file:
                for batch in file.iter_batches(_BATCH_ROWS, columns=stored):
                    any_rows = True
                    yield [
                        pa.repeat(keys[column][index], batch.num_rows)
                        if column in keys
                        else batch[column].cast(types[position])
                        for position, column in zip(positions, names)
                    ]
        if not any_rows:
            yield [pa.array([], types[position]) for position in positions]

    return TableFile(header, batches, typed=True, from_text=range(len(schema), len(header)))


def _open(path: Path) -> Any:
    # In nanoseconds, the default, INT96 timestamps outside the years 1677 to 2262 wrap around.
    return pq.ParquetFile(
        path, pre_buffer=False, buffer_size=1 << 20, coerce_int96_timestamp_unit="us"
    )


def _parts(name: str, folder: Path) -> list[Path]:
    """The folder's Parquet files, with part-2 before part-10."""
    for pattern, kind in _LOGS.items():
        if any(folder.glob(pattern)):
            raise RulegenError(
                f"{name} is a {kind} table, whose files may hold deleted rows. Export it as plain "
                f"Parquet, or read it through its engine with {option('database')}."
            )

    def fail(error: OSError) -> None:
        raise error

    parts: list[Path] = []
    others: list[Path] = []
    for root, folders, files in os.walk(folder, onerror=fail, followlinks=True):
        folders[:] = [each for each in folders if "=" in each or not _is_hidden(each)]
        for file in (Path(root, each) for each in files if not _is_hidden(each)):
            (parts if _is_parquet(file) else others).append(file)
    if not parts:
        raise RulegenError(f"{name} is a folder with no Parquet files. Name a file in it instead.")
    if others:
        skipped = listing(sorted(str(file.relative_to(folder)) for file in others), most=3)
        logging.getLogger("rulegen").warning(f"Skipped what is not Parquet in {name}: {skipped}.")
    return sorted(parts, key=lambda part: (_with_padded_numbers(str(part)), part))


def _is_hidden(name: str) -> bool:
    """Writers name their markers, checksums and unfinished files so: _SUCCESS, .part-0.crc."""
    return name.startswith(("_", "."))


def _is_parquet(path: Path) -> bool:
    if path.suffix.lower() == ".parquet":
        return True
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


def _with_padded_numbers(text: str) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(20), text)


def _common_schema(name: str, parts: Sequence[Path]) -> Any:
    schemas = []
    for part in parts:
        with _open(part) as file:
            schemas.append(file.schema_arrow)
        if odd := {*schemas[0].names} ^ {*schemas[-1].names}:
            raise RulegenError(
                f"The files of {name} are not one table: only one of {parts[0].name} and "
                f"{part.name} has {listing(sorted(odd))}. Give a folder whose files have the same "
                "columns."
            )
    if all(schema.equals(schemas[0]) for schema in schemas):
        return schemas[0]
    try:
        return pa.unify_schemas(schemas, promote_options="permissive")
    except pa.ArrowException as error:
        raise RulegenError(
            f"The files of {name} differ in a column's type ({error}). Write them with one schema."
        ) from error


def _partition_keys(name: str, parts: Sequence[Path], stored: Sequence[str]) -> dict[str, Any]:
    """The columns that folder names such as year=2024 give, with a value for each file.

    Arrow's own inference is not used, since it reads zip=01234 as 1234.
    """
    found = [
        {
            unquote(key): unquote(value)
            for key, value in (each.split("=", 1) for each in part.parent.parts if "=" in each)
        }
        for part in parts
    ]
    for part, pairs in zip(parts, found):
        if pairs.keys() != found[0].keys():
            raise RulegenError(
                f"In {name}, {parts[0]} and {part} are not partitioned by the same columns. Move "
                "the file that does not belong."
            )
    return {
        key: plain_values(
            pa.array([None if at[key] == _NULL_PARTITION else at[key] for at in found], pa.string())
        )
        for key in found[0]
        if key not in stored
    }
