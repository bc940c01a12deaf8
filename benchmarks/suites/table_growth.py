"""Time and memory of whole commands at ten times the rows and the columns, read from CSV."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import GROWTH_HEADING, growth_row, measure
from benchmarks.tables import synthetic

ROWS, COLUMNS = 30_000, 20


def run() -> Iterator[str]:
    yield GROWTH_HEADING
    with TemporaryDirectory() as name:
        small = _costs(Path(name), ROWS, COLUMNS)
        for sizes, rows, columns in (
            (f"{ROWS:,} to {10 * ROWS:,} rows", 10 * ROWS, COLUMNS),
            (f"{COLUMNS} to {10 * COLUMNS} columns", ROWS, 10 * COLUMNS),
        ):
            for command, large in _costs(Path(name), rows, columns).items():
                yield growth_row(command, sizes, small[command], large)


def _costs(folder: Path, rows: int, columns: int) -> dict[str, tuple[float, float]]:
    features, labels = synthetic(rows, columns)
    data, full, small = folder / "table.csv", folder / "full.json", folder / "small.json"
    features.round(5).assign(y=labels).to_csv(data, index=False)
    train, with_data = ("train", data, "--target", "y"), ("--data", data)
    commands = {
        "train --prune none": (*train, "--prune", "none", "-o", full),
        "train": (*train, "-o", small, "-o", folder / "small.py"),
        "prune --max-leaves 20": ("prune", full, *with_data, "--max-leaves", 20, "-o", small),
        "predict --explain": ("predict", small, data, "--explain", "-o", folder / "out.csv"),
        "diff --data": ("diff", full, small, *with_data),
        "verify --data": ("verify", small, small.with_suffix(".py"), *with_data),
        "report --data": ("report", small, *with_data, "-o", folder / "report.html"),
    }
    commands["prune --max-leaves 20"] += ("-o", small.with_suffix(".py"))
    return {name: measure(*words) for name, words in commands.items()}
