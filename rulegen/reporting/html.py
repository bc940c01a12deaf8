"""The report's templates, in which whatever is printed is escaped."""

import math
from collections.abc import Callable
from functools import cache

import jinja2
import msgspec
from markupsafe import Markup

from rulegen.errors import plural
from rulegen.present.blocks import TextTable
from rulegen.syntax.wording import describe_figure, describe_percent, printable
from rulegen.targets.templates import compiled_templates, environment_for


def render(template: str, **context: object) -> str:
    return _environment().get_template(f"report/{template}").render(context)


def percent(share: float) -> str:
    """0% and 100% are kept for none and all."""
    return "<0.1%" if 0 < share < 0.0005 else describe_percent(share)


def score_wording(regression: bool) -> tuple[str, Callable[[float], str]]:
    """The name of the score, and how to write one."""
    return ("RMSE", describe_figure) if regression else ("Accuracy", percent)


def signed(value: float, largest: float) -> str:
    """To the place that gives the largest of its kind three digits."""
    places = max(2 - math.floor(math.log10(largest)), 0)
    return f"{value:+,.{places}f}" if round(value, places) else f"{0:.{places}f}"


@cache
def _environment() -> jinja2.Environment:
    loader = jinja2.PackageLoader("rulegen.templates", "")
    environment = environment_for(
        loader,
        autoescape=True,
        bytecode_cache=compiled_templates(),
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.policies["json.dumps_function"] = lambda x, **_: msgspec.json.encode(x).decode()
    environment.filters.update(
        percent=percent, figure=describe_figure, plural=plural, signed=signed
    )
    environment.tests["table"] = lambda block: isinstance(block, TextTable)
    environment.globals["asset"] = lambda name: Markup(
        loader.get_source(environment, f"report/{name}")[0]
    )
    return environment
