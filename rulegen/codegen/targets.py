"""The languages that rules can be written in."""

import importlib

from rulegen.codegen.emit_options import EmitOptions
from rulegen.errors import unknown
from rulegen.ir.model import Model

# Each has `emit_<name>` in a module of that name, imported on first use, and these extensions.
LANGUAGES = {
    "python": (".py",),
    "sql": (".sql",),
    "javascript": (".js", ".mjs", ".cjs"),
}


def write_in(language: str, model: Model, options: EmitOptions) -> str:
    """The code of the tree as it is."""
    if language not in LANGUAGES:
        raise unknown("target", language, LANGUAGES)
    module = importlib.import_module(f"rulegen.codegen.{language}")
    code: str = getattr(module, f"emit_{language}")(model, options)
    return code
