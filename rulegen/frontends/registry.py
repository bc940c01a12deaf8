"""Which importer reads which kind of rule file."""

import importlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rulegen.ir.model import Model
from rulegen.options import LoadOptions

# For each extension, a module of this package with `read(text, name, options) -> Model`.
IMPORTERS = {
    ".py": "python.importer",
    ".txt": "python.importer",
    ".sql": "sql.importer",
}
# For the extensions whose emitted additive models load back: the target, and a `sums.Language`.
_SUMS = {
    ".py": ("python", "python.sums"),
    ".txt": ("python", "python.sums"),
    ".sql": ("sql", "sql.sums"),
}


def import_rules(path: Path, text: str, options: LoadOptions, emit: Callable[..., str]) -> Model:
    """`emit` is `rulegen.emit`. Importers load only when needed, as sqlglot takes a while."""
    from rulegen.syntax.header import read_options

    suffix = path.suffix.lower()
    if suffix not in _SUMS or "scoring" not in (read_options(text) or ()):
        model: Model = _module(IMPORTERS[suffix]).read(text, path.name, options)
        return model
    target, reader = _SUMS[suffix]

    def written(model: Model, recorded: dict[str, Any]) -> str:
        return emit(model, target, optimize=False, **recorded)

    from rulegen.frontends.sums import read_sums

    return read_sums(text, path.name, _module(reader), written)


def _module(name: str) -> Any:
    return importlib.import_module(f"rulegen.frontends.{name}")
