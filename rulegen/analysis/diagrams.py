"""A model as a flowchart, in Mermaid's language or Graphviz's."""

import re
import textwrap
from collections.abc import Iterator
from typing import NamedTuple

from rulegen.analysis.card import instructions, teacher_advice
from rulegen.analysis.show import answer_text, heading, is_summarised, leaf_facts, titled_trees
from rulegen.ir.model import Model
from rulegen.syntax.wording import describe, describe_assumptions, printable

_LINE_WIDTH = 44
_MOST_LINES = 40


class _Box(NamedTuple):
    """One test, with the names of the shapes that follow yes and no; or a leaf or note, without."""

    name: str
    lines: list[str]
    exits: tuple[str, ...] = ()


def mermaid(model: Model, output: str, brief: bool) -> str:
    lines = ["flowchart TD"]
    for name, label, exits in _shapes(model, output, brief):
        text = "<br>".join(map(_mermaid_text, label))
        lines.append(f'    {name}["{text}"]' if exits else f'    {name}("{text}")')
        lines += [f"    {name} -->|{way}| {to}" for way, to in zip(("yes", "no"), exits)]
    return "\n".join(lines) + "\n"


def graphviz(model: Model, output: str, brief: bool) -> str:
    lines = ["digraph rules {", '    node [shape=box, fontname="Helvetica"];']
    lines.append('    edge [fontname="Helvetica"];')
    for name, label, exits in _shapes(model, output, brief):
        text = "\\n".join(map(_graphviz_text, label))
        style = "" if exits else ', style="rounded,filled", fillcolor="#eeeeee"'
        lines.append(f'    {name} [label="{text}"{style}];')
        lines += [f'    {name} -> {to} [label="{way}"];' for way, to in zip(("yes", "no"), exits)]
    return "\n".join([*lines, "}"]) + "\n"


def _shapes(model: Model, output: str, brief: bool) -> Iterator[_Box]:
    if is_summarised(model, brief):
        yield _Box("summary", _wrapped(*heading(model), *teacher_advice(model)))
        return
    if assumptions := describe_assumptions(model):
        yield _Box("assumptions", _wrapped(*assumptions))
    if model.is_additive:
        yield _Box("total", _wrapped(instructions(model)))
    for number, (title, part, ids) in enumerate(titled_trees(model)):
        root, *rest = _tree_shapes(part, ids, f"t{number}n" if title else "n", output, brief)
        yield from (root._replace(lines=[*_wrapped(title), *root.lines]), *rest)


def _tree_shapes(
    model: Model, ids: dict[int, list[str]], prefix: str, output: str, brief: bool
) -> Iterator[_Box]:
    for index, node in enumerate(model.tree.nodes):
        if not node.conditions:
            answer, facts = answer_text(model, node, output), ", ".join(leaf_facts(model, node))
            yield _Box(f"{prefix}{index}", _wrapped(answer, facts, " ".join(ids.get(index, ()))))
            continue
        *children, rest = (f"{prefix}{child}" for child in model.tree.children(index))
        first = f"{prefix}{index}"
        names = [first, *(f"{first}_{arm}" for arm in range(1, len(children))), rest]
        for arm, condition in enumerate(node.conditions):
            label = _wrapped(describe(condition, model.schema, brief))
            yield _Box(names[arm], label, (children[arm], names[arm + 1]))


def _wrapped(*texts: str) -> list[str]:
    return [
        line
        for text in map(printable, filter(None, texts))
        for line in (
            [text]
            if len(text) <= _LINE_WIDTH
            else textwrap.wrap(text, _LINE_WIDTH, max_lines=_MOST_LINES, break_on_hyphens=False)
        )
    ]


def _mermaid_text(text: str) -> str:
    # Labels are read as HTML and as Markdown, so most punctuation becomes an entity code.
    return re.sub(r"[^\w ',.=()-]|_(?!\w)|(?<!\w)_|__", _entity_codes, text)


def _entity_codes(found: re.Match[str]) -> str:
    return "".join(f"#{ord(letter)};" for letter in found[0])


def _graphviz_text(text: str) -> str:
    return text.replace("&", "&amp;").replace("\\", "\\\\").replace('"', '\\"')
