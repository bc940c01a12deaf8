"""Text for people cuts a long list of values short. What programs read stays exact."""

import json
import re

import pandas as pd
import pytest

import rulegen
from rulegen.ir.conditions import In
from rulegen.ir.schema import Feature
from rulegen.ir.values import categories
from tests.building import tree_of
from tests.reporting.support import data_of

JOBS = [f"job{number:03}" for number in range(100)]
TREE = tree_of([Feature("job", "text")], [(In("job", categories(JOBS)), "yes")], "no")
OTHER = tree_of([Feature("job", "text")], [], "no")


def is_cut(text):
    words = " ".join(text.replace("<br>", " ").replace("\\n", " ").split())
    cut = "'job029' ... and 70 more)" in words or "job029 or 70 more ..." in words
    assert cut != ("job099" in words)
    return cut


@pytest.mark.parametrize("form", ["rules", "sql", "tree", "mermaid", "graphviz"])
def test_show_is_whole_only_on_request(cli, form):
    rulegen.save(TREE, "m.json")
    assert is_cut(cli("show", "m.json", "--format", form).stdout)
    assert not is_cut(cli("show", "m.json", "--format", form, "--all").stdout)


def test_json_is_exact():
    assert not is_cut(rulegen.show(TREE, format="json"))
    assert not is_cut(rulegen.diff(OTHER, TREE).json())


def test_diff_the_report_and_explanations_are_brief():
    frame = pd.DataFrame({"job": ["job001"]})
    changes = rulegen.diff(OTHER, TREE, data=frame)
    assert is_cut(changes.text()) and not is_cut(changes.text(None))
    assert is_cut(rulegen.predict(TREE, frame, explain=True).condition[0])
    for whole in (False, True):
        data = data_of(rulegen.report(TREE, all=whole))
        assert [is_cut(json.dumps(data[part])) for part in ("rules", "views")] == [not whole] * 2


def test_a_cut_list_cannot_be_pasted_as_if_it_were_whole():
    cut = re.search("job IN .*", rulegen.show(TREE, format="sql"))[0]
    with pytest.raises(rulegen.RulegenError, match="is not standard SQL"):
        rulegen.optimize(TREE, assume=cut)
