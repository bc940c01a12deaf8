"""Jinja templates: the built-in ones, or a user's own in their place."""

from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import jinja2
from jinja2.bccache import Bucket

from rulegen.errors import RulegenError
from rulegen.files import PathLike


def render(template: str, folder: PathLike | None, **context: object) -> str:
    if folder is None:
        return _built_in().get_template(template).render(context)
    if not any(Path(folder, name).is_file() for name in _built_in().list_templates()):
        raise RulegenError(
            f"{folder} holds no template that rulegen uses. Put yours at {Path(folder, template)}."
        )
    built_in = _built_in().loader
    assert built_in is not None
    own = jinja2.FileSystemLoader(folder, encoding="utf-8-sig")
    loader = jinja2.ChoiceLoader([own, built_in, jinja2.PrefixLoader({"rulegen": built_in})])
    try:
        return environment_for(loader).get_template(template).render(context)
    except Exception as error:  # A template is a program, and may raise anything.
        where = f", line {error.lineno}" if isinstance(error, jinja2.TemplateSyntaxError) else ""
        raise RulegenError(f"Cannot use {Path(folder, template)}{where}: {error}") from error


class _CompiledTemplates(jinja2.FileSystemBytecodeCache):
    """Kept beside Python's own bytecode, since compiling is a quarter of a small `emit`."""

    def load_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError):
            super().load_bytecode(bucket)

    def dump_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError):  # The installation may be read-only.
            super().dump_bytecode(bucket)


def compiled_templates() -> jinja2.BytecodeCache:
    [folder] = import_module("rulegen.templates").__path__
    return _CompiledTemplates(str(Path(folder, "__pycache__")))


@cache
def _built_in() -> jinja2.Environment:
    loader = jinja2.PackageLoader("rulegen.templates", "")
    return environment_for(loader, bytecode_cache=compiled_templates())


def environment_for(loader: jinja2.BaseLoader, **settings: Any) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=loader,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        **settings,
    )
    environment.filters["map_with"] = lambda items, function: map(function, items)
    return environment
