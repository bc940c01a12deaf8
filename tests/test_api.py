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
