"""Short ways to build a tree by hand."""

from pathlib import Path

from rulegen.frontends.registry import import_rules
from rulegen.ir.builder import LinkedNode, flatten, leaf, split
from rulegen.ir.model import Model
from rulegen.ir.tree import Stats


def as_draft(part):
    """A draft as it is, or an answer as a leaf."""
    return part if isinstance(part, LinkedNode) else leaf(part)


def counted(answer, *weights):
    return leaf(answer, stats=Stats(sum(weights), weights))


def tree_of(features, arms, rest, **fields):
    """One split. An arm's child, like `rest`, is an answer or a draft."""
    root = split([(condition, as_draft(child)) for condition, child in arms], as_draft(rest))
    return Model.of(tuple(features), flatten(root), **fields)


def halved(leaves, up_to):
    """The nodes of a balanced tree. `up_to(n)` is the test for leaf n and those before it."""
    level = list(enumerate(leaves))
    while len(level) > 1:
        pairs = zip(level[::2], level[1::2])
        joined = [
            (last, split([(up_to(middle), low)], high)) for (middle, low), (last, high) in pairs
        ]
        level = joined + level[2 * len(joined) :]
    return flatten(level[0][1])


def read_sql(text, name, dialect, alias):
    return import_rules(Path(name), text, {"dialect": dialect, "alias": alias})


def read_python(text, name, function, feature_names):
    options = {"function": function, "feature_names": feature_names}
    return import_rules(Path(name), text, options)
