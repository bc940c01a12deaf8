"""The values of constant expressions, worked out without running anything."""

import ast
import math
import re
from collections import Counter
from collections.abc import Callable
from datetime import date, datetime
from functools import cached_property, partial
from typing import Any

_HALF_A_CHARACTER = re.compile(r"[\ud800-\udfff]")
_LOGGING = re.compile(r"print|(self\.)?_?(log|logger|logging)\.\w+", re.IGNORECASE)
_COLLECTIONS = ("set", "frozenset", "tuple", "list")
_MAKERS: dict[str, Callable[..., object]] = {
    "float": float,
    "date": date,
    "datetime": datetime,
    "fromisoformat": datetime.fromisoformat,
    "Timestamp": datetime.fromisoformat,
}


class NotConstant(Exception):
    pass


def called_name(call: ast.Call) -> str | None:
    """The last part of the function's name: `isnan` for `math.isnan(x)`."""
    match call.func:
        case ast.Name(name) | ast.Attribute(_, name):
            return name
    return None


def is_logging(statement: ast.stmt) -> bool:
    """Whether it only prints or logs, which changes no answer."""
    match statement:
        case ast.Expr(ast.Call(called)):
            assigns = any(isinstance(part, ast.NamedExpr) for part in ast.walk(statement))
            return bool(_LOGGING.fullmatch(ast.unparse(called))) and not assigns
    return False


def is_numpy(call: ast.Call, name: str) -> bool:
    return ast.unparse(call.func) in (f"np.{name}", f"numpy.{name}")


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
        attributes = (node for node in ast.walk(self.module) if isinstance(node, ast.Attribute))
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
        changes: Counter[str] = Counter()
        for node in ast.walk(self.module):
            match node:
                case (
                    ast.Name(name, ast.Store() | ast.Del())
                    | ast.Attribute(ast.Name(name))
                    | ast.Subscript(ast.Name(name), _, ast.Store() | ast.Del())
                ):
                    changes[name] += 1
        assigned = filter(None, map(assignment, self.module.body))
        return {name: value for name, value in assigned if changes[name] == 1}


def assignment(statement: ast.stmt) -> tuple[str, ast.expr] | None:
    match statement:
        case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(
            ast.Name(name), _, ast.expr() as value
        ):
            return name, value
    return None
