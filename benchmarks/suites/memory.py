"""The peak memory of `rulegen train`, with default options, on 5 million rows of 20 numbers."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import measure
from benchmarks.tables import synthetic

ROWS, COLUMNS = 5_000_000, 20


def run() -> Iterator[str]:
    yield "| Command | Seconds | Peak megabytes | Times the table as float64 |\n|---|---|---|---|"
    with TemporaryDirectory() as folder:
        data = Path(folder, "table.parquet")
        features, labels = synthetic.__wrapped__(ROWS, COLUMNS)
        features.assign(y=labels).to_parquet(data)
        del features
        for options in (["--prune", "none", "--max-depth", "8"], ["--prune", "none"], []):
            words = ["train", data, "--target", "y", *options, "-o", Path(folder, "model.json")]
            seconds, megabytes = measure(*words, runs=1)
            share = megabytes * 2**20 / (8 * ROWS * COLUMNS)
            command = " ".join(["train", *options])
            yield f"| `{command}` | {seconds:.0f} | {megabytes:,.0f} | {share:.2f} |"
