"""Check that the rest of a module leaves a function meaning what it is read to mean."""

import ast
import builtins
from collections import defaultdict
from collections.abc import Iterator
from hashlib import blake2s

from rulegen.frontends.python.nodes import (
    assignment,
    bindings_in,
    is_docstring,
    is_loaded,
    is_logging,
    walk,
)
from rulegen.frontends.python.parser import Located, PythonSource
from rulegen.frontends.source import LineError

# The `digest` of each helper in every release. When a template's helper changes, add its new one.
HELPERS: dict[str, tuple[str, ...]] = {
    "_number": ("e7931dfc",),
    "_ranked": ("415e4206",),
    "_trimmed": ("fe95a6ab",),
    "_text": ("134dbb98",),
    "_boolean": ("5bbb3873",),
    "_truth": ("268f1585",),
    "_date": ("e60bfd8e",),
    "_anything": ("b6af5ec6",),
    "_nullable": ("524a189e",),
    "_missing": ("1bebe269",),
    "_divide": ("91b05c3d",),
    "_ieee_divide": ("a8764602",),
    "_lower": ("0019d028",),
    "_upper": ("97dc2e95",),
    "_strip": ("c376f43c",),
    "_trim": ("c6221c63",),
    "_simple_lower": ("525a03e0",),
    "_simple_upper": ("dad9fce4",),
    "_like": ("f803ff01",),
    "_not": ("cc5b3de7",),
    "_is_null": ("8c7781ae",),
    "_unless_null": ("6024c6e6",),
}

_LIBRARIES = frozenset(["math", "numpy", "pandas", "datetime", "decimal", "numbers", "fnmatch"])
_ALIASES = {"np": "numpy", "pd": "pandas"} | {name: name for name in _LIBRARIES}
_NOT_CODE = ("annotation", "returns", "type_comment", "kind", "ctx")


def digest(helper: ast.FunctionDef) -> str:
    """The same for any layout, comments, annotations or messages, on any version of Python."""

    def outline(part: object) -> object:
        if isinstance(part, list):
            return [outline(each) for each in part if not is_docstring(each)]
        if not isinstance(part, ast.AST):
            return part
        fields = () if isinstance(part, ast.Raise) else ast.iter_fields(part)
        kept = ((name, x) for name, x in fields if name not in _NOT_CODE and x not in (None, []))
        return type(part).__name__, [(name, outline(x)) for name, x in kept]

    return blake2s(repr(outline(helper)).encode(), digest_size=4).hexdigest()


def is_helper(node: ast.AST) -> bool:
    return isinstance(node, ast.FunctionDef) and digest(node) in HELPERS.get(node.name, ())


def check_surroundings(source: PythonSource, function: ast.FunctionDef, generated: bool) -> None:
    """A file that rulegen wrote runs nothing on import, so more of it can be required."""

    def refuse(node: Located, fault: str) -> LineError:
        return LineError(node.lineno, f"{source.quote(node)} {fault}")

    bindings = defaultdict[str, list[ast.stmt]](list)
    for statement in source.module.body:
        if generated and not _only_defines(statement):
            raise refuse(
                statement, "runs on import, and may change the answers. Move it elsewhere."
            )
        if _is_main_guard(statement):
            continue
        for name, where in bindings_in(statement, statement is not function and generated):
            bindings[name].append(where)
    for where in bindings["*"]:
        if generated or where.lineno > function.lineno or not isinstance(where, ast.ImportFrom):
            raise refuse(where, "may change any name that the rules use. Move it elsewhere.")
    for where in bindings[function.name] if function in source.module.body else ():
        if where.lineno > function.lineno:
            raise refuse(where, f"changes {function.name}. Give the result another name.")
    for decorator in function.decorator_list if function not in source.owners else ():
        if generated or ast.unparse(decorator) == "property":
            raise refuse(decorator, "is not supported. Remove the decorator.")

    waiting, seen = [function], {function}
    while waiting:
        user = waiting.pop()
        for use, is_called in _free_names(user, source):
            name, found = use.id, bindings[use.id]
            if generated and not found and not hasattr(builtins, name):
                raise refuse(use, "is not defined. Put back what defined it.")
            if name in HELPERS:
                for where in found or [function]:
                    if not (is_helper(where) and where in source.module.body):
                        raise refuse(
                            where,
                            f"does not define {name} as rulegen writes it, so what the rules mean "
                            "is unknown. Put it back, and edit only the rules.",
                        )
                    assert isinstance(where, ast.FunctionDef)
                    waiting += [where] * (where not in seen)
                    seen.add(where)
            elif is_called or user is not function or name in _ALIASES:
                for where in found:
                    if not _imports_its_own(where, name):
                        raise refuse(
                            where, f"gives {name} a meaning that rulegen does not know. Rename it."
                        )


def _free_names(function: ast.FunctionDef, source: PythonSource) -> Iterator[tuple[ast.Name, bool]]:
    """Each name that decides an answer and is not the function's own, and whether it is called."""
    own = {each.arg for each in walk(function.args) if isinstance(each, ast.arg)}
    imported: dict[str, ast.stmt] = {}
    loaded: dict[str, ast.Name] = {}
    called, owners = set[str](), set[str]()
    waiting: list[ast.AST] = [*function.body]
    while waiting:
        match node := waiting.pop():
            case ast.Name(name, ast.Load()):
                loaded[name] = node
            case ast.Name(name):
                own.add(name)
            case ast.Constant() | ast.Raise():
                pass
            case ast.Expr() if is_logging(node):
                pass
            case ast.AnnAssign(target, _, value):
                waiting += filter(None, (target, value))
            case ast.Yield() | ast.YieldFrom():
                raise LineError(node.lineno, "`yield` is not supported. Return the answer.")
            case ast.Import() | ast.ImportFrom():
                imported |= dict(bindings_in(node, False))
            case ast.Compare(left, _, others):
                waiting += left, *others
            case _:
                match node:
                    case ast.Call(ast.Name(name) | ast.Attribute(ast.Name(name)) as callee):
                        (called if isinstance(callee, ast.Name) else owners).add(name)
                waiting += ast.iter_child_nodes(node)
    for name, use in loaded.items():
        is_foreign = name in imported and not _imports_its_own(imported[name], name)
        if is_foreign or (name in own and name in called):
            fault = f"{source.quote(use)} has a meaning here that rulegen does not know. Rename it."
            raise LineError(use.lineno, fault)
        if name not in own and name not in imported:
            yield use, name in called or name in owners


def _imports_its_own(statement: ast.stmt, name: str) -> bool:
    """Whether it gives the name what a library that rulegen knows calls so."""
    match statement:
        case ast.Import(aliases):
            modules = (x.name for x in aliases if (x.asname or x.name) == name)
            return all(x in _LIBRARIES and _ALIASES.get(name, x) == x for x in modules)
        case ast.ImportFrom(module, aliases, 0):
            return module in _LIBRARIES and all(x.name == name for x in aliases if x.asname == name)
    return False


def _only_defines(statement: ast.stmt) -> bool:
    definitions = ast.Import | ast.ImportFrom | ast.FunctionDef | ast.ClassDef
    is_inert = is_docstring(statement) or _is_main_guard(statement)
    return is_inert or isinstance(statement, definitions) or assignment(statement) is not None


def _is_main_guard(statement: ast.stmt) -> bool:
    is_plain = isinstance(statement, ast.If) and not statement.orelse
    return (
        is_plain and ast.unparse(getattr(statement, "test", statement)) == "__name__ == '__main__'"
    )


def code_beside_rules(source: PythonSource, function: ast.FunctionDef | None) -> Iterator[str]:
    """What a module holds apart from that function's rules, and the imports and names they need."""
    used = {x.id for x in walk(source.module) if is_loaded(x)} if function else set()
    for node in source.module.body:
        is_import = isinstance(node, ast.Import | ast.ImportFrom)
        if node is function or is_docstring(node) or (function and (is_import or is_helper(node))):
            continue
        if not (assigned := assignment(node)):
            yield ast.unparse(node)
        elif assigned[0] not in used:
            yield f"{assigned[0]} = ..."
    # An importer passes over what cannot change an answer, such as logging.
    for inner in walk(function) if function else ():
        if isinstance(inner, ast.Expr) and not is_docstring(inner):
            yield ast.unparse(inner)
        elif isinstance(inner, ast.stmt) and (own := assignment(inner)) and own[0] not in used:
            yield f"{own[0]} = ..."
