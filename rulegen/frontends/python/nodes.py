"""Questions about the nodes of Python's syntax tree."""

import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeGuard

_LOGGING = re.compile(r"print|(self\.)?_?(log|logger|logging)\.\w+", re.IGNORECASE)
# With these, code can change any name without mentioning it.
_DYNAMIC = frozenset(
    ["globals", "locals", "vars", "exec", "eval", "setattr", "delattr", "builtins", "__builtins__"]
)
_NAMESPACES = ("modules", "__dict__", "__globals__")
_KEPT_AS_IT_IS = {"_number": "float", "_text": "str", "_boolean": "bool", "_truth": "bool"}


def walk(root: ast.AST) -> list[ast.AST]:
    """As `ast.walk`, in a third of the time. Nodes with no fields, such as `+`, are left out."""
    found = [root]
    for node in found:
        if type(node) not in (ast.Name, ast.Constant):
            for field in node._fields:
                if type(value := getattr(node, field, None)) is list:
                    found += [x for x in value if isinstance(x, ast.AST) and x._fields]
                elif isinstance(value, ast.AST) and value._fields:
                    found.append(value)
    return found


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
            assigns = any(isinstance(part, ast.NamedExpr) for part in walk(statement))
            return bool(_LOGGING.fullmatch(ast.unparse(called))) and not assigns
    return False


def is_numpy(call: ast.Call, name: str) -> bool:
    return ast.unparse(call.func) in (f"np.{name}", f"numpy.{name}")


def assignment(statement: ast.stmt) -> tuple[str, ast.expr] | None:
    match statement:
        case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(
            ast.Name(name), _, ast.expr() as value
        ):
            return name, value
    return None


def is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def is_loaded(node: ast.AST) -> TypeGuard[ast.Name]:
    return isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)


def stored_names(tree: ast.AST) -> list[str]:
    names = (node for node in walk(tree) if isinstance(node, ast.Name))
    return [name.id for name in names if isinstance(name.ctx, ast.Store)]


def column_read(node: ast.stmt) -> tuple[str, ast.Call] | None:
    """How rulegen reads a column: the helper is called only for a value of another type."""
    match node:
        case ast.If(
            ast.Compare(
                ast.Call(ast.Name("type"), [ast.NamedExpr(ast.Name(name), cell)], []),
                [ast.IsNot()],
                [ast.Name(kept)],
            ),
            [
                ast.Assign(
                    [ast.Name(same)], ast.Call(ast.Name(reader), [ast.Name(given), key], []) as call
                )
            ],
            [],
        ) if name == same == given and _KEPT_AS_IT_IS.get(reader) == kept:
            return name, ast.copy_location(ast.Call(call.func, [cell, key], []), call)
    return None


def elif_chain(node: ast.If) -> tuple[list[ast.If], Sequence[ast.stmt]]:
    """An `if` and its `elif`s, and the statements of its `else`."""
    links: list[ast.If] = []
    rest: Sequence[ast.stmt] = [node]
    while len(rest) == 1 and isinstance(link := rest[0], ast.If) and not column_read(link):
        links.append(link)
        rest = link.orelse
    return links, rest


def bindings_in(statement: ast.stmt, is_strict: bool) -> Iterator[tuple[str, ast.stmt]]:
    """The module's names that a statement may set or change, or "*" if that could be any.

    Unless `is_strict`, a function's body counts only for the names that it declares global.
    """
    waiting: list[tuple[ast.AST, ast.stmt, bool]] = [(statement, statement, False)]
    while waiting:
        node, where, is_inner = waiting.pop()
        where = node if isinstance(node, ast.stmt) else where
        names: Iterable[str] = ()
        match node:
            case ast.Global(names):
                pass
            case _ if is_inner and not is_strict:
                children = (x for x in ast.iter_child_nodes(node) if not isinstance(x, ast.expr))
                waiting += ((child, where, True) for child in children)
                continue
            case ast.Name(name, ast.Load()):
                names = ["*"] * (name in _DYNAMIC)
            case ast.Attribute(ctx=ast.Store() | ast.Del()) | ast.Subscript(ctx=ast.Store()):
                parts = [getattr(x, "id", None) or getattr(x, "attr", "") for x in walk(node)]
                names = ["*" if part in _NAMESPACES else part for part in parts]
            case ast.Import(aliases) | ast.ImportFrom(_, aliases) if not is_inner:
                names = [x.asname or x.name.partition(".")[0] for x in aliases]
            case ast.Name(name) | ast.FunctionDef(name) | ast.AsyncFunctionDef(name) if (
                not is_inner
            ):
                names = [name]
            case ast.ClassDef(name) | ast.MatchAs(_, str(name)) if not is_inner:
                names = [name]
        yield from ((name, where) for name in names)
        is_scope = isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
        waiting += ((x, where, is_inner or is_scope) for x in ast.iter_child_nodes(node))
