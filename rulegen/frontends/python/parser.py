"""Parse a Python rule file, and pick the function that holds the rules."""

import ast
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from functools import cached_property

from rulegen.errors import RulegenError, listing, option, unknown
from rulegen.frontends.python.constants import Constants
from rulegen.frontends.python.printed_trees import refuse_printed_tree
from rulegen.frontends.source import LineError, excerpt, split_lines
from rulegen.ir.tree import Span

Located = ast.expr | ast.stmt | ast.pattern

_USUAL_NAMES = ("decide", "findDecision")
_EARLY_HEADER = re.compile(r"^def findDecision\((.+)\)[ \t]*:", re.MULTILINE)
_POSITION = re.compile(r"(?:#|,)\s*\w+\[(\d{1,6})\]: ")


class PythonSource:
    """A parsed file. `spellings` has the real name behind each stand-in for a parameter."""

    def __init__(self, text: str) -> None:
        self.lines = split_lines(text)
        self.spellings: dict[str, str] = {}
        text = "\n".join(self.lines)
        header = _EARLY_HEADER.search(text)
        try:
            self.module = self._parse(text)
        except LineError:
            if header is None:
                refuse_printed_tree(text)
                raise
            self.module = self._parse(self._with_stand_ins(text, header))

    def function(self, name: str | None) -> ast.FunctionDef:
        found = {node.name: node for node in self.module.body if isinstance(node, ast.FunctionDef)}
        methods = {f"{owner.name}.{method.name}": method for method, owner in self.owners.items()}
        if name is not None or not found:
            bare = Counter(method.name for method in methods.values())
            unique = {m.name if bare[m.name] == 1 else full: m for full, m in methods.items()}
            found = (unique if name is None else methods | unique) | found
        if not found or name not in (*found, None):
            found = {node.name: node for node in self.functions()} | found
        if not found:
            raise RulegenError(
                "It has no function. Rules are a function of if and return "
                "statements; name a file that holds SQL .sql."
            )
        if name is not None:
            if name not in found:
                raise unknown("function", name, found)
            return found[name]
        public = [each for each in found if not each.startswith("_")] or list(found)
        candidates = [each for each in _USUAL_NAMES if each in found] or public
        if len(candidates) > 1:
            raise RulegenError(
                f"It has several functions: {listing(candidates)}. Choose one with "
                f"{option('function')}."
            )
        return found[candidates[0]]

    def functions(self) -> Iterator[ast.FunctionDef]:
        """All of them, at any depth, in order."""
        waiting: list[ast.AST] = [self.module]
        while waiting:
            if isinstance(node := waiting.pop(), ast.FunctionDef):
                yield node
            for field in ("finalbody", "orelse", "handlers", "cases", "body"):
                waiting += reversed(getattr(node, field, ()))

    @cached_property
    def constants(self) -> Constants:
        return Constants(self.module)

    @cached_property
    def owners(self) -> dict[ast.FunctionDef, ast.ClassDef]:
        """Each method, and its class."""
        classes = (node for node in self.module.body if isinstance(node, ast.ClassDef))
        return {m: each for each in classes for m in each.body if isinstance(m, ast.FunctionDef)}

    def names_by_position(self, function: ast.FunctionDef) -> dict[int, str]:
        """What ChefBoost's comment says: `#obj[0]: Outlook, obj[1]: Temp.`"""
        _, *pieces = _POSITION.split(self.lines[function.lineno - 1])
        return {int(at): name.strip() for at, name in zip(pieces[::2], pieces[1::2])}

    def quote(self, node: Located) -> str:
        """A construct as it was written, or its first line."""
        line = self.lines[node.lineno - 1].encode()
        if self.spellings:
            return excerpt(line.decode())
        stop = node.end_col_offset if node.end_lineno == node.lineno else None
        return excerpt(line[node.col_offset : stop].decode(errors="replace"))

    def span(self, first: Located, last: Located | None = None) -> Span:
        """From the start of one node to the end of another. `ast` counts columns in bytes."""
        last = last or first
        ends = (first.lineno, first.col_offset), (last.end_lineno or 1, last.end_col_offset or 0)
        if self.spellings:
            return Span(first.lineno)  # Stand-ins for names have moved the columns.
        (line, column), (end_line, end_column) = (
            (line, len(self.lines[line - 1].encode()[:offset].decode(errors="replace")) + 1)
            for line, offset in ends
        )
        return Span(line, column, end_line, end_column)

    def _with_stand_ins(self, text: str, header: re.Match[str]) -> str:
        """Early ChefBoost used column names such as `Temp.` as parameters, which is not Python."""
        names = [name.strip() for name in header[1].split(",")]
        stand_ins = {name: f"_{position}" for position, name in enumerate(names)}
        self.spellings = {stand_in: name for name, stand_in in stand_ins.items()}
        longest_first = "|".join(map(re.escape, sorted(stand_ins, key=len, reverse=True)))
        tested = re.compile(rf"^([ \t]*(?:el)?if[ \t]+)({longest_first})(?=[ \t]*[<>=])", re.M)
        body = tested.sub(lambda test: test[1] + stand_ins[test[2]], text[header.end(1) :])
        return text[: header.start(1)] + ", ".join(self.spellings) + body

    def _parse(self, text: str) -> ast.Module:
        if "\0" in text:
            raise LineError(text.count("\n", 0, text.index("\0")) + 1, "It holds a NUL. Remove it.")
        try:
            # Such as "invalid escape sequence", which is for whoever runs the file.
            with warnings.catch_warnings(action="ignore"):
                return ast.parse(text)
        except SyntaxError as error:
            line = min(error.lineno or 1, len(self.lines))
            cause = error.msg
            if cause.startswith("expected an indented block after function"):
                cause = "the function has no body"
            raise LineError(
                line,
                f"Python cannot read {excerpt(self.lines[line - 1])}: {cause}. Mend the file.",
            ) from None
        except (RecursionError, MemoryError):
            raise RulegenError(
                "It nests more deeply than Python can read. Write a long elif chain as separate "
                "if statements."
            ) from None
