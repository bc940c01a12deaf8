"""Which importer reads which kind of rule file."""

import importlib
from pathlib import Path

from rulegen.ir.model import Model
from rulegen.options import LoadOptions

# For each extension, a module of this package with `read(text, name, options) -> Model`.
IMPORTERS = {
    ".py": "python.importer",
    ".txt": "python.importer",
    ".sql": "sql.importer",
}


def import_rules(path: Path, text: str, options: LoadOptions) -> Model:
    """Importers load only when needed, as sqlglot takes a while."""
    importer = importlib.import_module(f"rulegen.frontends.{IMPORTERS[path.suffix.lower()]}")
    model: Model = importer.read(text, path.name, options)
    return model
