"""Read and write a command's rule files. `options` are all of the command's keywords."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import click

from rulegen.api.io import file_text, is_fitted_file, load
from rulegen.cli.options import STANDARD_SQL
from rulegen.errors import RulegenError
from rulegen.files import PathLike, write_files, write_lines
from rulegen.ir.model import Model
from rulegen.options import EmitOptions, LoadOptions, declarations, given_in


def source_dialect(options: Mapping[str, Any]) -> str | None:
    """The dialect to read SQL in; None for standard SQL."""
    dialect: str | None = options["from_dialect"] or options["dialect"]
    return None if dialect == STANDARD_SQL else dialect


def load_rules(path: PathLike, options: Mapping[str, Any]) -> Model:
    return load(path, **given_in(LoadOptions, {**options, "dialect": source_dialect(options)}))


def other_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Those that were given and are not for `load_rules`: the keywords of the API's function."""
    loading = {*declarations(LoadOptions), "from_dialect"}
    return {key: x for key, x in options.items() if key not in loading and x is not None}


def check_paths(paths: Sequence[Path], options: Mapping[str, Any]) -> None:
    """Refuse, before any long work, rule files that could not be written after it."""
    if not paths and not options.get("plot"):
        return
    from rulegen.overwriting import check_only_rules
    from rulegen.syntax.dialects import find_dialect
    from rulegen.targets.targets import target_of

    if "sql" in [target.name for target in map(target_of, paths) if target]:
        find_dialect(options["dialect"])
    check_inputs_kept()
    # What a user's own templates put around the rules is known only once they have run.
    if not options["templates"]:
        for path in paths:
            check_only_rules(path, None)


def check_inputs_kept() -> None:
    """Refuse to write over what the running command reads. Only rules may replace rules."""
    from rulegen.overwriting import check_not_read

    context = click.get_current_context()
    given = context.params

    def named(*keys: str) -> list[Path]:
        return [Path(given[key]) for key in keys if given.get(key)]

    # -o names rule files only in the commands that write code.
    rule_files = given.get("paths", ()) if "templates" in given else ()
    outputs = [*given.get("paths", ()), *named("path", "plot")]
    fitted = [source for source in named("source") if is_fitted_file(source)]
    if context.command.name == "predict" and given["data"]:
        # Its output has every cell of the table, so it may replace it. A workbook holds more.
        same = [path for path in outputs if path.resolve() == given["data"].resolve()]
        outputs = [path for path in outputs if path not in same or path.suffix.lower() == ".xlsx"]
    check_not_read(
        outputs, [*named("data", "validation", "teacher", "card", "assume_from", "policy"), *fitted]
    )
    check_not_read([path for path in outputs if path not in rule_files], named("rules", "against"))


def write_rules(model: Model, paths: Iterable[Path], options: Mapping[str, Any]) -> None:
    """Write each -o file, and the --plot file if there is one: all of them, or none."""
    chosen = given_in(EmitOptions, options)
    files: dict[Path, str | bytes] = {path: file_text(model, path, chosen) for path in paths}
    if picture := options.get("plot"):
        if not (model.origin.curve or model.origin.shrinkage):
            raise RulegenError(
                "--plot draws the path of cost-complexity pruning. Choose that method."
            )
        from rulegen.reporting.plot import plot

        files[picture] = plot(model, picture.suffix[1:].lower())
    write_files(files)


def write_summary(lines: list[str], saved: bool) -> None:
    write_lines(lines if saved else [*lines, "Nothing was saved. To keep the rules, add -o FILE."])
