"""Click options, made from the declarations in `rulegen.options`."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, get_args, get_origin

import click

from rulegen.api.arguments import choices_of, union_members
from rulegen.cli.sections import SectionedCommand, SharedOption
from rulegen.errors import flag
from rulegen.ir.model import TASKS
from rulegen.options import (
    DialectName,
    LoadOptions,
    Option,
    declarations,
)

Command = Callable[..., None]
Decorator = Callable[[Command], Command]

STANDARD_SQL = "standard"
_NUMBER_TYPES = {"N": int, "YEAR": int, "X": float, "P": float, "SHARE": float}


def command(name: str | None = None) -> Callable[[Command], click.Command]:
    return click.command(name, cls=SectionedCommand)


def options_of(*groups: type, only: str | None = None) -> Decorator:
    """Add the options of these groups to a command, each once; or `only` the one of that name."""
    declared = {name: each for group in groups for name, each in declarations(group).items()}

    def add_to(function: Command) -> Command:
        if LoadOptions in groups:
            function = _from_dialect_option(function)
        for name, (annotation, option) in reversed(declared.items()):
            if not option.python_only and only in (None, name):
                function = _click_option(name, annotation, option)(function)
        return function

    return add_to


def _click_option(name: str, annotation: Any, option: Option) -> Decorator:
    members = union_members(annotation)
    if members == [bool]:
        on_by_default = option.default is not False
        spelling = flag(f"no_{name}" if on_by_default else name)
        return click.option(
            spelling,
            name,
            cls=SharedOption,
            is_flag=True,
            callback=lambda _context, _option, given: (
                not on_by_default if given else option.default
            ),
            help=option.help_if_off or option.help,
        )
    settings: dict[str, Any] = {"metavar": option.metavar, "help": option.help}
    if option.default is not None:
        settings |= {"default": option.default, "show_default": True}
    containers = {get_origin(member) for member in members}
    if choices := choices_of(annotation):
        settings["type"] = click.Choice(choices)
    elif option.metavar in _NUMBER_TYPES:
        settings["type"] = _NUMBER_TYPES[option.metavar]
    elif option.metavar in ("DATA", "FILE"):
        settings["type"] = Path
    elif option.metavar == "A,B,...":
        settings["callback"] = split_names
    elif option.metavar in _PAIR_READERS:
        settings |= {"multiple": True, "help": f"{option.help} Repeatable."}
        settings["callback"] = _pairs
    elif Mapping in containers:
        settings |= {"multiple": True, "nargs": 2, "help": f"{option.help} Repeatable."}
        settings["callback"] = lambda _context, _option, pairs: dict(pairs)
    elif Sequence in containers and option.default is None:
        settings |= {"multiple": True, "help": f"{option.help} Repeatable."}
    return click.option(flag(name), name, cls=SharedOption, **settings)


def split_names(_context: object, _option: object, names: str | None) -> list[str] | None:
    return [*map(str.strip, names.split(","))] if names else None


def _cost(text: str) -> tuple[str, float]:
    label, cost = text.rsplit("=", 1)
    return label, float(cost)


def _order(text: str) -> tuple[str, list[str]]:
    import csv

    column, categories = text.split("=", 1)
    return column, [*map(str.strip, next(csv.reader([categories], skipinitialspace=True)))]


_PAIR_READERS = {"LABEL=X": _cost, "COL=A,B,...": _order}


def _pairs(_context: object, option: click.Parameter, texts: Sequence[str]) -> Any:
    try:
        return dict(map(_PAIR_READERS[str(option.metavar)], texts)) or None
    except ValueError as error:
        raise click.BadParameter(f"write it as {option.metavar}.") from error


def task_option(help: str) -> Decorator:
    return click.option("--task", type=click.Choice(TASKS), help=help)


def data_option(help: str) -> Decorator:
    return click.option("--data", type=Path, metavar="DATA", help=help)


def paths_option(help: str = "Write a .json, .py, .js, .java, .c, .go or .sql file.") -> Decorator:
    return click.option(
        "-o", "paths", multiple=True, type=Path, metavar="FILE", help=f"{help} Repeatable."
    )


def _plot_path(_context: object, _option: object, path: Path | None) -> Path | None:
    if path and path.suffix.lower() not in (".png", ".pdf"):
        raise click.BadParameter("name a .png or .pdf file.")
    return path


plot_option: Decorator = click.option(
    "--plot", type=Path, metavar="FILE", callback=_plot_path, help="Draw the pruning curve."
)
target_option: Decorator = click.option(
    "--target", metavar="COL", help="The label column, if the rules do not name it."
)
assume_option: Decorator = click.option(
    "--assume", multiple=True, metavar="SQL", help="A condition that every row meets. Repeatable."
)
decimals_option: Decorator = click.option(
    "--decimals",
    type=(str, int),
    multiple=True,
    metavar="COL N",
    help="Assume that COL has at most N decimal places; 0 for whole numbers. Repeatable.",
)
no_optimize_option: Decorator = click.option(
    "--no-optimize",
    "optimize",
    flag_value=False,
    default=True,
    help="Do not shrink the model first.",
)
_from_dialect_option: Decorator = click.option(
    "--from-dialect",
    type=click.Choice([STANDARD_SQL, *get_args(DialectName)]),
    metavar="DIALECT",
    help="Read SQL as this dialect, or as 'standard', whatever --dialect says.",
)
