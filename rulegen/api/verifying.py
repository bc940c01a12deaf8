"""Checking deployed files against their model."""

import os
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Unpack

from rulegen.api.emitting import format_of
from rulegen.backends.dialects import find_dialect
from rulegen.collector import collector_paused
from rulegen.engines.database import Database
from rulegen.engines.drivers import connect
from rulegen.engines.urls import parse_url
from rulegen.errors import RulegenError
from rulegen.ir.evaluate import Row
from rulegen.ir.outcomes import Output, check_output
from rulegen.ir.tree import Tree
from rulegen.outputs import PathLike
from rulegen.tables.options import ReadOptions, as_list, check_options
from rulegen.verification.deployed import Deployed
from rulegen.verification.findings import Verification
from rulegen.verification.trial import Trial

if TYPE_CHECKING:
    from rulegen.tables.sources import Data

_EMBEDDED = ("sqlite", "duckdb", "spark")


def verify(
    tree: Tree,
    files: PathLike | Iterable[PathLike],
    *,
    data: "Data | None" = None,
    database: str | Sequence[str] | None = None,
    dialect: str | None = None,
    output: Output = "label",
    name: str = "decide",
    **reading: Unpack[ReadOptions],
) -> Verification:
    """Run .py, .js and .sql files, and compare their answers with the tree's. See `.ok`.

    The rows reach every rule, sit on and beside every threshold, and hold missing values and unseen
    categories; `data` adds a table's. SQL runs on the `database` URL of its dialect, or else on an
    embedded SQLite, DuckDB or Spark. `dialect`, `output` and `name` describe files that have no
    rulegen header. This runs the files, so give it only files that you trust.
    """
    check_options(reading)
    urls = as_list(database)
    servers = {parse_url(url).dialect: url for url in urls}
    if len(servers) < len(urls):
        raise RulegenError("Give one --database for each dialect, and run again for the others.")
    if dialect is None and len(servers) == 1:
        [dialect] = servers
    paths = [files] if isinstance(files, str | os.PathLike) else list(files)
    if not paths:
        raise RulegenError("There is nothing to verify. Name a .py, .js or .sql file.")
    defaults = {"dialect": dialect, "output": output, "name": name}
    deployed = [Deployed(path, format_of(path), defaults) for path in paths]
    for file in deployed:
        check_output(tree, file.options.output)

    with ExitStack() as stack, collector_paused():
        engines = [_url_for(file, servers) if file.language == "sql" else "" for file in deployed]
        if unused := [url for url in urls if url not in engines]:
            address = parse_url(unused[0])
            raise RulegenError(
                f"No file here is {address.dialect} SQL, so none would run on {address}. Emit one "
                f"with --dialect {address.dialect}, or leave out --database."
            )
        opened: dict[str, Database] = {
            url: stack.enter_context(connect(url)) for url in dict.fromkeys(engines) if url
        }
        rows = [] if data is None else _rows_of(tree, data, reading)
        trials = {
            kind: Trial(tree, kind, [f for f in deployed if f.options.output == kind], rows)
            for kind in dict.fromkeys(file.options.output for file in deployed)
        }
        results = [
            trials[file.options.output].check(file, opened.get(url))
            for file, url in zip(deployed, engines)
        ]
    return Verification(tuple(results))


def _url_for(file: Deployed, servers: dict[str, str]) -> str:
    if file.options.dialect is None:
        raise RulegenError(f"{file.path} has no rulegen header to name its engine. Add --dialect.")
    dialect = find_dialect(file.options.dialect)
    if not dialect.runs:
        raise RulegenError(
            f"Cannot verify {file.path}: rulegen cannot connect to {dialect.title}. Compare its "
            "results there with those of: rulegen predict"
        )
    if dialect.name not in (*servers, *_EMBEDDED):
        raise RulegenError(
            f"{file.path} is SQL for {dialect.title}, which needs a server. Add --database "
            f"{dialect.name}://user:password@host/name"
        )
    return servers.get(dialect.name, f"{dialect.name}://")


def _rows_of(tree: Tree, data: "Data", reading: ReadOptions) -> Sequence[Row]:
    from rulegen.tables.features import rows_of
    from rulegen.tables.sources import frame_for

    return rows_of(frame_for(tree, data, **reading), tree.used_features)
