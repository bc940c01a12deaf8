"""Options that several commands word in their own way, and groups of options."""

from collections.abc import Callable

import click

from rulegen.ir.outcomes import OUTPUTS
from rulegen.ir.tree import TASKS

Command = Callable[..., None]
Option = Callable[[Command], Command]

target_option: Option = click.option(
    "--target", metavar="COL", help="The label column, if the rules do not name it."
)


def option_group(*options: Option) -> Option:
    """One decorator that adds them all, in this order in --help."""

    def add_to(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return add_to


def output_option(help: str) -> Option:
    return click.option("--output", type=click.Choice(OUTPUTS), default="label", help=help)


def task_option(help: str | None = None) -> Option:
    return click.option("--task", type=click.Choice(TASKS), help=help)


def no_optimize_option(help: str) -> Option:
    return click.option("--no-optimize", "optimize", flag_value=False, default=True, help=help)
