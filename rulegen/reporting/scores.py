"""A tree's score on the rows that it was grown on, of which it holds only counts."""

from rulegen.ir.origin import Score
from rulegen.ir.tree import Tree
from rulegen.pruning.counting import skeleton_of
from rulegen.pruning.selection import scored

TRAINING_ROWS = "the training rows"


def training_score(tree: Tree) -> Score:
    skeleton = skeleton_of(tree)
    root = skeleton.totals[:1]
    risk = skeleton.risks("error")[~skeleton.splits].sum()
    baseline = root.errors(root.answers)[0] / root.weight[0]
    return scored(risk, baseline, root.regression, TRAINING_ROWS)
