"""Additive models that rulegen wrote as Python or SQL load back."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rulegen
from rulegen.errors import RulegenError
from rulegen.ir.conditions import In
from rulegen.ir.model import Calibrator, Decision, Model
from rulegen.ir.reference import answer, scores
from rulegen.ir.schema import Feature
from rulegen.ir.tree import Node, Tree
from rulegen.ir.values import categories, compare, only_missing
from rulegen.syntax.dialects import DIALECTS
from tests.additive import additive_models
from tests.rules.test_reasons import bank_card

FEATURES = (Feature("x", "number"), Feature("score", "number"), Feature("kind", "text"))
ROWS = [
    {"x": x, "score": score, "kind": kind}
    for x in (None, 1.0, 2.5, 7.0, 11.0)
    for score in (None, -1.0, 4.0)
    for kind in (None, "a", "b", "new")
]
TARGETS = [("py", {}), *(("sql", {"dialect": name}) for name in DIALECTS)]


def trees(width, unit=1.0):
    def leaf(points):
        return Node(scores=tuple(points * (at + 1) % 41 * unit for at in range(width)))

    bands = (only_missing(True), compare("<=", 2.5), compare("<=", 10))
    return (
        Tree((Node(tuple(In("x", band) for band in bands)), *map(leaf, (5, 0, 17, 33)))),
        Tree(
            (
                Node((In("kind", categories(["a"], missing=True)),)),
                leaf(21),
                Node((In("score", compare(">", 0)),)),
                leaf(0),
                leaf(12),
            )
        ),
    )


CARD = Model(
    FEATURES,
    trees(1),
    "classification",
    ("bad", "good"),
    base_score=(470.0,),
    score_offset=500.0,
    score_scale=0.035,
    link="logistic",
    decision=Decision("bad", 0.4),
)
POLICY = Tree((Node((In("kind", categories(["b"])),)), Node(answer="bad", override="Why"), Node()))
MODELS = {
    "two classes": CARD,
    "overrides": CARD.replace(overrides=POLICY),
    "constant": CARD.replace(trees=(Tree((Node(scores=(0.0,)),)),)),
    "three classes": Model(
        FEATURES,
        trees(3),
        "classification",
        (1, 2, 3),
        base_score=(9.0, 0.0, 9.0),
        score_scale=0.035,
        link="softmax",
    ),
    "amounts": Model(FEATURES, trees(1), "regression", base_score=(-0.25,)),
}
MODELS["fractions"] = MODELS["three classes"].replace(trees=trees(3, 0.1) + trees(3, 0.7)[::-1])


def loaded(tmp_path, model, suffix, edit=("", ""), **options):
    text = rulegen.emit(model, "python" if suffix == "py" else "sql", **options)
    assert edit[0] in text
    path = tmp_path / f"card.{suffix}"
    path.write_text(text.replace(*edit, 1))
    return rulegen.load(path)


def outcomes(model):
    return [(scores(model, row), answer(model, row)) for row in ROWS]


@pytest.mark.parametrize(("suffix", "options"), TARGETS)
@pytest.mark.parametrize("name", MODELS)
def test_a_card_comes_back_with_its_scores_and_answers(tmp_path, name, suffix, options):
    model = MODELS[name]
    back = loaded(tmp_path, model, suffix, **options)
    assert outcomes(back) == outcomes(model)
    assert (back.decision, back.classes, back.link) == (model.decision, model.classes, model.link)
    assert back.n_tests == model.n_tests


@pytest.mark.parametrize("name", ["two classes", "three classes", "constant", "fractions"])
@pytest.mark.parametrize(
    ("suffix", "options"),
    [
        ("py", {"output": "probabilities", "name": "risk"}),
        ("py", {"output": "score", "flat": True}),
        ("sql", {"output": "probabilities", "form": "select", "from_table": "t"}),
        ("sql", {"output": "score", "form": "view", "from_table": "t", "table_alias": "u"}),
        ("py", {"output": "points"}),
        ("py", {"output": "points", "flat": True}),
        ("sql", {"output": "points"}),
        ("sql", {"output": "points", "form": "view", "from_table": "t", "table_alias": "u"}),
        ("sql", {"output": "points", "form": "dbt"}),
        ("sql", {"form": "dbt"}),
        ("sql", {"form": "where"}),
    ],
)
def test_other_outputs_and_forms_come_back(tmp_path, name, suffix, options):
    model = MODELS[name]
    label = model.classes[0] if options.get("form") == "where" else None
    back = loaded(tmp_path, model, suffix, dialect="postgres", label=label, **options)
    assert outcomes(back) == outcomes(model)


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize(
    "options",
    [{"output": "probabilities"}, *({"form": "where", "label": x} for x in CARD.classes)],
)
def test_overrides_come_back_from_sql_that_gives_no_label(tmp_path, dialect, options):
    back = loaded(tmp_path, MODELS["overrides"], "sql", dialect=dialect, **options)
    assert outcomes(back) == outcomes(MODELS["overrides"])


@pytest.mark.parametrize(("suffix", "options"), TARGETS)
def test_points_come_back_from_every_target(tmp_path, suffix, options):
    for model in (CARD, MODELS["fractions"], MODELS["amounts"]):
        back = loaded(tmp_path, model, suffix, output="points", **options)
        assert outcomes(back) == outcomes(model)


@pytest.mark.parametrize("suffix", ["py", "sql"])
def test_an_override_keeps_its_reason(tmp_path, suffix):
    back = loaded(tmp_path, MODELS["overrides"], suffix, dialect="duckdb")
    assert [node.override for node in back.overrides.leaf_nodes] == ["Why", None]


@pytest.mark.parametrize("suffix", ["py", "sql"])
def test_edited_points_and_cut_offs_are_read(tmp_path, suffix):
    back = loaded(tmp_path, CARD, suffix, (" 33\n", " 40\n"), dialect="duckdb")
    row = {"x": 11.0, "score": 4.0, "kind": "b"}
    assert scores(back, row) == (510.0,)

    back = loaded(tmp_path, CARD, suffix, (">= 512", ">= 487"), dialect="duckdb")
    assert [answer(back, row) == "good" for row in ROWS] == [
        scores(CARD, row)[0] >= 487 for row in ROWS
    ]


@pytest.mark.parametrize(
    ("suffix", "edit", "options", "message"),
    [
        ("py", ("score += 17", "score *= 17"), {}, "line"),
        ("py", ("score += 17", "score += x"), {}, r"line \d+: `x` is not supported"),
        (
            "py",
            ("score = 470", "if x > 1:\n        raise KeyError\n    score = 470"),
            {},
            "every row",
        ),
        ("py", ('"link": "logistic"', '"link": "other"'), {}, "no link"),
        (
            "py",
            ('"link": "logistic"', '"link": "softmax"'),
            {"output": "probabilities"},
            "not read",
        ),
        ("py", ("1.0 / (1.0 +", "1.0 / (2.0 +"), {"output": "probabilities"}, "not read"),
        ("py", ("* 0.035", "* 0.036"), {"output": "probabilities"}, "not read"),
        ("sql", ("ELSE 'bad'", "ELSE 'good'"), {}, "not read"),
        ("sql", ("ELSE 33", ""), {}, r"line \d+: .*a number on every row"),
        ("sql", ("ELSE 33", "ELSE 34"), {"output": "probabilities"}, "same in every copy"),
        ("sql", ("ELSE 33", "ELSE 34"), {"output": "score,points"}, "same in every copy"),
        ("sql", ("<= 10 ", "<= 11 "), {"output": "score,points"}, "same in every copy"),
        ("sql", ("END = 1", "END = 0"), {"form": "where", "label": "bad"}, "should end in"),
    ],
)
def test_code_that_no_model_repeats_is_refused(tmp_path, suffix, edit, options, message):
    with pytest.raises(RulegenError, match=message):
        loaded(tmp_path, CARD, suffix, edit, dialect="duckdb", **options)


def test_the_code_decides_where_the_header_differs(tmp_path):
    back = loaded(tmp_path, CARD, "py", ('return "bad"', 'return "worse"'))
    assert [answer(back, row) for row in ROWS] == [
        answer(CARD, row).replace("bad", "worse") for row in ROWS
    ]
    back = loaded(tmp_path, CARD, "py", ("* 0.035", "* 0.05"), output="probability,score")
    assert back.score_scale == 0.05
    back = loaded(
        tmp_path, CARD, "sql", ("END AS", "END * 2 AS"), dialect="duckdb", output="points"
    )
    assert scores(back, {"x": 11.0, "score": 4.0, "kind": "b"}) == (470.0 + 2 * 33,)


@pytest.mark.parametrize("suffix", ["py", "sql"])
@pytest.mark.parametrize("output", ["grade", "label,score,probability,grade"])
def test_grades_are_read_from_the_code(tmp_path, suffix, output):
    card, options = bank_card(), {"dialect": "duckdb", "output": output}
    back = loaded(tmp_path, card, suffix, **options)
    assert (back.grades, back.scale) == (card.grades, card.scale)
    assert rulegen.diff(card, back).same
    assert loaded(tmp_path, card, suffix, (">= 600", ">= 610"), **options).grades[0].lowest == 610
    options["output"] += ",reasons"
    assert rulegen.diff(card, loaded(tmp_path, card, suffix, **options)).same
    with pytest.raises(RulegenError, match="once it is edited"):
        loaded(tmp_path, card, suffix, (">= 600", ">= 610"), **options)


@pytest.mark.parametrize("suffix", ["py", "sql"])
def test_a_forest_that_gives_one_probability(tmp_path, suffix):
    from sklearn.datasets import load_breast_cancer
    from sklearn.ensemble import RandomForestClassifier

    rows, labels = load_breast_cancer(return_X_y=True, as_frame=True)
    fitted = RandomForestClassifier(5, max_depth=3, random_state=0).fit(rows, labels)
    path = tmp_path / f"forest.{suffix}"
    rulegen.save(rulegen.from_sklearn(fitted), path, output="probability", dialect="duckdb")
    shares = rulegen.predict(rulegen.load(path), rows, output="probabilities")
    assert shares.to_numpy() == pytest.approx(fitted.predict_proba(rows))


@pytest.mark.parametrize("suffix", ["py", "sql"])
@pytest.mark.parametrize("least", [1, 4])
def test_a_fitted_forest_is_proved_equal_to_its_own_file(tmp_path, suffix, least):
    from sklearn.datasets import load_breast_cancer
    from sklearn.ensemble import RandomForestClassifier

    fitted = RandomForestClassifier(10, min_samples_leaf=least, random_state=0)
    model = rulegen.from_sklearn(fitted.fit(*load_breast_cancer(return_X_y=True)))
    assert rulegen.diff(model, loaded(tmp_path, model, suffix, dialect="duckdb")).same


def forest(count, whole):
    def tree(number):
        cuts = tuple(In("x", compare("<=", cut + number / 100)) for cut in (1, 2, 7, 10))
        votes = ((at * number + at) % 11 / 10 for at in range(5))
        votes = [float(round(vote)) if whole else vote for vote in votes]
        leaves = [Node(scores=(1 - vote, vote)) for vote in votes]
        nested = (Node((In("score", compare(">", 0)),)), leaves[0], leaves[0])
        return Tree((Node(cuts), *nested, *leaves[1:]))

    members = tuple(map(tree, range(count)))
    classes = ("bad", "good")
    return Model(
        FEATURES, members, "classification", classes, base_score=(0.0, 0.0), score_scale=1 / count
    )


def boosted(rounds):
    def tree(number):
        def leaf(points):
            return Node(scores=tuple(points * (at == number % 3) for at in range(3)))

        test = In("x", compare("<=", number / 17))
        return Tree((Node((test,)), leaf(1 / (number + 3)), leaf(-0.7 / (number + 1))))

    return MODELS["fractions"].replace(trees=tuple(map(tree, range(rounds))))


def calibrated(size):
    """Three folds of this many trees, one fold after another."""

    def tree(number):
        def leaf(points):
            return Node(scores=tuple(points * (at == number // size) for at in range(3)))

        second = Node((In("score", compare(">", number / 50)),))
        leaves = (leaf(1 / (number + n)) for n in (3, 5, 7))
        return Tree((Node((In("x", compare("<=", number / 17)),)), second, *leaves))

    curves = (Calibrator(slope=1.5),) * 3
    members = tuple(map(tree, range(3 * size)))
    return MODELS["fractions"].replace(
        trees=members, link="calibrated", calibrators=curves, classes=(1, 2)
    )


LONG = {
    "calibrated": calibrated(4),
    "calibrated, across groups": calibrated(105),
    "whole": CARD.replace(trees=trees(1) * 60),
    "fractions": CARD.replace(trees=trees(1, 0.1) * 110),
    "one over a group": CARD.replace(trees=(trees(1, 0.1) * 51)[:101]),
    "boosted": boosted(111),
    "boosted, one round over": boosted(102),
    "forest": forest(130, whole=False),
    "votes": forest(15, whole=True),
}


@pytest.mark.parametrize("suffix", ["py", "sql"])
@pytest.mark.parametrize("name", LONG)
def test_a_long_sum_comes_back_with_every_float(tmp_path, name, suffix):
    back = loaded(tmp_path, LONG[name], suffix, dialect="duckdb", optimize=False)
    assert outcomes(back) == outcomes(LONG[name])
    assert rulegen.diff(LONG[name], back).same


@pytest.mark.parametrize(
    ("width", "output", "suffix", "options"),
    [
        (1, "label", "py", {}),
        (3, "probabilities", "py", {}),
        (1, "probabilities", "sql", {"dialect": "tsql"}),
        (3, "label", "sql", {"dialect": "postgres"}),
        (3, "label", "sql", {"dialect": "duckdb"}),
        (1, "label", "sql", {"dialect": "sqlite"}),
    ],
)
def test_a_calibrated_model_comes_back(tmp_path, width, output, suffix, options):
    curves = (
        Calibrator(True, ((0.0, 0.0), (0.3, 0.2), (0.5, 0.2), (0.9, 1.0))),
        Calibrator(False, slope=-1.5, intercept=0.25),
        Calibrator(True, slope=0.7, least_odds=1e-6),
    )
    model = MODELS["fractions"].replace(
        link="calibrated", calibrators=curves, classes=(1, 2) if width == 1 else (1, 2, 3)
    )
    back = loaded(tmp_path, model, suffix, output=output, **options)
    assert (back.calibrators, outcomes(back)) == (curves, outcomes(model))


@settings(max_examples=40, derandomize=True, deadline=None)
@given(additive_models(), st.sampled_from(TARGETS[:4]), st.booleans())
def test_any_model_is_proved_equal_to_its_own_file(tmp_path_factory, model, target, several):
    output = "label,score" + ",probabilities" * bool(model.classes) if several else "label"
    back = loaded(tmp_path_factory.mktemp("own"), model, target[0], output=output, **target[1])
    assert rulegen.diff(model, back).same
