"""The last steps for rules that were read from text: the tree, one type of answer, and the task."""

import math
from collections.abc import Iterable, Sequence
from typing import TypeGuard

from msgspec.structs import replace

from rulegen.errors import RulegenError
from rulegen.frontends.logic import Formula
from rulegen.frontends.source import LineError
from rulegen.ir.builder import LinkedNode, split
from rulegen.ir.conditions import Condition
from rulegen.ir.model import Model
from rulegen.ir.origin import Origin
from rulegen.ir.schema import Feature
from rulegen.ir.tree import Answer, Node
from rulegen.ir.values import MAX_EXACT

# Trees in preorder, whose tests are still as they were written.
Draft = Sequence[tuple[tuple[Formula, ...], Node]]


def is_answer(value: object) -> TypeGuard[Answer | None]:
    return math.isfinite(value) if isinstance(value, float) else isinstance(value, Answer | None)


def linked(
    draft: Draft, conditions: Sequence[Condition], keep_constants: bool = False
) -> list[LinkedNode]:
    """The draft's trees, given a condition for each of its tests. Lint reports constant ones."""
    done, waiting = list[LinkedNode](), [*conditions]
    for whens, node in reversed(draft):
        if not whens:
            done.append(LinkedNode(node))
            continue
        own = [waiting.pop() for _ in whens][::-1]
        children = [done.pop() for _ in range(len(own) + 1)]
        if keep_constants:
            done.append(LinkedNode(replace(node, conditions=tuple(own)), children))
        else:
            done.append(split(zip(own, children), children[-1], node))
    return done[::-1]


def assemble(nodes: tuple[Node, ...], features: Iterable[Feature], origin: Origin) -> Model:
    answered = [(node.answer, node.line or 1) for node in nodes if node.answer is not None]
    if not answered:
        raise RulegenError("These rules never give an answer. Is the file complete?")
    types = {type(answer) for answer, _ in answered}
    if types == {int, float}:
        nodes = tuple(
            replace(node, answer=_as_float(node.answer, node.line or 1))
            if isinstance(node.answer, int)
            else node
            for node in nodes
        )
    elif len(types) > 1:
        first, first_line = answered[0]
        alike = {int, float} if type(first) in (int, float) else {type(first)}
        other, line = next(pair for pair in answered if type(pair[0]) not in alike)
        raise LineError(
            line,
            f"The answer {other!r} is not of the same type as {first!r} on line {first_line}. "
            "Give all answers one type.",
        )
    model = Model.of(tuple(features), nodes, origin=origin)
    if types == {int}:
        return model
    if float in types:
        return model.replace(task="regression")
    classes: list[Answer] = sorted({answer for answer, _ in answered})
    return model.replace(task="classification", classes=tuple(classes))


def _as_float(answer: int, line: int) -> float:
    if abs(answer) > MAX_EXACT:
        raise LineError(
            line, "This answer is too large to stand among fractions. Give all answers one type."
        )
    return float(answer)
