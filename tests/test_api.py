"""What holds for every public function."""

import doctest
import inspect
import re
import subprocess
import sys
from datetime import datetime
from typing import get_args

import click
import pandas as pd
import pytest
from sklearn.model_selection import KFold

import rulegen
from rulegen.cli.main import main
from rulegen.options import DialectName
from rulegen.syntax.dialects import READ_DIALECTS
from tests.strategies import SAMPLES, chain

TREE = chain(2)
IRIS = SAMPLES / "iris.csv"
PUBLIC = [name for name in rulegen.__all__ if name.islower()]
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
    "name", ["emit", "optimize", "predict", "override", "report", "save", "show", "verify"]
)
def test_a_path_in_place_of_a_tree_is_refused_with_the_remedy(name):
    others = {"emit": ["python"], "save": ["m.json"], "show": []}.get(name)
    with pytest.raises(rulegen.RulegenError, match=r"not a str\. .*rulegen\.load.*\.tree_"):
        getattr(rulegen, name)("m.json", *(ARGUMENTS[name][1:] if others is None else others))


def test_an_estimator_of_our_own_is_pointed_to_its_tree():
    with pytest.raises(rulegen.RulegenError, match=r"its \.tree_"):
        rulegen.from_sklearn(rulegen.RuleTreeClassifier())


@pytest.mark.parametrize("name", PUBLIC)
def test_every_keyword_is_in_the_signature_and_the_docstring(name):
    function = getattr(rulegen, name)
    for keyword, parameter in inspect.signature(function).parameters.items():
        assert parameter.kind is not parameter.VAR_KEYWORD
        assert f"    {keyword}: " in function.__doc__


@pytest.mark.parametrize("name", [*PUBLIC, "RuleTreeClassifier", "RuleTreeRegressor"])
def test_the_example_in_the_docstring_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "samples").symlink_to(SAMPLES)
    text = getattr(rulegen, name).__doc__
    example = doctest.DocTestParser().get_doctest(text, {"rulegen": rulegen}, name, None, 0)
    failed, tried = doctest.DocTestRunner().run(example)
    assert tried and not failed


def test_a_type_checker_sees_misspelt_names_and_choices(tmp_path):
    lines = [
        "import rulegen",
        "model = rulegen.train('t.csv', 'y', max_depth=3, algorithm='cart')",
        "rulegen.train('t.csv', 'y', algorithm='carts')",
        "rulegen.trian('t.csv', 'y')",
        "rulegen.save(model, 'm.json', dialekt='x')",
        "rulegen.emit(model, 'sql', dialect='postgress')",
    ]
    (tmp_path / "use.py").write_text("\n".join(lines))
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", tmp_path / "use.py"]
    found = subprocess.run(command, capture_output=True, text=True, cwd=SAMPLES.parent).stdout
    assert sorted(set(re.findall(r"use\.py:(\d): error", found))) == ["3", "4", "5", "6"]


def test_import_star_gives_the_functions():
    scope = {}
    exec("from rulegen import *", scope)
    assert scope["train"] is rulegen.train and scope["Diff"] is type(rulegen.diff(TREE, TREE))


def test_every_dialect_is_a_choice():
    assert [*get_args(DialectName)] == [*READ_DIALECTS]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rulegen.save(TREE, "m.json", dialekt="x"), "Did you mean 'dialect'"),
        (lambda: rulegen.train(IRIS, "species", max_leaf_nodes=3), "Did you mean 'max_leaves'"),
        (lambda: rulegen.train(IRIS, "species", algorithm="carts"), "Did you mean 'cart'"),
        (lambda: rulegen.train(IRIS, "species", max_depth=-1), "^max_depth= must be"),
        (lambda: rulegen.train(IRIS, "species", max_depth="3"), "must be a number"),
        (lambda: rulegen.train(IRIS, "petal_width", algorithm="c45"), 'algorithm="cart", or task='),
        (lambda: rulegen.train(IRIS, "--odd name"), "no column '--odd name'"),
        (lambda: rulegen.emit(TREE, "sql"), "Add dialect= with one of"),
        (lambda: rulegen.RuleTreeClassifier(ccp_alpha=1), "Did you mean 'alpha'"),
    ],
)
def test_errors_speak_of_keywords(call, message):
    with pytest.raises(rulegen.RulegenError, match=message):
        call()


def test_train_takes_x_and_y_and_a_splitter():
    frame = pd.read_csv(IRIS)
    X, y = frame.drop(columns="species"), frame["species"]
    assert rulegen.train(X, y) == rulegen.train(frame, "species")
    from_arrays = rulegen.train(X.to_numpy(), y.to_numpy())
    assert (rulegen.predict(from_arrays, X.to_numpy()) == y).mean() > 0.9
    # The rows are in order of species, so unshuffled thirds never see the class they are asked.
    for options in ({}, {"prune": "none"}):
        assert rulegen.train(X, y, folds=KFold(3), **options).origin.score.value == 0


def test_the_last_moment_of_the_year_9999(tmp_path):
    frame = pd.DataFrame({"day": [datetime(2020, 1, 1), datetime.max] * 5, "y": ["a", "b"] * 5})
    model = rulegen.optimize(rulegen.train(frame, "y", prune="none"), assume_from=frame)
    for name in ("m.py", "m.sql", "m.json"):
        rulegen.save(model, tmp_path / name, dialect="duckdb")
    assert rulegen.verify(model, [tmp_path / "m.py", tmp_path / "m.sql"], data=frame).ok
    assert rulegen.predict(rulegen.load(tmp_path / "m.json"), frame).tolist() == ["a", "b"] * 5


def test_a_command_with_no_function_of_its_name_stays_a_command():
    with pytest.raises(rulegen.RulegenError, match="`rulegen import` also opens"):
        rulegen.load("rules.csv")


@pytest.mark.parametrize("name", main.list_commands(None))
def test_help_leads_with_a_few_options_and_leaves_none_out(cli, name):
    text = cli(name, "--help").stdout
    first = text.partition("Main options:\n")[2].partition("\n\n")[0]
    assert 2 <= len(re.findall(r"^  -", first, re.MULTILINE)) <= 8
    options = [x for x in main.get_command(None, name).params if isinstance(x, click.Option)]
    assert all(max(x.opts, key=len) in text for x in options if not x.hidden)
