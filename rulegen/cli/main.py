"""The `rulegen` program: finds a command, routes its notes, and turns errors into exit status."""

import gc
import importlib
import logging
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from rulegen import __version__
from rulegen.cli.status import BAD_INPUT, INTERRUPTED
from rulegen.errors import RulegenError, command_line_terms
from rulegen.files import StdoutClosed, ignoring_broken_pipe, refuse_url

# In the order of --help. Each is defined in the module of its name.
_COMMANDS = (
    "train", "prune", "refit", "optimize", "emit", "show", "predict", "evaluate",
    "diff", "lint", "verify", "import", "override", "report",
)  # fmt: skip


class _Terminated(KeyboardInterrupt):
    """A signal to stop, raised like Ctrl-C so that temporary files are removed."""

    def __init__(self, number: int) -> None:
        self.status = 128 + number


def _terminate(number: int, _frame: object) -> None:
    # `timeout` signals the process and then its group. The second must not cut the clean-up short.
    signal.signal(number, signal.SIG_IGN)
    raise _Terminated(number)


def _refuse_urls(command: click.Command, ctx: click.Context, args: list[str]) -> None:
    """Check the words that click or the command would take for paths, and quote in an error."""
    with suppress(click.UsageError):  # click reports this itself, when it parses them again.
        values, words, _ = command.make_parser(click.Context(command, ctx)).parse_args(list(args))
        for param in command.params:
            is_path = isinstance(param.type, click.Path) or getattr(param.type, "func", 0) is Path
            if is_path or isinstance(param, click.Argument):
                value: Any = values.get(param.name or "")
                words += value if isinstance(value, list | tuple) else [value]
        for word in words:
            if isinstance(word, str):
                refuse_url(word)


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        context = click.get_current_context(silent=True)
        # Advice to run the command that is running would only puzzle.
        if not context or getattr(record, "advises", None) != context.command.name:
            click.echo(record.getMessage(), err=True)


class _Commands(click.Group):
    """Imports only the command that was chosen, so that the program starts quickly."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            # click looks here for a name to suggest.
            self.commands = {name: click.Command(name) for name in _COMMANDS}
            return None
        name = "import_" if cmd_name == "import" else cmd_name
        command: click.Command = getattr(importlib.import_module(f"rulegen.cli.{name}"), name)
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        refuse_url(args[0])
        name, command, rest = super().resolve_command(ctx, args)
        if command is not None:
            _refuse_urls(command, ctx, rest)
        return name, command, rest

    def invoke(self, ctx: click.Context) -> Any:
        logger, notes = logging.getLogger("rulegen"), _Notes()
        logger.setLevel(logging.INFO)
        logger.addHandler(notes)
        try:
            with command_line_terms():
                return super().invoke(ctx)
        except StdoutClosed:
            return None
        except RulegenError as error:
            message, status = f"Error: {error}", BAD_INPUT
        except OSError as error:
            subject = f"{error.filename}: " if error.filename else ""
            message, status = f"Error: {subject}{error.strerror or error}.", BAD_INPUT
        except MemoryError:
            message, status = "Error: Out of memory. Use fewer rows, or smaller rules.", BAD_INPUT
        except _Terminated as stop:
            message, status = "Terminated. Output files are as they were.", stop.status
        except KeyboardInterrupt:
            message, status = "Interrupted. Output files are as they were.", INTERRUPTED
        finally:
            logger.removeHandler(notes)
            logger.setLevel(logging.NOTSET)
        click.echo(message, err=True)
        sys.exit(status)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="rulegen")
def main() -> None:
    """Compile trees, scorecards and boosted models into small, verified code and SQL.

    In the commands, RULES is a model (.json) or a rule file (.py, .txt, .sql). DATA is a CSV,
    TSV, ARFF, Parquet or xlsx file, or a folder of Parquet files.
    """


def run() -> None:
    """The entry point."""
    sys.stdout, sys.stderr = map(ignoring_broken_pipe, (sys.stdout, sys.stderr))
    for name in ("SIGTERM", "SIGHUP"):
        # Windows has no SIGHUP, and under nohup it must stay ignored.
        if (number := getattr(signal, name, None)) and signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, _terminate)
    try:
        main(prog_name="rulegen")
    finally:
        gc.freeze()  # Or the interpreter would collect everything on its way out.
