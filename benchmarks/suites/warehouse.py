"""Training where the rows are: in Spark against MLlib, and on Parquet through DuckDB."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

import rulegen
from benchmarks.harness import Result, measure, race, require
from benchmarks.tables import synthetic

SPARK_ROWS, SPARK_COLUMNS, DEPTH, BINS = 5_000_000, 20, 6, 32
PARQUET_ROWS, PARQUET_NUMBERS = 50_000_000, 8
FILES = 8


def run() -> Iterator[Result | str]:
    yield in_spark(SPARK_ROWS)
    yield "\n| Rows of Parquet, through DuckDB | Seconds | Peak megabytes | Rules | Accuracy |"
    yield "|---|---|---|---|---|"
    for rows in (PARQUET_ROWS // 10, PARQUET_ROWS):
        yield through_duckdb(rows)


def in_spark(rows: int) -> Result:
    """Both start from the same Parquet files, so both read, bin and cache them."""
    from pyspark.ml.classification import DecisionTreeClassifier
    from pyspark.ml.feature import VectorAssembler
    from pyspark.sql import SparkSession

    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.memory": "4g",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    builder = SparkSession.builder.master("local[*]").config(map=settings)
    with TemporaryDirectory() as folder, builder.getOrCreate() as spark:
        features, labels = synthetic.__wrapped__(rows, SPARK_COLUMNS)
        table = features.assign(y=labels)
        for part in range(FILES):
            table[part::FILES].to_parquet(Path(folder, f"{part}.parquet"), index=False)
        frame = spark.read.parquet(folder)
        assemble = VectorAssembler(inputCols=[*features], outputCol="features").transform
        peer = DecisionTreeClassifier(labelCol="y", maxDepth=DEPTH, maxBins=BINS)

        def ours() -> rulegen.Model:
            return rulegen.train(frame, "y", prune="none", max_depth=DEPTH, bins=BINS)

        scored = (
            rulegen.predict(ours(), frame),
            peer.fit(assemble(frame)).transform(assemble(frame)),
        )
        mine, theirs = (answers.where("prediction = y").count() / rows for answers in scored)
        require(mine > theirs - 0.005, f"accuracy {mine:.4f} against MLlib's {theirs:.4f}")
        work = f"Train in Spark, {rows:,} x {SPARK_COLUMNS}, depth {DEPTH}, {BINS} bins"
        return race(work, "MLlib", lambda: peer.fit(assemble(frame)), ours)


def through_duckdb(rows: int) -> str:
    """The whole command with default options. A tenth of the labels are flipped at random."""

    def uniform(salt: int) -> str:
        return f"(hash(range * 100 + {salt}) % 1000003 / 1000003)"

    numbers = [f"{uniform(at)} ** {1 + at % 4} AS x{at}" for at in range(PARQUET_NUMBERS)]
    columns = [
        *numbers,
        f"'shop ' || floor(40 * {uniform(50)}) AS shop",
        f"{uniform(51)} < 0.3 AS new",
    ]
    rule = "x0 + x1 * x2 + CASE WHEN shop < 'shop 2' AND NOT new THEN x3 ELSE 0.1 END > 0.7"
    label = f"CASE WHEN ({rule}) <> ({uniform(52)} < 0.1) THEN 'yes' ELSE 'no' END AS y"
    with TemporaryDirectory() as folder, duckdb.connect() as maker:
        table, model = Path(folder, "rows"), Path(folder, "model.json")
        maker.execute("SET enable_progress_bar = false")
        made = f"SELECT *, {', '.join(columns)} FROM range({rows})"
        select = f"SELECT * EXCLUDE range, {label} FROM ({made})"
        maker.execute(f"COPY ({select}) TO '{table}' (FORMAT parquet, FILE_SIZE_BYTES '256MB')")
        where = ["--database", "duckdb://", "--table", table]
        seconds, megabytes = measure("train", *where, "--target", "y", "-o", model, runs=1)
        tree = rulegen.load(model)
    accuracy = tree.origin.score.value
    require(accuracy > 0.88, f"accuracy {accuracy:.3f}, where 0.9 is possible")
    figures = f"{seconds:.0f} | {megabytes:,.0f} | {tree.n_leaves:,} | {accuracy:.3f}"
    return f"| {rows:,} x {len(columns)} | {figures} |"
