"""Model files of earlier formats, rewritten in the present one."""

from itertools import chain
from typing import Any

import msgspec

Json = dict[str, Any]

_FROM_LIBRARIES = tuple(
    f"imported from {name}" for name in ("scikit-learn", "XGBoost", "LightGBM", "CatBoost")
)
_DIALECTS = {
    "standard SQL": "standard",
    "SQLite": "sqlite",
    "DuckDB": "duckdb",
    "PostgreSQL": "postgres",
    "MySQL and MariaDB": "mysql",
    "Spark": "spark",
    "SQL Server": "tsql",
    "BigQuery": "bigquery",
    "Snowflake": "snowflake",
}


def upgraded(text: str, version: int) -> bytes:
    """Overrides stay where they were, for `overrides.lifted` to move."""
    file = msgspec.json.decode(text)
    for step in (_from_1, _from_2)[version - 1 :]:
        step(file)
    return msgspec.json.encode(file)


def _objects(file: Json, field: str) -> list[Json]:
    """The field itself, checked to be a list of objects."""
    msgspec.convert(file, msgspec.defstruct("File", [(field, list[Json])]))
    objects: list[Json] = file[field]
    return objects


def _from_1(file: Json) -> None:
    for feature in _objects(file, "features"):
        if isinstance(feature.get("opaque"), dict):
            feature["expr"] = {"op": "sql", "text": feature.get("name"), **feature.pop("opaque")}
    for node in _objects(file, "nodes"):
        if line := node.pop("line", None):
            node["span"] = [line]
    file["trees"] = [file.pop("nodes")]


def _from_2(file: Json) -> None:
    # Only the wording of its history said where an imported model came from.
    steps = msgspec.convert(file.get("origin", {}), _Origin).steps
    if any(step.startswith(_FROM_LIBRARIES) for step in steps):
        file["origin"]["fitted"] = True
    if steps and (dialect := _DIALECTS.get(steps[0].removeprefix("imported from "))):
        file["origin"]["dialect"] = dialect
    for feature in _objects(file, "features"):
        if "expr" in feature:
            feature["expr"] = _as_call(feature["expr"])


class _Origin(msgspec.Struct):
    steps: list[str] = []


class _Step(msgspec.Struct):
    """A step of cleaning in format 2."""

    op: str
    operand: Json
    values: list[str | float] = []
    pairs: list[tuple[str, str]] = []
    value: str | float | None = None


def _as_call(expr: object) -> object:
    if not (isinstance(expr, dict) and "operand" in expr):
        return expr
    step = msgspec.convert(expr, _Step)
    constants = [*step.values, *chain(*step.pairs), *[step.value] * (step.value is not None)]
    return {"op": "call", "function": step.op, "arguments": [_as_call(step.operand), *constants]}
