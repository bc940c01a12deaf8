import contextlib
import json
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import rulegen
from rulegen import RulegenError
from rulegen.frontends.policies import place, read_policy
from rulegen.ir.conditions import ALWAYS, NEVER
from rulegen.ir.reference import answer, holds
from rulegen.ir.validate import validate
from rulegen.syntax.wording import describe
from tests.additive import FEW, additive_models
from tests.strategies import FEATURES, SAMPLES, chain, conditions, every_row, trees

PEOPLE = pd.DataFrame(
    {
        "age": [17, 19, 30, 45, 70, None],
        "income": [90, 10, 20, 80, 95, 85],
        "country": ["fr", "xx", "fr", "xx", "fr", "fr"],
    }
)
POLICY = """\
[[override]]
when = "age < 20 OR age IS NULL"
answer = "no"
reason = "Minors cannot borrow"

[[override]]
when = "country = 'xx'"
answer = "refer"
reason = "Sanctions */ list"
"""


def toml(*overrides):
    entries = (zip(("when", "answer", "reason"), map(json.dumps, each)) for each in overrides)
    return "".join("[[rule]]\n" + "".join(f"{k} = {v}\n" for k, v in entry) for entry in entries)


@pytest.fixture
def model(cli):
    numbers = PEOPLE[["age", "income"]]
    fitted = DecisionTreeClassifier().fit(numbers, ["yes", "no", "no", "yes", "yes", "yes"])
    rulegen.save(tree := rulegen.from_sklearn(fitted), "model.json")
    Path("policy.toml").write_text(POLICY, "utf-8-sig", newline="\r\n")
    PEOPLE.to_csv("people.csv", index=False)
    return tree


@given(
    trees(FEATURES[:3], size=4),
    st.lists(st.tuples(conditions(FEATURES[:3]), st.sampled_from("abz")), min_size=1, max_size=3),
)
def test_the_first_matching_override_wins_and_the_model_has_the_rest(tree, overrides):
    assume(all(describe(when, tree.schema) != "TRUE" for when, _ in overrides))
    text = toml(*((describe(when, tree.schema), given, "why") for when, given in overrides))
    result = place(read_policy(text, tree), tree)
    validate(result)
    for row in every_row(tree, conditions=[when for when, _ in overrides]):
        matching = (given for when, given in overrides if holds(when, row, tree.schema))
        assert answer(result, row) == next(matching, answer(tree, row))


def test_the_command_counts_rows_and_the_code_gives_reasons(cli, model):
    outputs = [word for suffix in ("json", "py", "js", "sql") for word in ("-o", f"out.{suffix}")]
    done = cli(
        "override",
        "model.json",
        "policy.toml",
        "--data",
        "people.csv",
        "--dialect",
        "sqlite",
        *outputs,
    )
    assert done.stdout.splitlines() == [
        "Override 1 changes 2 of 6 rows (it matches 3): Minors cannot borrow",
        "Override 2 changes 1 of 6 rows (it matches 1): Sanctions */ list",
    ]
    assert "'refer' is a new label" in done.stderr and "reads 'country'" in done.stderr
    expected = ["no", "no", "no", "refer", "yes", "no"]
    assert list(rulegen.predict(rulegen.load("out.json"), PEOPLE)) == expected
    for suffix in ("py", "js", "sql"):
        assert "Override: Minors cannot borrow" in Path(f"out.{suffix}").read_text()
    cli("verify", "out.json", "out.py", "out.sql")


def test_an_override_is_certain(model):
    tree = rulegen.override(model, "policy.toml")
    shares = rulegen.predict(tree, PEOPLE.iloc[3:5], output="probabilities")
    assert shares.to_numpy().tolist() == [[0, 0, 1], [0, 1, 0]]


@pytest.mark.parametrize("options", [{"alpha": 10.0}, {"max_leaves": 1}, {"max_depth": 0}])
def test_pruning_keeps_every_override(model, options):
    pruned = rulegen.prune(rulegen.override(model, "policy.toml"), **options)
    assert list(rulegen.predict(pruned, PEOPLE)) == ["no", "no", "yes", "refer", "yes", "no"]


def test_a_policy_can_be_applied_again_and_another_ahead_of_it(model):
    once = rulegen.override(model, "policy.toml")
    assert rulegen.override(once, "policy.toml") == once
    Path("vip.toml").write_text('when = "income > 89"\nanswer = "yes"\nreason = "Rich"')
    reasons = [
        node.override for node in rulegen.override(once, "vip.toml").tree.nodes if node.override
    ]
    assert reasons == ["Rich", "Minors cannot borrow", "Sanctions */ list"]


def test_a_whole_number_suits_a_regression():
    tree = rulegen.from_sklearn(DecisionTreeRegressor().fit([[0], [1]], [0.5, 1.5]))
    floored = place(read_policy(toml(("x0 < 0", 0, "Floor")), tree), tree)
    assert repr(answer(floored, {"x0": -1})) == "0.0"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no overrides"),
        ("when = age < 1", "not valid TOML: Invalid value (at line 1"),
        ("a = " + "[" * 5000, "nests too deeply"),
        (POLICY + '[[other]]\nwhen = "age > 1"', "not one list"),
        (POLICY.replace("answer", "anwser"), "Override 1: There is no key 'anwser'. Did you mean"),
        (POLICY.rpartition("reason")[0], "Override 2: It has no reason"),
        (toml(("incme > 1", "no", "r")), "Did you mean 'income'?"),
        (toml(("age = 'old'", "no", "r")), "does not suit the number column 'age'"),
        (toml(("age >", "no", "r")), "`age >` is not standard SQL"),
        (toml(("TRUE", "no", "r")), "every row"),
        (toml(("age > 1", 1, "r")), "must be text"),
        (toml(("age > 1", "no", " ")), "reason must be some text"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_policy_is_refused_and_nothing_is_written(cli, model, text, message):
    Path("policy.toml").write_text(text)
    refused = cli("override", "model.json", "policy.toml", "-o", "out.json", status=2)
    assert refused.stderr.startswith("Error: policy.toml: ") and message in refused.stderr
    assert not Path("out.json").exists()


@given(st.integers(0, len(POLICY)), st.integers(0, 9), st.text("[]=\"'\n.(x1{ ", max_size=3))
def test_damaged_policies_are_read_or_refused(at, cut, piece):
    with contextlib.suppress(RulegenError):
        validate(place(read_policy(POLICY[:at] + piece + POLICY[at + cut :], chain(2)), chain(2)))


@pytest.mark.parametrize(
    ("category", "hint"),
    [("Partime", "Did you mean 'partime'?"), ("zzz", "It knows 'fixed'"), ("partime", None)],
)
def test_a_category_that_the_model_does_not_know(cli, tmp_path, category, hint):
    model, when = SAMPLES / "emitted/credit.json", f"Job = '{category}'"
    (tmp_path / "p.toml").write_text(f'when = "{when}"\nanswer = "bad"\nreason = "Policy"')
    for done in (
        cli("override", model, "p.toml", "-o", "final.json"),
        cli("optimize", model, "--assume", when),
    ):
        assert hint in done.stderr if hint else "does not know" not in done.stderr


def test_imported_rules_point_out_only_a_near_miss(cli, tmp_path):
    (tmp_path / "q.sql").write_text("CASE WHEN job = 'partime' THEN 1 ELSE 0 END")
    noted = cli("optimize", "q.sql", "--assume", "job IN ('Partime', 'fixed')").stderr
    assert "'Partime'" in noted
    assert "'fixed'" not in noted


@given(
    additive_models(["amount", "two classes"]), st.lists(conditions(FEW), min_size=1, max_size=2)
)
def test_overrides_go_ahead_of_an_additive_model(model, whens):
    assume(not {ALWAYS, NEVER} & {*whens})
    forced = ["b", "a"] if model.classes else [2.5, -1.0]
    text = toml(*((describe(when, model.schema), x, "why") for when, x in zip(whens, forced)))
    result = place(read_policy(text, model), model)
    validate(result)
    assert result.trees == model.trees
    for row in every_row(conditions=[*result.conditions()], features=FEW):
        matching = (x for when, x in zip(whens, forced) if holds(when, row, model.schema))
        assert answer(result, row) == next(matching, answer(model, row))
