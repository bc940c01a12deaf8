"""Additive models that rulegen wrote as Python or SQL load back."""

import pytest

import rulegen
from rulegen.errors import RulegenError
from rulegen.ir.conditions import In
from rulegen.ir.evaluate import answer, scores
from rulegen.ir.model import Decision, Model
from rulegen.ir.schema import Feature
from rulegen.ir.tree import Node, Tree
from rulegen.ir.values import categories, compare, only_missing
from rulegen.syntax.dialects import DIALECTS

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
        ("py", ('return "bad"', 'return "worse"'), {}, "not as rulegen wrote it"),
        ("py", ("score += 17", "score *= 17"), {}, "additions to the score"),
        ("py", ("score = 470", "if x > 1:\n        raise KeyError\n    score = 470"), {}, "not as"),
        ("py", ('"link": "logistic"', '"link": "other"'), {}, "no link"),
        ("py", ('"x": points_1', '"x": points_2'), {"output": "points"}, "not as rulegen"),
        ("sql", ("END AS", "END * 2 AS"), {"output": "points"}, "number on every row"),
        ("sql", ("ELSE 'bad'", "ELSE 'good'"), {}, "not as rulegen wrote it"),
        ("sql", ("ELSE 33", ""), {}, "a number on every row"),
        ("sql", ("ELSE 33", "ELSE 34"), {"output": "probabilities"}, "differs from an earlier"),
    ],
)
def test_code_that_the_header_does_not_describe_is_refused(
    tmp_path, suffix, edit, options, message
):
    with pytest.raises(RulegenError, match=message):
        loaded(tmp_path, CARD, suffix, edit, dialect="duckdb", **options)


@pytest.mark.parametrize("suffix", ["py", "sql"])
def test_a_long_sum_comes_back_only_if_its_order_cannot_matter(tmp_path, suffix):
    card, options = CARD.replace(trees=trees(1) * 60), {"dialect": "duckdb", "optimize": False}
    assert outcomes(loaded(tmp_path, card, suffix, **options)) == outcomes(card)
    with pytest.raises(RulegenError, match="too many terms"):
        loaded(tmp_path, CARD.replace(trees=trees(1, 0.1) * 60), suffix, **options)


@pytest.mark.parametrize("suffix", ["py", "sql"])
def test_a_forest_that_stops_early_is_refused_for_that_reason(tmp_path, suffix):
    def tree(number):
        cuts = tuple(In("x", compare("<=", cut + number / 100)) for cut in range(30))
        votes = ((at + number) % 11 / 10 for at in range(31))
        return Tree((Node(cuts), *(Node(scores=(1 - vote, vote)) for vote in votes)))

    forest = Model(
        FEATURES,
        tuple(map(tree, range(20))),
        "classification",
        ("bad", "good"),
        base_score=(0.0, 0.0),
        score_scale=0.05,
    )
    options = {"dialect": "duckdb", "optimize": False}
    with pytest.raises(RulegenError, match="stops adding early"):
        loaded(tmp_path, forest, suffix, **options)
    again = loaded(tmp_path, forest, suffix, output="probabilities", **options)
    assert outcomes(again) == outcomes(forest)
