"""Queries that prepare their columns once a row load back as tests of those columns."""

import pytest

import rulegen
from rulegen.errors import RulegenError
from rulegen.ir.conditions import In
from rulegen.ir.model import Model
from rulegen.ir.schema import Feature
from rulegen.ir.tree import Node, Tree
from rulegen.ir.values import categories, compare, points
from rulegen.lower.steps import steps_of
from rulegen.syntax.dialects import DIALECTS

FEATURES = tuple(
    Feature(x, "text" if x == "kind" else "number") for x in ("x", "kind", "zone", "rare")
)
LAYERED = [name for name, dialect in DIALECTS.items() if not dialect.lateral_entries]


def nth_test(n):
    is_missing = n % 2 == 0
    return (
        In("x", compare("<=" if n % 4 else ">", n / 7, is_missing)),
        In("kind", categories({"abcdef"[n % 6], "fgh"[n % 5 % 3]}, missing=is_missing)),
        In("zone", points([n % 5, 7.0, 9.0 + n % 4]).with_missing(is_missing)),
    )[n % 3]


def card():
    tests = [*map(nth_test, range(48)), In("rare", compare(">", 3.0))]
    trees = (
        Tree((Node((test,)), Node(scores=(n + 1.0,)), Node(scores=(0.0,))))
        for n, test in enumerate(tests)
    )
    classes = ("bad", "good")
    return Model(
        FEATURES, tuple(trees), "classification", classes, base_score=(-500.0,), link="logistic"
    )


def tree():
    nodes, waiting = [], [1]
    while waiting:
        n = waiting.pop()
        nodes.append(Node((nth_test(n),)) if n < 64 else Node(answer=f"class {n}"))
        waiting += [2 * n + 1, 2 * n] * (n < 64)
    classes = tuple(sorted(node.answer for node in nodes if node.answer))
    return Model.of(FEATURES, nodes, "classification", classes)


def emitted(tmp_path, model, edit=("", ""), form="select", **options):
    text = rulegen.emit(model, "sql", form=form, from_table="t", optimize=False, **options)
    assert "_r1" in text and edit[0] in text
    (path := tmp_path / "rules.sql").write_text(text.replace(*edit, 1))
    return path


@pytest.mark.parametrize("dialect", LAYERED)
@pytest.mark.parametrize(
    ("model", "options"),
    [
        (tree(), {}),
        (tree(), {"form": "dbt", "table_alias": "u"}),
        (card(), {"form": "view", "output": "label,score,probability"}),
    ],
    ids=["tree", "dbt", "card"],
)
def test_it_is_proved_equal_to_its_model(tmp_path, model, options, dialect):
    back = rulegen.load(emitted(tmp_path, model, dialect=dialect, **options))
    assert {feature.name for feature in back.used_features} == {x.name for x in model.used_features}
    assert rulegen.diff(model, back).same


@pytest.mark.parametrize("model", [tree(), card()], ids=["tree", "card"])
def test_an_edit_to_a_prepared_column_is_read_or_refused(tmp_path, model):
    regrouped = emitted(tmp_path, model, ("'b'", "'z'"), dialect="duckdb")
    assert rulegen.diff(model, rulegen.load(regrouped)).same is False
    with pytest.raises(RulegenError, match=r"line \d+"):
        rulegen.load(emitted(tmp_path, model, ("ELSE -1e308", "ELSE 0"), dialect="duckdb"))


def test_columns_that_are_prepared_as_the_outcomes_of_their_tests(tmp_path):
    low, zone = In("x", compare("<", 0.5, missing=True)), In("zone", compare(">", 0.5))
    arms = [(low, zone), (In("x", ~low.values), In("zone", ~zone.values))]
    members = (
        Tree((Node(arms[n % 2]), *(Node(scores=(n * x,)) for x in (1.0, 3.0, 0.0))))
        for n in range(1, 30)
    )
    model = card().replace(trees=tuple(members))
    path = emitted(tmp_path, model, dialect="duckdb", output="label,score")
    assert path.read_text().count('"x"') == 2 and "IS NOT TRUE" in path.read_text()
    assert rulegen.diff(model, rulegen.load(path)).same and rulegen.verify(model, path).ok


def test_lint_finds_what_it_finds_in_the_plain_case(cli, tmp_path, monkeypatch):
    # Findings are counted by arm, so both files must nest the same side of each test.
    monkeypatch.setattr("rulegen.targets.sql_cases.steps_of", lambda *given: steps_of(*given[:4]))

    def codes(path):
        return sorted(finding.code for finding in rulegen.lint(path, dialect="duckdb").findings)

    prepared = codes(emitted(tmp_path, tree(), dialect="duckdb"))
    rulegen.save(tree(), "plain.sql", dialect="duckdb", optimize=False)
    assert prepared == codes("plain.sql") != []


def test_sqlite_prepares_columns_inside_each_sum(tmp_path):
    """The trees turn at every level, so they also nest as deeply as its parser allows."""

    def zigzag(score):
        def leaf(n):
            return Node(scores=tuple((n + 0.5) * (at == score) for at in range(3)))

        def subtree(n):
            if n == 40:
                return [leaf(n)]
            fork = [Node((nth_test(n + score + 1),)), leaf(n), leaf(-n)]
            return [Node((nth_test(n + score),)), *subtree(n + 1), *fork]

        return Tree(tuple(subtree(0)))

    trees = tuple(map(zigzag, [0, 1, 2] * 2))
    model = Model(
        FEATURES, trees, "classification", (1, 2, 3), base_score=(0.0,) * 3, link="softmax"
    )
    path = emitted(tmp_path, model, ("_r2_1", "_r2_1"), dialect="sqlite", output="label,score")
    assert rulegen.verify(model, path).ok
    assert rulegen.diff(model, rulegen.load(path)).same
