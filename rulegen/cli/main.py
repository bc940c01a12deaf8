"""The `rulegen` program: finds a command, routes its notes, and turns errors into exit status."""

import gc
import importlib
import logging
import sys
from typing import Any

import click

from rulegen import __version__
from rulegen.cli.status import BAD_INPUT, INTERRUPTED
from rulegen.errors import RulegenError

# Each lives in rulegen/cli/<name>_command.py as `command`, and is imported only when it runs.
COMMANDS = (
    "train",
    "prune",
    "optimize",
    "emit",
    "show",
    "predict",
    "diff",
    "verify",
    "import",
    "override",
    "report",
)


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        click.echo(record.getMessage(), err=True)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        found: click.Command = importlib.import_module(f"rulegen.cli.{cmd_name}_command").command
        return found

    def invoke(self, ctx: click.Context) -> Any:
        logger, notes = logging.getLogger("rulegen"), _Notes()
        logger.setLevel(logging.INFO)
        logger.addHandler(notes)
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly when the reader, such as `head`, has had enough.
        except RulegenError as error:
            message, status = f"Error: {error}", BAD_INPUT
        except OSError as error:
            subject = f"{error.filename}: " if error.filename else ""
            message, status = f"Error: {subject}{error.strerror or error}.", BAD_INPUT
        except MemoryError:
            message, status = "Error: Out of memory. Use fewer rows, or smaller rules.", BAD_INPUT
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
    """Compile decision trees into small, verified Python, SQL and JavaScript rules.

    RULES is a model (.json) or a rule file (.py, .txt, .sql). DATA is a CSV, TSV, Parquet or xlsx
    file.
    """


def run() -> None:
    """The entry point. It spares a short run the garbage collections of importing and exiting."""
    gc.set_threshold(200_000)
    try:
        main(prog_name="rulegen")
    finally:
        gc.freeze()
