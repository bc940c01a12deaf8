"""The values of constant expressions, worked out without running anything."""

import ast
import math
import re
from collections import Counter
from collections.abc import Callable
from datetime import date, datetime
from functools import cached_property, partial
from typing import Any

from rulegen.frontends.python.nodes import (
    assignment,
    bindings_in,
    called_name,
    is_loaded,
    stored_names,
    walk,
)

_HALF_A_CHARACTER = re.compile(r"[\ud800-\udfff]")
_COLLECTIONS = ("set", "frozenset", "tuple", "list")
# These leave a collection that they are given as it is.
_READING = (*_COLLECTIONS, "isin", "select", "len", "sorted", "join", "print")
_MAKERS: dict[str, Callable[..., object]] = {
    "float": float,
    "date": date,
    "datetime": datetime,
    "fromisoformat": datetime.fromisoformat,
    "Timestamp": datetime.fromisoformat,
}


class NotConstant(Exception):
    pass


class Constants:
    """Any collection comes back as a tuple."""

    def __init__(self, module: ast.Module) -> None:
        self.module = module
        self.known: dict[str, Any] = {}

    def value(self, node: ast.expr, look_up: Callable[[str], Any]) -> Any:
        """`look_up` gives the value of a name."""
        inner = partial(self.value, look_up=look_up)
        match node:
            case ast.Constant(int() | float() | None as value):
                return value
            case ast.Constant(str(text)) if not _HALF_A_CHARACTER.search(text):
                return text
            case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand):
                if type(number := inner(operand)) in (int, float):
                    return -number if isinstance(sign, ast.USub) else number
            case ast.Tuple(items) | ast.List(items) | ast.Set(items):
                values = tuple(map(inner, items))
                if tuple not in map(type, values):
                    return values
            case ast.Attribute(ast.Name("math" | "np" | "numpy"), "inf"):
                return math.inf
            case ast.Attribute(ast.Name(owner), name):
                return self.of_class(owner, name)
            case ast.Call(_, arguments, []):
                return self._made(called_name(node), [*map(inner, arguments)])
            case ast.Name(name):
                return look_up(name)
        raise NotConstant

    def _made(self, maker: str | None, arguments: list[Any]) -> Any:
        if maker in _COLLECTIONS and [*map(type, arguments)] == [tuple]:
            return arguments[0]
        if maker not in _MAKERS:
            raise NotConstant
        try:
            return _MAKERS[maker](*arguments)
        except (TypeError, ValueError, OverflowError):
            raise NotConstant from None

    def of_module(self, name: str) -> Any:
        if name not in self.known:
            if name not in self._definitions:
                raise NotConstant
            # Taken out first, so that a name defined by itself is not found again.
            definition = self._definitions.pop(name)
            self.known[name] = self.value(definition, self.of_module)
        return self.known[name]

    def of_class(self, owner: str, name: str) -> Any:
        """A constant in the body of one of the module's classes. An Enum's member is its value."""
        if (owner, name) not in self._members:
            raise NotConstant
        return self.value(self._members[owner, name], self.of_module)

    @cached_property
    def _members(self) -> dict[tuple[str, str], ast.expr]:
        """Class constants that nothing sets again. Annotated ones may be fields, so stay out."""
        attributes = (node for node in walk(self.module) if isinstance(node, ast.Attribute))
        changed = {node.attr for node in attributes if not isinstance(node.ctx, ast.Load)}
        members = {}
        for owner in self.module.body:
            for statement in owner.body if isinstance(owner, ast.ClassDef) else ():
                match statement:
                    case ast.Assign([ast.Name(name)], value) if name not in changed:
                        members[getattr(owner, "name", ""), name] = value
        return members

    @cached_property
    def _definitions(self) -> dict[str, ast.expr]:
        """Names that the module sets once, and that nothing else in the file could change."""
        changes, assigned = Counter[str](), dict[str, ast.expr]()
        stores = Counter(stored_names(self.module))
        for statement in self.module.body:
            for name, _ in bindings_in(statement, is_strict=False):
                changes[name] += 1
                changes.update([*assigned] if name == "*" else [])
            assigned.update(filter(None, [assignment(statement)]))
        lent = set[str]()
        for node in walk(self.module):
            match node:
                case ast.Attribute(ast.Name(name)) | ast.Subscript(
                    ast.Name(name), _, ast.Store() | ast.Del()
                ):
                    changes[name] += 1
                case ast.Call() if called_name(node) in _READING:
                    pass
                case ast.Call() | ast.keyword() | ast.Assign() | ast.AnnAssign() | ast.Return():
                    lent.update(x.id for x in ast.iter_child_nodes(node) if is_loaded(x))
        return {
            name: value
            for name, value in assigned.items()
            if changes[name] == stores[name] == 1 and not (name in lent and _is_mutable(value))
        }


def _is_mutable(value: ast.expr) -> bool:
    """Whoever is given a list or a set may add to it."""
    is_made = isinstance(value, ast.Call) and called_name(value) in ("list", "set")
    return is_made or isinstance(value, ast.List | ast.Set)
