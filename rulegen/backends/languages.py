"""The languages that rules can be written in."""

import importlib

from rulegen.backends.options import Options
from rulegen.errors import unknown
from rulegen.ir.tree import Tree

# Each has `emit_<name>` in a module of that name, imported on first use, and these extensions.
LANGUAGES = {
    "python": (".py",),
    "sql": (".sql",),
    "javascript": (".js", ".mjs", ".cjs"),
}


def write_in(language: str, tree: Tree, options: Options) -> str:
    """The code of the tree as it is."""
    if language not in LANGUAGES:
        raise unknown("target", language, LANGUAGES)
    module = importlib.import_module(f"rulegen.backends.{language}")
    code: str = getattr(module, f"emit_{language}")(tree, options)
    return code
