"""The inner loop of `shap.py`, which describes the method."""

from typing import Any

from numpy.typing import NDArray

from rulegen.jit import inlined, kernel

Array = NDArray[Any]

# The fields of a move: down an edge or back up it. `EARLIER` is the depth of the last edge above
# with the same player, or 0. `RANK` is what routing gives a row that takes the edge.
IS_DOWN, DEPTH, EARLIER, TEST, RANK, LINE, POINTS, IS_LEAF = range(8)
# The share of the training rows that pass the player's tests above the edge, and with it.
BEFORE, AFTER, SCORE = range(3)


@inlined
def _go_down(
    shares: Array, t: Any, was: Array, now: Array, above: Array, own: Array, count: int
) -> None:
    before, after = shares[BEFORE], shares[AFTER]
    known = before * (1 - t) + t
    left_earlier = after / before if before > 0 else 0.0
    leaves_here = after * (1 - t) / known - left_earlier
    stays = t / known
    for row in range(count):
        own[row] = above[row] * (left_earlier + was[row] * leaves_here + now[row] * stays)


@inlined
def _go_up(
    shares: Array,
    t: Any,
    weight: Any,
    scale: Any,
    was: Array,
    now: Array,
    own: Array,
    above: Array,
    found: Array,
    count: int,
) -> None:
    before, after, away = shares[BEFORE], shares[AFTER], 1 / (1 - t)
    if_was = -weight * ((1 - before) / (before * (1 - t) + t) + away)
    if_now = weight * ((1 - after) / (after * (1 - t) + t) + away)
    for row in range(count):
        total = own[row] * scale
        found[row] += total * (was[row] * if_was + now[row] * if_now)
        above[row] += total


@kernel
def add_contributions(
    moves: Array,
    shares: Array,
    rules: Array,
    ranks: Array,
    follows: Array,
    products: Array,
    totals: Array,
    found: Array,
) -> None:
    """`rules[n]` has the n points of a quadrature, and their weights. The rest are by depth.

    follows: 1 where the row has passed all of the edge's player's tests so far. Depth 0 is all 1.
    products: at each point, the product of the players' factors. Depth 0 is all 1.
    totals: at each point, the sum of the scores below, each times its leaf's product.
    """
    arrays = moves, shares, rules, ranks, follows, products, totals, found
    if ranks.shape[1] == 1:
        _walk(arrays, 1)  # This copy is compiled without its loops over rows.
    else:
        _walk(arrays, ranks.shape[1])


@inlined
def _walk(arrays: tuple[Array, ...], count: int) -> None:
    moves, shares, rules, ranks, follows, products, totals, found = arrays
    for at in range(len(moves)):
        move, own_shares = moves[at], shares[at]
        depth, points = move[DEPTH], move[POINTS]
        was, now = follows[move[EARLIER]], follows[depth]
        if move[IS_DOWN]:
            reached, rank = ranks[move[TEST]], move[RANK]
            for row in range(count):
                now[row] = was[row] * (reached[row] == rank)
        for point in range(points):
            t, weight = rules[points, 0, point], rules[points, 1, point]
            if move[IS_DOWN]:
                above, own = products[depth - 1, point], products[depth, point]
                _go_down(own_shares, t, was, now, above, own, count)
                if not move[IS_LEAF]:
                    below = totals[depth, point]
                    for row in range(count):
                        below[row] = 0.0
                continue
            own = products[depth, point] if move[IS_LEAF] else totals[depth, point]
            scale = own_shares[SCORE] if move[IS_LEAF] else 1.0
            above = totals[depth - 1, point]
            _go_up(own_shares, t, weight, scale, was, now, own, above, found[move[LINE]], count)
