"""A command's --help: the few options that most people need, and then the rest by subject."""

import click

from rulegen.options import (
    DatabaseOptions,
    DecisionOptions,
    EmitOptions,
    LoadOptions,
    ReadOptions,
    StoppingOptions,
    declarations,
)

_MAIN, _OTHER = "Main options", "Other options"
# Options go by the names of their parameters, in the order that they are listed.
_MAIN_OPTIONS = {
    "train": "target paths algorithm max_leaves max_tests ignore positive dialect",
    "prune": "data target paths max_leaves max_tests max_loss validation plot",
    "refit": "data target card paths",
    "optimize": "paths assume assume_from check dialect",
    "override": "paths data",
    "import": "paths data target dialect",
    "emit": "paths to dialect output form from_table",
    "predict": "paths output explain",
    "evaluate": "target by min_score max_drift",
    "diff": "data git output tolerance format dialect",
    "show": "format output all",
    "report": "path data against",
    "verify": "data database",
    "lint": "dialect fix format increasing decreasing",
}
_SECTIONS = {
    "Reading columns": ["task", "categorical", "ordered", "weight", "count", "exposure"],
    "Growing a model": ["criterion", "significance", "increasing", "decreasing", "card", "teacher"],
    "Limiting growth": [*declarations(StoppingOptions)],
    "Pruning": ["prune", "method", "alpha", "risk", "select", "confidence", "plot"],
    "Holding rows out": ["folds", "holdout", "validation", "id", "time", "seed"],
    "Deciding the label": [*declarations(DecisionOptions), "class_weight"],
    "Working in a database": [*declarations(DatabaseOptions), "into", "view", "replace", "bins"],
    "Reading a table": [*declarations(ReadOptions)],
    "Reading rules": [*declarations(LoadOptions), "from_dialect"],
    "Writing code": [*declarations(EmitOptions)],
}


class SharedOption(click.Option):
    """One that `rulegen.options` declares. A command's own option may have the same name."""


class SectionedCommand(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = [x for x in self.get_params(ctx) if isinstance(x, click.Option)]
        sections: dict[str, list[click.Option]] = {}
        for title, names in {_MAIN: _MAIN_OPTIONS[self.name or ""].split(), **_SECTIONS}.items():
            own = [x for name in names for x in options if x.name == name and _belongs(x, title)]
            if own[1:]:  # A heading is not worth one line.
                sections[title], options = own, [x for x in options if x not in own]
        for title, listed in (sections | {_OTHER: options}).items():
            if records := [record for x in listed if (record := x.get_help_record(ctx))]:
                with formatter.section(title):
                    formatter.write_dl(records, col_max=24)


def _belongs(option: click.Option, title: str) -> bool:
    return title != "Writing code" or isinstance(option, SharedOption)
