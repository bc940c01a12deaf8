import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import rulegen
from rulegen.ir.conditions import ALWAYS, In
from rulegen.ir.model import Assumptions
from rulegen.ir.reference import answer, holds, scores
from rulegen.ir.tree import Node, Tree
from rulegen.ir.validate import validate
from rulegen.ir.values import categories, compare
from rulegen.linting.optimization_report import report_blocks
from rulegen.passes import manager
from rulegen.passes.manager import SUM_PASSES, MiscompileError, optimized, proved_optimization
from rulegen.present.blocks import as_text
from tests.additive import FEW, WHOLE, additive_models, card, stump
from tests.strategies import FEATURES, conditions, every_row

MODELS = additive_models() | additive_models(numbers=WHOLE, features=FEATURES[:1])


def assert_same(model, lean, assumed=ALWAYS):
    validate(lean)
    assert lean.n_tests <= model.n_tests
    for row in every_row(conditions=[*model.conditions(), assumed], features=model.features):
        if holds(assumed, row, model.schema):
            assert (scores(lean, row), answer(lean, row)) == (
                scores(model, row),
                answer(model, row),
            )


@given(MODELS | additive_models(numbers=WHOLE, features=FEATURES[2:]))
def test_every_score_stays_the_same_float(model):
    done = proved_optimization(model)
    assert done.unproved is None and done.after == optimized(model)
    assert_same(model, done.after)
    assert not proved_optimization(done.after).steps
    assert as_text(report_blocks(done, None))


@given(MODELS, st.sampled_from([*SUM_PASSES]))
def test_each_pass_alone(model, name):
    assert_same(model, proved_optimization(model, names=[name]).after)


@given(additive_models(), conditions(FEW), st.booleans())
def test_an_assumption_specialises_every_tree(model, condition, fill):
    assume(
        any(
            holds(condition, r, model.schema)
            for r in every_row(conditions=[condition], features=FEW)
        )
    )
    done = proved_optimization(model.replace(assumptions=Assumptions(condition, (), fill)))
    assert_same(model, done.after, condition)


def test_trees_on_one_column_become_a_table_of_bands():
    lean = optimized(card(stump("x", 7, 3, 0), stump("y", 1, 1, 2), stump("x", 2, 5, 0)))
    table = lean.trees[0].nodes
    assert len(lean.trees) == 2
    assert table[0].conditions == (In("x", compare("<", 2.0)), In("x", compare("<", 7.0)))
    assert [node.scores for node in table[1:]] == [(8,), (3,), (0,)]


def test_a_long_table_is_searched_by_halves():
    model = card(*(stump("x", cut, cut, 0, missing=cut > 70) for cut in range(1, 200)))
    lean = proved_optimization(model).after
    assert len(lean.trees) == 1 and 1 < max(lean.trees[0].depths) < 5
    assert_same(model, lean)


def test_missing_values_do_not_cost_a_test():
    model = card(*(stump("x", cut, 2**cut, 0, missing=cut % 2 == 1) for cut in range(1, 9)))
    assert len(optimized(model).trees) == 2
    assert_same(model, optimized(model))


def test_a_tree_joins_another_that_makes_its_test():
    first, inner = stump("x", 1, 5, 0), stump("y", 1, 2, 3)
    second = Tree((first.nodes[0], *inner.nodes, Node(scores=(1.0,))))
    lean = optimized(card(first, second))
    assert (len(lean.trees), lean.n_tests) == (1, 2)


def test_scores_that_round_keep_their_order():
    model = card(stump("x", 1, 0.1, 0.1), stump("x", 2, 0.1, 0.7), stump("y", 1, 0.3, 0.3))
    done = proved_optimization(model)
    assert (done.after.base_score, len(done.after.trees)) == ((0.1,), 2)
    assert "left apart" in as_text(report_blocks(done, None))


def test_the_account_names_the_trees():
    colour = Tree((Node((In("colour", categories(["red"])),)), *stump("x", 1, 4, 9).nodes[1:]))
    model = card(stump("x", 7, 3, 0), colour, stump("x", 2, 5, 0))
    assumed = model.replace(assumptions=Assumptions(In("colour", categories(["red"]))))
    text = as_text(report_blocks(proved_optimization(assumed), None))
    assert "Proved: the same score on every row that keeps" in text
    assert "constant-trees removed 1 tree" in text and "tree 2  it gives every row" in text
    assert "tree 3  x < 2: tree 1 reads the same column" in text
    assert rulegen.optimize(assumed).base_score == (4.0,)


def test_a_large_model_gets_the_quick_passes():
    model = card(*(stump("xy"[n % 2], n, 0.1 * (n % 3), 0.1) for n in range(1, 1000)))
    assert optimized(model).n_tests == 666
    row = {"x": 400.0, "y": 700.0}
    assert scores(optimized(model), row) == scores(model, row)


def test_the_self_check_catches_a_wrong_sum(monkeypatch):
    def faulty(trees):
        return (merge._replace(tree=trees[merge.into]) for merge in manager.fold_into_bands(trees))

    monkeypatch.setitem(SUM_PASSES, "column-bands", faulty)
    with pytest.raises(MiscompileError):
        proved_optimization(card(stump("x", 7, 3, 0), stump("x", 2, 5, 0)))
