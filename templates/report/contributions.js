/**
 * For each column, what it adds to each score: its SHAP value. `bands` has the row's band in each.
 *
 * The method is that of rulegen/execute/memory/shap.py, and the tests hold the two equal.
 */
function contributionsOf({ columns, players, tests, trees, quadrature, means }, bands) {
  const found = columns.map(() => means.map(() => 0));
  // For each player on the way: the share of training's rows that pass, and 1 if this row does.
  const path = new Map();

  function addLeaf(scores) {
    for (const [t, weight] of quadrature) {
      let product = weight;
      for (const [share, own] of path.values()) product *= share * (1 - t) + own * t;
      for (const [player, [share, own]] of path) {
        const part = (product * (own - share)) / (share * (1 - t) + own * t);
        scores.forEach((score, at) => (found[players[player]][at] += part * score));
      }
    }
  }

  function visit(nodes, at) {
    if (nodes[at].length === 2) return addLeaf(nodes[at][1]);
    const [weight, test, player, onFailing] = nodes[at];
    const earlier = path.get(player);
    const [share, own] = earlier ?? [1, 1];
    const passes = tests[test].filter((turn) => turn <= bands[players[player]]).length % 2 === 1;
    for (const child of [at + 1, onFailing]) {
      const isTaken = passes === (child !== onFailing);
      const step = [(share * nodes[child][0]) / (weight || 1), isTaken ? own : 0];
      path.set(player, step);
      if (step[0] || step[1]) visit(nodes, child);
    }
    if (earlier) path.set(player, earlier);
    else path.delete(player);
  }

  for (const nodes of trees) visit(nodes, 0);
  return found;
}
