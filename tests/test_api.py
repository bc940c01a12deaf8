"""What holds for every public function."""

import pytest

import rulegen
from tests.strategies import SAMPLES, chain

TREE = chain(2)
ARGUMENTS = {
    "diff": (TREE, TREE),
    "optimize": (TREE,),
    "override": (TREE, SAMPLES / "policy.toml"),
    "predict": (TREE, SAMPLES / "golf.csv"),
    "prune": (TREE,),
    "pruning_path": (TREE,),
    "report": (TREE,),
    "train": (SAMPLES / "golf.csv", "Decision"),
    "verify": (TREE, SAMPLES / "emitted" / "golf.py"),
}


@pytest.mark.parametrize("name", ARGUMENTS)
def test_a_misspelt_keyword_is_refused_even_if_no_table_is_read(name):
    with pytest.raises(rulegen.RulegenError, match="no option 'dta'"):
        getattr(rulegen, name)(*ARGUMENTS[name], dta="rows.csv")


@pytest.mark.parametrize(
    "name", ["diff", "emit", "optimize", "predict", "override", "report", "save", "show", "verify"]
)
def test_a_path_in_place_of_a_tree_is_refused_with_the_remedy(name):
    others = {"emit": ["python"], "save": ["m.json"], "show": []}.get(name)
    with pytest.raises(rulegen.RulegenError, match=r"not a str\. .*rulegen\.load.*\.tree_"):
        getattr(rulegen, name)("m.json", *(ARGUMENTS[name][1:] if others is None else others))


def test_an_estimator_of_our_own_is_pointed_to_its_tree():
    with pytest.raises(rulegen.RulegenError, match=r"its \.tree_"):
        rulegen.from_sklearn(rulegen.RuleTreeClassifier())
