"""Which importer reads which kind of rule file."""

import importlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rulegen.ir.model import Model
from rulegen.options import LoadOptions
from rulegen.syntax.header import read_options

# For each extension, a package whose `importer` module has `read(text, name, options) -> Model`.
# Its `sums` module reads the additive models that rulegen wrote.
IMPORTERS = {".py": "python", ".txt": "python", ".sql": "sql"}


def import_rules(path: Path, text: str, options: LoadOptions, emit: Callable[..., str]) -> Model:
    """`emit` is `rulegen.emit`. Importers load only when needed, as sqlglot takes a while."""
    language = IMPORTERS[path.suffix.lower()]

    def module(name: str) -> Any:
        return importlib.import_module(f"rulegen.frontends.{language}.{name}")

    if "scoring" not in (read_options(text) or ()):
        model: Model = module("importer").read(text, path.name, options)
        return model
    from rulegen.frontends.sums import read_sums

    def written(model: Model, recorded: dict[str, Any]) -> str:
        return emit(model, language, optimize=False, **recorded)

    return read_sums(text, path.name, module("sums"), written)
