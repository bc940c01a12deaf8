"""Messages name options as the caller would write them, and leave the user's text alone."""

import ast
import inspect
import logging
import re
from functools import cache
from pathlib import Path

import pandas as pd
import pytest

import rulegen
from rulegen.errors import command, command_line_terms, option

PACKAGE = Path(rulegen.__file__).parent
# Other programs' options.
NOT_OURS = {"--input-type=module", "--literal-pathspecs", "--show-toplevel", "--verify", "--batch"}
NOT_OURS |= {"--raw", "--no-abbrev", "--others", "--exclude-standard"}


@cache
def modules():
    paths = [path for path in PACKAGE.rglob("*.py") if path.parent.name != "cli"]
    return {path.relative_to(PACKAGE): ast.parse(path.read_text("utf-8")) for path in paths}


def calls(tree, *names):
    found = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
    return [call for call in found if getattr(call.func, "id", None) in names]


def test_no_text_outside_the_command_line_has_a_bare_flag():
    bare = []
    for path, tree in modules().items():
        docstrings = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
        for node in ast.walk(tree):
            if isinstance(node, ast.JoinedStr):
                text = "".join(x.value if isinstance(x, ast.Constant) else "x" for x in node.values)
            else:
                text = node.value if isinstance(node, ast.Constant) else None
            is_text = isinstance(text, str) and node not in docstrings and text not in NOT_OURS
            if is_text and re.search(r"(?<![\w-])--[a-z]", text):
                bare.append(f"{path}:{node.lineno}")
    assert not bare, "Write these with rulegen.errors.option"


def test_no_option_is_spelt_before_the_caller_is_known():
    early = []
    for path, tree in modules().items():
        functions = [n for n in ast.walk(tree) if isinstance(n, ast.FunctionDef | ast.Lambda)]
        late = {call for function in functions for call in calls(function, "option", "command")}
        early += [f"{path}:{x.lineno}" for x in calls(tree, "option", "command") if x not in late]
    assert not early


def test_every_option_in_a_message_is_a_keyword():
    public = [getattr(rulegen, name) for name in rulegen.__all__ if name.islower()]
    keywords = {name for each in public for name in inspect.signature(each).parameters}
    named = {
        (str(path), call.args[0].value)
        for path, tree in modules().items()
        for call in calls(tree, "option")
        if isinstance(call.args[0], ast.Constant)
    }
    assert len(named) > 100
    assert not [pair for pair in named if pair[1] not in keywords]


@pytest.mark.parametrize(
    ("given", "keyword", "flag"),
    [
        (("positive", repr(True)), "positive=True", "--positive True"),
        (("positive", repr(-1)), "positive=-1", "--positive -1"),
        (("ignore", repr("--a b")), "ignore='--a b'", "--ignore '--a b'"),
        (("select", "1se"), 'select="1se"', "--select 1se"),
        (("decimal", "."), 'decimal="."', "--decimal ."),
        (("from_table", "NAME"), "from_table=NAME", "--from-table NAME"),
        (("fill_gaps", True), "fill_gaps=True", "--fill-gaps"),
        (("header", False), "header=False", "--no-header"),
        (("booleans",), "booleans=", "--boolean"),
    ],
)
def test_spellings(given, keyword, flag):
    with command_line_terms():
        assert option(*given) == flag
    assert option(*given) == keyword


def test_a_command():
    with command_line_terms():
        line = command("prune RULES", method="none", writes=True)
    assert line == "rulegen prune RULES --method none -o OUT"
    assert command("prune RULES", method="none", writes=True) == 'rulegen.prune(..., method="none")'


def test_text_of_the_user_that_looks_like_a_flag_stays(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("my --max-depth 3.csv").write_text("a,y\n1,p\n2,q\n")
    with pytest.raises(rulegen.RulegenError, match=r"^my --max-depth 3\.csv is not a .* sheet="):
        rulegen.train("my --max-depth 3.csv", "y", sheet="first")


def test_a_note_is_in_the_terms_of_each_interface(cli, caplog):
    pd.DataFrame({"--x": [*"ab"] * 50, "y": [*"pq"] * 50}).to_csv("rows.csv", index=False)
    assert "--ignore '--x'" in cli("train", "rows.csv", "--target", "y").stderr
    with caplog.at_level(logging.INFO, "rulegen"):
        rulegen.train("rows.csv", "y")
    assert "ignore='--x'" in caplog.text
