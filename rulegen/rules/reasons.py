"""Why a row's score is not better: the points that each of its columns loses."""

import math
from collections import defaultdict
from functools import cache
from itertools import accumulate
from typing import NamedTuple

from rulegen.errors import RulegenError, command, option
from rulegen.ir.conditions import NEVER, Condition, In, tests_of
from rulegen.ir.model import Model
from rulegen.ir.scaling import reason_code
from rulegen.ir.tree import Tree, Vector
from rulegen.passes.merge_trees import table_of_bands
from rulegen.rules.card import is_card
from rulegen.rules.flattening import own_conditions
from rulegen.rules.leaf_figures import focus_of
from rulegen.rules.projection import has_whole_scores, member, tested_names
from rulegen.syntax.plain import plain

# A decline letter from a lender in the United States usually gives up to four reasons.
MOST_REASONS = 4


class Reason(NamedTuple):
    """`lost` has, for each tree that bears on it, the points that it loses at each leaf."""

    code: str
    lost: dict[int, dict[int, float]]


class Reasons:
    """A row loses the points by which its line falls short of the best line of its table.

    In a tree on several columns, each test loses what it takes off the best that the row could
    still get. Columns with one code are one reason.
    The trees are those of `self.model`, which has one table for each column of a card.
    """

    def __init__(self, model: Model) -> None:
        self.model = model = _with_one_table_a_column(model) if is_card(model) else model
        self._is_card = is_card(model)
        self._conditions = cache(lambda number: own_conditions(member(model, number, int)))
        self._codes = {each.name: reason_code(model, each) for each in model.used_features}

    def towards(self, label: int) -> list[Reason]:
        """What leads to the class at this position. For an amount, 0 is down and 1 is up.

        They are in the order of their codes, which settles ties.
        """
        found: dict[str, Reason] = {x: Reason(x, {}) for x in sorted(self._codes.values())}
        for number, tree in enumerate(self.model.trees):
            for leaf, by_code in self._lost_in(number, label).items():
                for code, points in by_code.items():
                    lost = found.setdefault(code, Reason(code, {})).lost
                    lost.setdefault(number, dict.fromkeys(tree.leaves, 0.0))[leaf] += points
        return [reason for reason in found.values() if reason.lost]

    def line(self, tree: int, leaf: int) -> str:
        return plain(self._conditions(tree)[leaf], self.model.schema, brief=True)

    def _lost_in(self, number: int, label: int) -> dict[int, dict[str, float]]:
        """For each leaf, the points that it loses by code."""
        tree = self.model.trees[number]
        best = [-math.inf] * len(tree.nodes)
        for index, node in reversed([*enumerate(tree.nodes)]):
            if node.conditions:
                best[index] = max(best[child] for child in tree.children(index))
            # A line that no row can reach, as a hand-written card may have, is nobody's best.
            elif not (self._is_card and self._conditions(number)[index] == NEVER):
                best[index] = -self._leaning(node.scores or (), label)
        lost: dict[int, dict[str, float]] = {0: {}}

        def after_test(earlier: dict[str, float], test: Condition, fall: float) -> dict[str, float]:
            code = self._codes[next(tests_of(test)).feature]
            return earlier | {code: earlier.get(code, 0) + fall} if 0 < fall < math.inf else earlier

        for index, node in enumerate(tree.nodes):
            if node.conditions:
                children, so_far = tree.children(index), lost.pop(index)
                left = [*accumulate((best[child] for child in reversed(children)), max)][::-1]
                for arm, test in enumerate(node.conditions):
                    lost[children[arm]] = after_test(so_far, test, left[arm] - best[children[arm]])
                    so_far = after_test(so_far, test, left[arm] - left[arm + 1])
                lost[children[-1]] = so_far
        return lost

    def _leaning(self, scores: Vector, label: int) -> float:
        """How far these points favour a class."""
        model, sign = self.model, math.copysign(1, self.model.score_scale)
        if model.calibrators and (count := len(model.classes)) > 2:
            scores = tuple(sum(scores[at::count]) for at in range(count))
        elif len(scores) == 1 or model.calibrators:
            return sign * (sum(scores) if label else -sum(scores))
        return sign * (scores[label] - (sum(scores) - scores[label]) / (len(scores) - 1))


def adverse(model: Model) -> int:
    """The label that reasons lead to, as `Reasons.towards` takes it.

    It is the positive class, or else the rarer in training. With no counts to say, it is the class
    that gets fewer whole points, or the second. Reasons lower an amount, and raise a rate.
    """
    if not model.classes:
        return int(model.exposure is not None)
    if (focus := focus_of(model)) is not None:
        return focus
    if len(model.classes) != 2:
        name_it = command("prune RULES", positive="LABEL", writes=True)
        raise RulegenError(
            f"{option('output', 'reasons')} needs to know which class is the adverse one. Name it "
            f"with: {name_it}"
        )
    is_points = has_whole_scores(model) and not model.base_score[1:]
    return int(model.score_scale < 0 or not is_points)


def _with_one_table_a_column(model: Model) -> Model:
    """No one value need get the best line of each of a column's tables."""
    tables: dict[str | int, list[Tree]] = defaultdict(list)
    for number, tree in enumerate(model.trees):
        names = tested_names(tree)
        is_table = len(names) == 1 and all(isinstance(arm, In) for arm in tree.arms)
        tables[names[0] if is_table else number].append(tree)
    if len(tables) == len(model.trees):
        return model
    trees = (table_of_bands(str(at), own) if own[1:] else own[0] for at, own in tables.items())
    return model.replace(trees=tuple(trees))
