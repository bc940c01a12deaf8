"""The languages that a model can be written in."""

import importlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, get_args

from rulegen.errors import RulegenError
from rulegen.files import PathLike
from rulegen.ir.reference import Row
from rulegen.ir.tree import Answer
from rulegen.lower.plan import Plan
from rulegen.options import EmitOptions, TargetName
from rulegen.syntax.header import with_checksum


class Target(NamedTuple):
    """`extensions` has the options that each file extension implies; the first is the usual one.

    generate: the code of a plan, given every option.
    run: calls the named function of a module on each row, in `runtime`. SQL runs in a database.
    keys: those of the dict that `run` gives for a row, if it gives one.
    name_at: the `name` option for a file at this path, in languages where the two must agree.
    """

    name: TargetName
    title: str
    extensions: Mapping[str, EmitOptions]
    generate: Callable[[Plan, EmitOptions], str]
    run: Callable[[Path, str, Sequence[Row]], list[object]] | None = None
    runtime: str = ""
    keys: Callable[[Plan], Sequence[Answer]] = lambda plan: plan.keys
    name_at: Callable[[Path, str], str] = lambda path, name: name

    def code(self, plan: Plan, options: EmitOptions) -> str:
        return with_checksum(self.generate(plan, options))


def find_target(name: TargetName) -> Target:
    """Each target is a module of this package that defines TARGET."""
    target: Target = importlib.import_module(f"rulegen.targets.{name}").TARGET
    return target


def target_of(path: PathLike) -> Target | None:
    """The target that a file's extension names; None for a model file."""
    if (suffix := Path(path).suffix.lower()) == ".json":
        return None
    known = [".json"]
    for target in map(find_target, get_args(TargetName)):
        if suffix in target.extensions:
            return target
        known += target.extensions
    raise RulegenError(f"Cannot tell the format of {path}. End it with {', '.join(known)}.")
