"""Exact SHAP values of a sum of trees, with the rows' shares along each path as the background.

The players are a tree's inputs. At a leaf, let z be the share of the training rows that pass a
player's tests, and o be 1 if this row does. The player gets the leaf's score, times o - z, times
the integral over t from 0 to 1 of the product of the other players' z(1 - t) + ot. That is a
polynomial, so Gaussian quadrature is exact, and one walk down and up a tree serves all its leaves.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from rulegen import jit
from rulegen.execute.memory import shap_kernels
from rulegen.execute.memory.routing import Rows, for_each_block, kernels_for, route
from rulegen.execute.memory.shap_kernels import DEPTH, POINTS
from rulegen.execute.memory.tree_program import program_of, stumps_of
from rulegen.ir.cache import cached
from rulegen.ir.conditions import Condition, tests_of
from rulegen.ir.model import Model
from rulegen.ir.tree import Tree, scores_changed
from rulegen.rules.effects import node_weights, with_single_arms

Floats = NDArray[np.float64]
Player = tuple[str, int | None]

# So many rows keep the work of one tree in the first cache.
_ROWS_AT_ONCE = 64


def contributions_of(model: Model, frame: Rows, threads: int = 1) -> Floats:
    """A line for each score and each of `model.features`, with a number for each row."""
    walk = _walk_of(model)
    found = np.zeros((len(model.base_score) * len(model.features), len(frame)))
    if not len(walk.moves):
        return found
    program = program_of(walk.stumps)
    routing = kernels_for(program, len(frame))
    chosen = jit.kernels(shap_kernels, len(frame) * walk.steps)
    depth, points = walk.depth + 1, len(walk.rules) - 1

    def add_block(block: Floats, rows: slice) -> None:
        follows = np.ones((depth, _ROWS_AT_ONCE))
        products, totals = np.ones((2, depth, points, _ROWS_AT_ONCE))
        for start in range(0, rows.stop - rows.start, _ROWS_AT_ONCE):
            count = min(_ROWS_AT_ONCE, rows.stop - rows.start - start)
            ranks = np.empty((len(program.roots), count), np.intp)
            part = np.zeros((len(found), count))
            route(routing, program, program.roots, block[:, start : start + count].copy(), ranks)
            chosen.add_contributions(
                walk.moves, walk.shares, walk.rules, ranks, follows, products, totals, part
            )
            found[:, rows.start + start : rows.start + start + count] = part

    for_each_block(program, frame, threads, add_block)
    return found


class _Walk:
    """The moves through every tree, once for each score that it changes.

    `stumps` has a tree for each distinct test, since a row meets them all.
    """

    def __init__(self, model: Model) -> None:
        self._tests: dict[Condition, int] = {}
        self._places = {feature.name: place for place, feature in enumerate(model.features)}
        moves, shares = [], []
        for tree in model.trees:
            edges = [*self._edges(with_single_arms(tree))]
            points = (max((players for *_, players in edges), default=0) + 1) // 2
            for score in scores_changed(tree):
                for (*fields, place), before, after, scores, _ in edges:
                    line = score * len(self._places) + place
                    moves.append((*fields, line, points, bool(scores)))
                    shares.append((before, after, scores[score] if scores else 0.0))
        self.moves, self.shares = np.array(moves, np.intp).reshape(-1, 8), np.array(shares, float)
        self.stumps = stumps_of(model, self._tests)
        self.steps, self.depth = self.moves[:, POINTS].sum(), self.moves[:, DEPTH].max(initial=0)
        most = int(self.moves[:, POINTS].max(initial=0))
        self.rules = np.zeros((most + 1, 2, most))
        for count in range(1, most + 1):
            nodes, weights = np.polynomial.legendre.leggauss(count)
            self.rules[count, :, :count] = (nodes + 1) / 2, weights / 2

    def _edges(
        self, tree: Tree
    ) -> Iterator[tuple[tuple[int, ...], float, float, tuple[float, ...], int]]:
        """Each move's first fields, its shares, its leaf's scores, and the players so far."""
        nodes, weights = tree.nodes, node_weights(tree)
        # For each player on the path: the depth of its last edge, and its share there.
        path: dict[Player, tuple[int, float]] = {}
        waiting = [(0, side, 1, True, (0, 1.0)) for side in (1, 0) if tree.arms]
        while waiting:
            parent, side, depth, is_down, earlier = waiting.pop()
            [test], child = nodes[parent].conditions, tree.ends[parent + 1] if side else parent + 1
            player = next(tests_of(test)).feature, nodes[parent].input
            scores = nodes[child].scores or ()
            if is_down:
                earlier = path.get(player, (0, 1.0))
            share = earlier[1] * weights[child] / (weights[parent] or 1)
            if is_down:
                path[player] = depth, share
                waiting.append((parent, side, depth, False, earlier))
                waiting += [(child, x, depth + 1, True, earlier) for x in (1, 0) if not scores]
            elif earlier[0]:
                path[player] = earlier
            else:
                del path[player]
            number = self._tests.setdefault(test, len(self._tests))
            fields = is_down, depth, earlier[0], number, 2 * number + side, self._places[player[0]]
            yield fields, earlier[1], share, scores, len(path)


@cached
def _walk_of(model: Model) -> _Walk:
    return _Walk(model)
