"""Read the text of scikit-learn's `export_text`, and name other tools' printed trees."""

import logging
import math
import re
from contextlib import suppress

from rulegen.errors import RulegenError
from rulegen.frontends.assembly import assemble
from rulegen.frontends.source import LineError, excerpt, split_lines
from rulegen.ir.builder import LinkedNode, flatten
from rulegen.ir.conditions import In
from rulegen.ir.model import Model
from rulegen.ir.origin import Origin
from rulegen.ir.schema import Feature
from rulegen.ir.tree import Answer, Node, Span
from rulegen.ir.values import compare

_LINE = re.compile(r"(?P<bars>(?:\| +)*)\|-* (?P<text>.*?)\s*")
_TEST = re.compile(r"(?P<name>.+?) (?P<order><=|>) +(?P<bound>-?(?:\d+\.?\d*|inf))")
_LEAF = re.compile(r"(?:weights: \[.*?\] )?class: (?P<label>.*)|value: \[(?P<value>-?[\d.]+)\]")

_RETRAIN = "Train the tree again with rulegen, or write it as a SQL CASE."
_OTHERS = (
    (r"^\s*node\), split, n,|^\s*1\) root \d", "R's rpart", _RETRAIN),
    (
        r"^J48 \w+ tree|^[| ]*\S.* (?:<=|>|=) .*: .* \([\d.]+(?:/[\d.]+)?\)\s*$",
        "Weka's J48",
        _RETRAIN,
    ),
    (r"^\s*If \(feature \d+ ", "Spark's toDebugString", _RETRAIN),
    (r"^\s*\d+:(?:\[.*\] yes=\d|leaf=)", "XGBoost's dump", "Import what `save_model` writes."),
    (r"^digraph \w+ \{", "Graphviz", "Import the fitted model, or what `export_text` prints."),
)


def refuse_printed_tree(text: str) -> None:
    for pattern, tool, remedy in _OTHERS:
        if re.search(pattern, text[:10_000], re.MULTILINE):
            raise RulegenError(f"It is a tree as {tool} prints one, which is not read. {remedy}")


def is_export_text(text: str) -> bool:
    return bool(re.match(r"\s*\|-* ", text))


def read_export_text(text: str, name: str) -> Model:
    lines = [(number, line) for number, line in enumerate(split_lines(text), 1) if line.strip()]
    leaves = {number: leaf for number, line in lines if (leaf := _LEAF.search(line))}
    labels = _typed([leaf["label"] for leaf in leaves.values() if leaf["label"] is not None])
    features: dict[str, Feature] = {}
    # From the last line up: finished subtrees, each with its depth and the `>` test above it.
    done: list[tuple[int, LinkedNode, re.Match[str] | None]] = []
    for number, line in reversed(lines):
        parts = _LINE.fullmatch(line.strip())
        depth, body = (parts["bars"].count("|"), parts["text"]) if parts else (0, "")
        if leaf := _LEAF.fullmatch(body):
            answer = labels[leaf["label"]] if leaf["value"] is None else float(leaf["value"])
            done.append((depth, LinkedNode(Node(answer=answer, span=Span(number))), None))
            continue
        if body.startswith("truncated branch"):
            raise LineError(number, "The tree is cut short here. Print it with a larger max_depth.")
        test = _TEST.fullmatch(body)
        if not (test and done and done[-1][0] == depth + 1 and done[-1][2] is None):
            raise _out_of_place(number, line)
        _, child, _ = done.pop()
        if test["order"] == ">":
            done.append((depth, child, test))
            continue
        level, other, opposite = done.pop() if done else (0, child, None)
        if not opposite or (level, *opposite.group(1, 3)) != (depth, *test.group(1, 3)):
            raise _out_of_place(number, line)
        features[test["name"]] = Feature(test["name"], "number")
        condition = In(test["name"], compare("<=", float(test["bound"])))
        done.append(
            (depth, LinkedNode(Node((condition,), span=Span(number)), [child, other]), None)
        )
    if len(done) != 1 or done[0][0] or done[0][2]:
        raise _out_of_place(*lines[0])
    logging.getLogger("rulegen").warning(
        "export_text rounds thresholds, and does not say where missing values go. Here they "
        "take each `>` branch. Import the fitted tree to get its exact answers."
    )
    origin = Origin(name, ("imported from scikit-learn's export_text",), fitted=True)
    model = assemble(flatten(done[0][1]), reversed(features.values()), origin)
    return (
        model.replace(task="classification", classes=tuple(sorted({*labels.values()})))
        if labels
        else model
    )


def _typed(labels: list[str]) -> dict[str, Answer]:
    """Labels as the booleans or numbers that they were printed from, if all are such."""
    if {*labels} <= {"True", "False"}:
        return {label: label == "True" for label in labels}
    for kind in (int, float):
        with suppress(ValueError, OverflowError):
            if all(str(kind(label)) == label and math.isfinite(kind(label)) for label in labels):
                return {label: kind(label) for label in labels}
    return {label: label for label in labels}


def _out_of_place(number: int, line: str) -> LineError:
    return LineError(
        number,
        f"{excerpt(line)} does not fit a tree of one target as export_text prints it. Give the "
        "whole text, or import the fitted tree.",
    )
