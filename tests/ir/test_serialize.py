import copy
import pickle

import pytest
from hypothesis import given

from rulegen import RulegenError
from rulegen.ir.builder import flatten, unflatten
from rulegen.ir.reference import answer
from rulegen.ir.serialize import decode, encode
from tests.strategies import chain, trees


@given(trees() | trees(labels=(3, 7)) | trees(labels=(False, True)) | trees(labels=(1.0, 2.0)))
def test_a_saved_tree_loads_whole(tree):
    loaded = decode(encode(tree))
    assert loaded == tree
    assert type(loaded.classes[0]) is type(tree.classes[0])


def test_nothing_recurses_on_a_deep_large_tree():
    tree = chain(50_000)
    assert (len(tree.tree.nodes), tree.n_tests, tree.n_leaves) == (100_001, 50_000, 50_001)
    assert decode(encode(tree)) == tree
    assert flatten(unflatten(tree)) == tree.tree.nodes
    assert answer(tree, {"x": 49_998.5}) == "b"
    deep = chain(5_000)
    assert pickle.loads(pickle.dumps(deep)) == copy.deepcopy(deep) == deep


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 3', '"version": 4', "version 4.*Upgrade"),
        ('"<=":0.0', '"<=":null', r"ranges\[0\]"),
        ('{"answer":"a"}', '{"answer":"a","stats":{"rows":1,"weights":[1e308,0,0]}}', "stats"),
        (
            '{"answer":"a"}',
            '{"answer":"a","stats":{"rows":1%s,"weights":[1,0,0]}}' % ("0" * 18),
            "stats",
        ),
        ('{"answer":"a"}', '{"answer":"a","probabilities":[7,0,0]}', "probabilities"),
        ('{"answer":"a"}', '{"scores":[1.0]}', "scores"),
        ('"kind":"number"', '"kind":"number","expr":{"op":"column","name":"y"}', "expr"),
        ('"format": "rulegen"', '"format": "other"', "not a rulegen model"),
        ('"<=":0.0', '"<=":"zero"', r"trees\[0\]\[0\].when\[0\].ranges\[0\]"),
        ('"column":"x"', '"column":"z"', r"trees\[0\]\[0\].when: 'z' is not one of the features"),
        ('"column":"x",', "", r"trees\[0\]\[0\].when: it needs"),
        ('"kind":"number"', '"kind":"text"', "do not suit the text column 'x'"),
        ('{"answer":"a"}', '{"answer":"z"}', r"trees\[0\]\[1\].answer"),
        ('{"answer":"a"}', '{"answer":1}', "one type"),
        ('{"answer":"a"}', '{"anwser":"a"}', "anwser"),
        ('{"answer":"a"},', "", "ends 1 short"),
        ('{"answer":"c"}', '{"answer":"c"},{}', "already complete"),
        ('{"answer":"c"}\n]\n]\n}', "", "truncated"),
        ('"when":[', '"when":[' + '{"all":[' * 100_000 + "]}" * 100_000 + ",", "nests too deeply"),
    ],
    ids=lambda text: text[:20],
)
def test_a_damaged_file_names_the_fault(old, new, message):
    text = encode(chain(2))
    assert old in text
    with pytest.raises(RulegenError, match=message):
        decode(text.replace(old, new, 1))
