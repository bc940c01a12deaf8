"""Checking deployed files against their model."""

import os
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Unpack

from rulegen.api.arguments import require_model
from rulegen.api.io import format_of
from rulegen.collector import collector_paused
from rulegen.data.read_options import ReadOptions, as_list, check_options
from rulegen.db.database import Database
from rulegen.db.table import connect
from rulegen.errors import RulegenError
from rulegen.ir.evaluate import Row
from rulegen.ir.model import Model
from rulegen.ir.outputs import Output, check_output
from rulegen.ir.retyping import untyped
from rulegen.outputs import PathLike
from rulegen.verification.deployed import DeployedFile, by_dialect, urls_for
from rulegen.verification.results import Verification
from rulegen.verification.verifier import Verifier

if TYPE_CHECKING:
    from rulegen.data.frames import Data


def verify(
    model: Model,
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
    require_model(model)
    check_options(reading)
    servers = by_dialect(as_list(database))
    if dialect is None and len(servers) == 1:
        [dialect] = servers
    paths = [files] if isinstance(files, str | os.PathLike) else list(files)
    if not paths:
        raise RulegenError("There is nothing to verify. Name a .py, .js or .sql file.")
    defaults = {"dialect": dialect, "output": output, "name": name}
    deployed = [DeployedFile(path, format_of(path), defaults) for path in paths]
    for file in deployed:
        check_output(model, file.options.output)

    engines = urls_for(deployed, servers)
    with ExitStack() as stack, collector_paused():
        opened: dict[str, Database] = {
            url: stack.enter_context(connect(url)) for url in dict.fromkeys(engines) if url
        }
        rows = [] if data is None else _rows_of(model, data, reading)
        verifiers = {
            kind: Verifier(model, kind, [f for f in deployed if f.options.output == kind], rows)
            for kind in dict.fromkeys(file.options.output for file in deployed)
        }
        results = [
            verifiers[file.options.output].check(file, opened.get(url))
            for file, url in zip(deployed, engines)
        ]
    return Verification(tuple(results))


def _rows_of(model: Model, data: "Data", reading: ReadOptions) -> Sequence[Row]:
    from rulegen.data.columns import rows_of, with_text
    from rulegen.data.frames import frame_for

    frame = with_text(frame_for(model, data, **reading), untyped(model))
    return rows_of(frame, model.used_features)
