"""Checking deployed files against their model."""

import os
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from typing import Unpack

from rulegen.api.arguments import public
from rulegen.collector import collector_paused
from rulegen.data.frames import raw_rows
from rulegen.errors import RulegenError
from rulegen.execute.db.database import Connection
from rulegen.execute.db.table import open_connection
from rulegen.files import PathLike
from rulegen.ir.model import Model
from rulegen.lower.plan import plan
from rulegen.options import Data, DialectName, ReadOptions, as_list
from rulegen.verification.deployed import DeployedFile, by_dialect, urls_for
from rulegen.verification.results import Verification
from rulegen.verification.verifier import Verifier


@public
def verify(
    model: Model,
    files: PathLike | Iterable[PathLike],
    *,
    data: Data = None,
    database: str | Sequence[str] | None = None,
    dialect: DialectName | None = None,
    output: str | Sequence[str] = "label",
    name: str = "decide",
    **options: Unpack[ReadOptions],
) -> Verification:
    """Run emitted files, in any language, and compare their answers with the model's.

    The rows reach every rule, sit on and beside every threshold, and hold missing values and unseen
    categories. This runs the files, so give it only files that you trust.

    Args:
        model: The model.
        files: The deployed files.
        data: A table whose rows are tried too. The files get its cells as they are.
        database: Where to run SQL of each dialect. PostgreSQL, MySQL and Trino need one.
        dialect: The engine of a SQL file that has no rulegen header.
        output: What a file with no header gives.
        name: The function of a file with no header.
        **options: How to read `data`.

    Returns:
        A result for each file. `ok` says whether all of them agree.

    Example:
        >>> golf = rulegen.load("samples/emitted/golf.json")
        >>> rulegen.verify(golf, "samples/emitted/golf.py").ok
        True
    """
    model.require_constant_answers("Verifying")
    servers = by_dialect(as_list(database))
    engine: str | None = dialect or (next(iter(servers)) if len(servers) == 1 else None)
    paths = [files] if isinstance(files, str | os.PathLike) else list(files)
    if not paths:
        raise RulegenError("There is nothing to verify. Name a file of code or SQL.")
    defaults = {"dialect": engine, "output": output, "name": name}
    deployed = [DeployedFile(path, defaults) for path in paths]
    for file in deployed:
        plan(model, file.outputs, optimize=False)  # This refuses what the model cannot give.

    engines = urls_for(deployed, servers)
    with ExitStack() as stack, collector_paused():
        opened: dict[str, Connection] = {
            url: stack.enter_context(open_connection(url)) for url in dict.fromkeys(engines) if url
        }
        rows = [] if data is None else list(raw_rows(model, data, options))
        verifiers = {
            kind: Verifier(model, kind, [f for f in deployed if f.outputs == kind], rows)
            for kind in dict.fromkeys(file.outputs for file in deployed)
        }
        results = [
            verifiers[file.outputs].check(file, opened.get(url))
            for file, url in zip(deployed, engines)
        ]
    return Verification(tuple(results))
