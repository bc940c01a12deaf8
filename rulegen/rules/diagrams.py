"""A model's trees drawn: as indented text, or as a flowchart for Mermaid or Graphviz."""

import re
import textwrap
from collections.abc import Container, Iterator
from typing import NamedTuple

from rulegen.errors import plural
from rulegen.ir.conditions import Condition
from rulegen.ir.model import Model
from rulegen.ir.overrides import grafted, policy_of
from rulegen.ir.tree import Node
from rulegen.present.blocks import as_text
from rulegen.rules.card import instructions, is_summarised, table_of, teacher_advice
from rulegen.rules.flattening import nodes_under_leaves, rule_ids, unfused
from rulegen.rules.leaf_figures import figure_text
from rulegen.rules.rule_table import rule_table
from rulegen.rules.show import answer_text, heading, plain_blocks, sql_notes
from rulegen.syntax.wording import describe, describe_assumptions, printable

_LINE_WIDTH = 44
_MOST_LINES = 40
# Deeper lines carry their level as a number, or a long chain would be nearly all spaces.
_DEEPEST_INDENT = 30

# The node that a line leads to, the line's depth, its first words, and its test.
Branch = tuple[int, int, str, Condition | None]


def branches(model: Model, pruned: Container[int] = ()) -> Iterator[Branch]:
    """A split under an `else` carries on at its depth, unless the `pruned` nodes start there."""
    stack: list[Branch] = [(0, 0, "always", None)]
    while stack:
        index, depth, lead, _ = branch = stack.pop()
        conditions = model.tree.nodes[index].conditions
        carries_on = lead == "else" and (index in pruned) == (index + 1 in pruned)
        if not (conditions and (carries_on or index == 0)):
            yield branch
            depth += 1
        if conditions:
            first = "else if" if carries_on else "if"
            leads = [first, *["else if"] * (len(conditions) - 1), "else"]
            arms = zip(model.tree.children(index), leads, [*conditions, None])
            stack += reversed([(child, depth, words, test) for child, words, test in arms])


def outline_text(model: Model, output: str, brief: bool) -> str:
    """The trees as nested if, else if and else."""
    if is_summarised(model, brief):
        return as_text(plain_blocks(rule_table(model, model), output))
    lines = heading(model) + ([instructions(model)] if model.is_additive else [])
    for title, part, ids in _titled_trees(model):
        lines += ["", f"{title}:"] if title else [""]
        for index, depth, lead, condition in branches(part):
            node = part.tree.nodes[index]
            indent = "    " * min(depth, _DEEPEST_INDENT)
            level = f"({depth}) " if depth > _DEEPEST_INDENT else ""
            test = "" if condition is None else f" {describe(condition, model.schema, brief)}"
            line = f"{indent}{level}{lead}{test}:"
            if not node.conditions:
                facts = ", ".join([*ids.get(index, ()), *_leaf_facts(part, node)])
                line += f" {answer_text(part, node, output)}" + (f"  [{facts}]" if facts else "")
            lines.append(line)
    for note in sql_notes(model):
        lines += ["", note]
    return "\n".join(map(printable, lines)) + "\n"


def _leaf_facts(model: Model, node: Node) -> list[str]:
    facts = [plural(node.stats.rows, "row")] if node.stats else []
    if fit := node.scores is None and figure_text(model, node):
        facts.append(f"{fit} right" if model.classes else f"RMSE {fit}")
    return facts if node.override is None else [*facts, f"override: {node.override}"]


def _titled_trees(model: Model) -> list[tuple[str, Model, dict[int, list[str]]]]:
    """Each tree to draw: its title, it as a model, and the ids of the rules at each leaf."""
    if not model.is_additive:
        # A flowchart runs on from the overrides into the tree.
        return [("", whole := grafted(model), _ids_by_leaf(whole))]
    policy = policy_of(model)
    trees = [("Overrides", policy, _ids_by_leaf(policy))] if policy else []
    return trees + [(f"Tree {at + 1}", table_of(model, at), {}) for at in range(len(model.trees))]


def _ids_by_leaf(model: Model) -> dict[int, list[str]]:
    ids = rule_ids(ruled := unfused(model))
    return {
        at: [ids[x] for x in own if x in ids]
        for at, own in nodes_under_leaves(model, ruled).items()
    }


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
    for number, (title, part, ids) in enumerate(_titled_trees(model)):
        root, *rest = _tree_shapes(part, ids, f"t{number}n" if title else "n", output, brief)
        yield from (root._replace(lines=[*_wrapped(title), *root.lines]), *rest)


def _tree_shapes(
    model: Model, ids: dict[int, list[str]], prefix: str, output: str, brief: bool
) -> Iterator[_Box]:
    for index, node in enumerate(model.tree.nodes):
        if not node.conditions:
            answer, facts = answer_text(model, node, output), ", ".join(_leaf_facts(model, node))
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
