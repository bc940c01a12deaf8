import math
import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import preprocessing as pre
from sklearn.compose import ColumnTransformer, make_column_selector, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import AdaBoostClassifier
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeClassifier

import rulegen
from rulegen import RulegenError
from rulegen.ir.conditions import tests_of as each_test
from rulegen.ir.outputs import probabilities
from rulegen.ir.reference import answer, find_leaf
from rulegen.ir.validate import validate
from rulegen.syntax.wording import describe
from tests.servers import ENGINES
from tests.strategies import SAMPLES

pytestmark = pytest.mark.filterwarnings("ignore:Found unknown", "ignore:Skipping features")

SCALERS = [
    pre.StandardScaler,
    lambda: pre.StandardScaler(with_mean=False),
    lambda: pre.StandardScaler(with_std=False),
    pre.MinMaxScaler,
    lambda: pre.MinMaxScaler((-3, 7), clip=True),
    pre.MaxAbsScaler,
    pre.RobustScaler,
]
X, Y = [[0.0], [1.0]], ["a", "b"]


def table(seed, rows=80):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "size": random.normal(1e4, 3e3, rows).round(1),
            "small": random.normal(0, 1e-3, rows),
            "count": random.integers(-1, 6, rows).astype(float),
            "home": random.choice([*"abcdef"], rows, p=[0.4, 0.3, 0.15, 0.05, 0.05, 0.05]),
            "grade": random.choice([1.0, 2.0, 3.5, 9.0], rows, p=[0.5, 0.3, 0.15, 0.05]),
        }
    )
    return frame.mask(random.random(frame.shape) < 0.12).assign(flag=random.random(rows) < 0.4)


def probes(tree, frame):
    """The table, and its rows again with each threshold, its neighbours and odd values put in."""
    changes = [("home", "new"), ("grade", 4.0), *((name, np.nan) for name in frame.columns[:-1])]
    parts = [frame, *(frame.head(15).assign(**{name: value}) for name, value in changes)]
    for node in tree.tree.nodes:
        for test in (test for condition in node.conditions for test in each_test(condition)):
            for cut in getattr(test.values, "cuts", ()):
                cut = frame[test.feature].dtype.type(cut)
                near = [np.nextafter(cut, -math.inf), cut, np.nextafter(cut, math.inf)]
                parts.append(frame.head(18).assign(**{test.feature: near * 6}))
    return pd.concat(parts, ignore_index=True).astype(frame.dtypes)


def assert_same(model, frame, **options):
    tree = rulegen.from_sklearn(model, **options)
    validate(tree)
    leaves = [tree.tree.nodes[find_leaf(tree, row)] for row in frame.to_dict("records")]
    assert [leaf.answer for leaf in leaves] == model.predict(frame).tolist()
    if tree.classes:
        shares = [list(probabilities(tree, leaf)) for leaf in leaves]
        assert shares == model.predict_proba(frame).tolist()
    return tree


@st.composite
def number_steps(draw):
    imputer = st.builds(
        SimpleImputer,
        strategy=st.sampled_from(["mean", "median", "most_frequent", "constant"]),
        add_indicator=st.booleans(),
    )
    scalers = st.sampled_from(SCALERS).map(lambda make: make())
    steps = draw(st.lists(imputer | scalers, max_size=3))
    return make_pipeline(*steps) if steps else "passthrough"


@st.composite
def category_steps(draw, fill):
    rarity = draw(st.sampled_from([{}, {"min_frequency": 8}, {"max_categories": 3}]))
    one_hot = st.builds(
        pre.OneHotEncoder,
        drop=st.sampled_from([None, "first", "if_binary"]),
        handle_unknown=st.sampled_from(["ignore", "infrequent_if_exist", "warn"]),
        sparse_output=st.booleans(),
    )
    ordinal = st.builds(
        pre.OrdinalEncoder,
        handle_unknown=st.just("use_encoded_value"),
        unknown_value=st.sampled_from([-1, 50, np.nan]),
        encoded_missing_value=st.sampled_from([np.nan, -2]),
    )
    imputers = [[], [SimpleImputer(strategy="most_frequent", add_indicator=draw(st.booleans()))]]
    imputers.append([SimpleImputer(strategy="constant", fill_value=fill)])
    encoder = draw(one_hot | ordinal).set_params(**rarity)
    after = [[], [pre.MaxAbsScaler()], [SimpleImputer(add_indicator=True)]]
    return make_pipeline(*draw(st.sampled_from(imputers)), encoder, *draw(st.sampled_from(after)))


@given(st.data(), st.integers(0, 1000), st.sets(st.sampled_from(["size", "count", "grade"])))
def test_random_pipelines_answer_as_they_predict(data, seed, float64):
    columns = ColumnTransformer(
        [
            ("numbers", data.draw(number_steps()), ["size", "count"]),
            ("words", data.draw(category_steps("none")), ["home"]),
            ("codes", data.draw(category_steps(0.0)), ["grade"]),
            ("flags", pre.OneHotEncoder(drop="if_binary"), ["flag"]),
            ("again", data.draw(number_steps()), [4]),
        ],
        remainder=data.draw(st.sampled_from(["drop", "passthrough", pre.StandardScaler()])),
        sparse_threshold=data.draw(st.sampled_from([0, 1])),
    )
    kind = data.draw(st.sampled_from([DecisionTreeClassifier, DecisionTreeRegressor]))
    estimator = kind(random_state=seed, max_leaf_nodes=data.draw(st.sampled_from([None, 9])))
    # A tree takes no NaN in a sparse matrix.
    last = (
        [SimpleImputer(), pre.StandardScaler(with_mean=False)] if columns.sparse_threshold else []
    )
    frame = table(seed).astype(dict.fromkeys({"size", "count", "grade"} - float64, "float32"))
    labels = np.random.default_rng(seed).choice([3, 7, 9], len(frame))
    model = make_pipeline(columns, *last, estimator).fit(frame, labels)
    given = {} if len(float64) == 3 else {"data": frame}
    assert_same(model, probes(rulegen.from_sklearn(model, **given), frame), **given)


@pytest.mark.parametrize(
    "estimator",
    [
        DecisionTreeClassifier(class_weight="balanced", max_depth=4),
        DecisionTreeClassifier(monotonic_cst=[1, -1, 0], max_depth=4),
        DecisionTreeRegressor(criterion="absolute_error", max_depth=4),
        ExtraTreeClassifier(criterion="log_loss", random_state=0),
    ],
)
def test_weights_constraints_and_criteria(estimator):
    frame = table(1)[["size", "small", "count"]].fillna(0)
    random = np.random.default_rng(0)
    estimator.fit(frame, random.integers(0, 2, 80), sample_weight=random.random(80))
    assert_same(estimator, frame)


def test_rules_use_raw_names_and_units():
    frame = pd.read_csv(SAMPLES / "credit.csv")
    labels = frame.pop("Status")
    columns = make_column_transformer(
        (
            make_pipeline(SimpleImputer(), pre.StandardScaler()),
            make_column_selector(dtype_include="number"),
        ),
        remainder=make_pipeline(SimpleImputer(strategy="most_frequent"), pre.OneHotEncoder()),
    )
    pipeline = Pipeline([("columns", columns), ("tree", DecisionTreeClassifier(random_state=0))])
    search = GridSearchCV(pipeline, {"tree__max_depth": [1, 5]}, cv=2, error_score="raise")
    tree = assert_same(search.fit(frame, labels), frame)
    tests = [describe(c, tree.schema) for node in tree.tree.nodes for c in node.conditions]
    assert tests[0] in ("Records <> 'yes' OR Records IS NULL", "Records <> 'no'")
    assert any(test.startswith("Seniority <") and " 2.50000" in test for test in tests)
    assert tree.tree.nodes[0].stats.weights == tuple(labels.value_counts().sort_index())


def test_an_imputer_for_a_marker_and_an_empty_column():
    frame = table(2)[["count", "small"]].fillna(-1).assign(small=-1.0)
    model = make_pipeline(
        SimpleImputer(missing_values=-1, strategy="constant", fill_value=2.5, add_indicator=True),
        DecisionTreeRegressor(),
    )
    assert_same(model.fit(frame, frame["count"] ** 2 + frame["count"] % 2), frame)
    frame = table(2)[["small", "count"]].assign(small=np.nan)
    model = make_pipeline(SimpleImputer(), DecisionTreeRegressor())
    assert_same(model.fit(frame, frame["count"].fillna(9)), frame)


@pytest.mark.parametrize(
    "imputer",
    [
        SimpleImputer(strategy="constant", fill_value="missing"),
        SimpleImputer(strategy="most_frequent"),
        SimpleImputer(strategy="most_frequent", missing_values="?", add_indicator=True),
    ],
)
@pytest.mark.parametrize("dtype", ["str", "object"])
def test_columns_of_several_types_through_one_imputer(imputer, dtype):
    random = np.random.default_rng(0)
    odd = np.nan if pd.isna(imputer.missing_values) else "?"
    port = pd.Series([[np.str_("C"), "Q", odd][n] for n in random.integers(0, 3, 60)], dtype=dtype)
    frame = pd.DataFrame({"port": port, "deck": random.integers(1, 4, 60), "alone": port == "Q"})
    frame["alone"] ^= random.random(60) < 0.5
    model = make_pipeline(imputer, pre.OneHotEncoder(), DecisionTreeRegressor())
    tree = assert_same(model.fit(frame, random.random(60)), frame)
    assert [feature.kind for feature in tree.features] == ["text", "number", "boolean"]


def test_none_is_missing_unless_it_is_told_from_nan():
    frame = pd.DataFrame({"home": pd.Series(["a", "a", "b", None], dtype=object)})
    imputer = SimpleImputer(strategy="most_frequent")
    model = make_pipeline(imputer, pre.OneHotEncoder(), DecisionTreeClassifier())
    assert_same(model.fit(frame, [0, 0, 0, 1]), frame)
    frame.loc[2, "home"] = np.nan
    with pytest.raises(RulegenError, match="tells None from NaN in 'home'"):
        rulegen.from_sklearn(model[1:].fit(frame, [0, 0, 0, 1]))


def test_missing_values_go_the_way_that_was_learnt():
    model = DecisionTreeClassifier().fit([[1], [2], [3], [np.nan]], [*"abba"])
    tree = rulegen.from_sklearn(model, feature_names=["x"])
    assert [answer(tree, {"x": x}) for x in (None, math.nan, 1, 3)] == [*"aaab"]


@pytest.mark.parametrize("dialect", ENGINES)
def test_missing_values_and_float32_in_sql(dialect, run_sql, database):
    model = DecisionTreeClassifier().fit([[0], [1], [3], [np.nan]], [*"abba"])
    tree = rulegen.from_sklearn(model)
    xs = [x for x in (None, math.nan, 0.50000001, 0.5000001) if database(dialect).holds(x)]
    sql = rulegen.emit(tree, "sql", dialect=dialect)
    answers = run_sql(dialect, sql, tree.features, [{"x0": x} for x in xs])
    assert answers == ["a"] * (len(xs) - 1) + ["b"]


def test_missing_values_and_float32_in_python_and_javascript(cli):
    joblib.dump(DecisionTreeClassifier().fit([[0], [1], [3], [np.nan]], [*"abba"]), "model.pkl")
    cli("import", "model.pkl", "-o", "model.json", "-o", "model.py", "-o", "model.js")
    cli("verify", "model.json", "model.py", "model.js")


def test_thresholds_are_compared_in_float32():
    tree = rulegen.from_sklearn(make_pipeline(DecisionTreeClassifier()).fit(X, Y))
    assert [answer(tree, {"x0": x}) for x in (0.5, 0.50000001, 0.5000001)] == [*"aab"]


def test_a_tie_goes_to_the_first_label_which_keeps_its_type():
    tree = rulegen.from_sklearn(DecisionTreeClassifier().fit([[0], [0]], [9, 7]))
    assert (tree.tree.nodes[0].answer, tree.classes, tree.task) == (7, (7, 9), "classification")
    assert type(tree.tree.nodes[0].answer) is int


def test_boolean_columns_can_be_named(caplog):
    model = DecisionTreeClassifier().fit(pd.DataFrame({"vip": [False, True]}), Y)
    with caplog.at_level("INFO", "rulegen"):
        rulegen.from_sklearn(model)
    assert "Read as numbers: 'vip'" in caplog.text
    tree = rulegen.from_sklearn(model, booleans=["vip"])
    assert [answer(tree, {"vip": vip}) for vip in (False, True)] == Y


class Doubler(pre.StandardScaler):
    def transform(self, X):
        return super().transform(X) * 2


def with_tree(*steps):
    return make_pipeline(*steps, DecisionTreeClassifier()).fit(X, Y)


@pytest.mark.parametrize(
    ("model", "named"),
    [
        (AdaBoostClassifier().fit(X, Y), "AdaBoostClassifier"),
        (with_tree(PCA()), "PCA"),
        (with_tree(Doubler()), "Doubler"),
        (with_tree(pre.FunctionTransformer(np.cos)), "FunctionTransformer of cos"),
        (with_tree(make_column_transformer((pre.Normalizer(), [0]))), "Normalizer"),
        (with_tree(pre.StandardScaler(), pre.OneHotEncoder()), "after a scaler"),
        (DecisionTreeRegressor().fit(X, [[1, 2], [3, 4]]), "2 targets"),
        (make_pipeline(pre.MinMaxScaler(), with_tree()), "MinMaxScaler is not fitted"),
        (
            make_pipeline(pre.OneHotEncoder(), DecisionTreeClassifier()).fit([[2**60], [1]], Y),
            "exactly",
        ),
        (DecisionTreeClassifier(), "not fitted"),
        (GridSearchCV(DecisionTreeClassifier(), {}), "no fitted model"),
    ],
)
def test_anything_else_is_refused_by_name(model, named):
    with pytest.raises(RulegenError, match=named):
        rulegen.from_sklearn(model)


def test_only_the_import_command_opens_a_pickle(cli, tmp_path):
    joblib.dump(with_tree(pre.StandardScaler()), "model.joblib", compress=3)
    cli("import", "model.joblib", "-o", "model.json", "--feature-names", "age", "--target", "y")
    tree = rulegen.load("model.json")
    assert (answer(tree, {"age": 1}), tree.target, tree.origin.source) == ("b", "y", "model.joblib")
    assert "runs code" in " ".join(cli("import", "--help").stdout.split())
    assert "rulegen import" in cli("show", "model.joblib", status=2).stderr
    refused = cli("import", "model.joblib", "-o", "x.json", "--feature-names", "a,b", status=2)
    assert "1 column" in refused.stderr
    (tmp_path / "cut.pkl").write_bytes(b"\x80\x04")
    assert "cut.pkl: It cannot be" in cli("import", "cut.pkl", "-o", "x.json", status=2).stderr


def credit_in_float32(*steps):
    frame = pd.read_csv(SAMPLES / "credit.csv").dropna()
    numbers = frame.select_dtypes("number").astype("float32")
    model = make_pipeline(*steps, DecisionTreeClassifier(random_state=0))
    return model.fit(numbers[:3000], frame["Status"][:3000]), numbers


@pytest.mark.parametrize(
    "steps",
    [
        [pre.MinMaxScaler()],
        [pre.MaxAbsScaler()],
        [pre.RobustScaler()],
        [SimpleImputer(), pre.StandardScaler()],
        [pre.StandardScaler(), make_pipeline(pre.MinMaxScaler())],
    ],
)
def test_float32_is_known_from_the_fitted_steps(steps, caplog):
    model, numbers = credit_in_float32(*steps)
    assert (rulegen.predict(rulegen.from_sklearn(model), numbers) == model.predict(numbers)).all()
    assert "float32" not in caplog.text


def test_float32_is_known_from_the_data_or_else_pointed_out(cli):
    model, numbers = credit_in_float32(pre.StandardScaler(copy=False))
    expected = model.predict(numbers.copy())
    joblib.dump(model, "model.pkl")
    numbers.to_parquet("rows.parquet")
    for untyped in ((), ("--data", SAMPLES / "credit.csv")):
        assert "assume float64" in cli("import", "model.pkl", "-o", "m.json", *untyped).stderr
        assert (rulegen.predict(rulegen.load("m.json"), numbers) != expected).any()
    noted = cli("import", "model.pkl", "-o", "m.json", "--data", "rows.parquet").stderr
    assert f"agree with the model on {len(numbers):,} rows" in noted
    assert "float64" not in noted
    imported = [rulegen.from_sklearn(model, data=rows) for rows in (numbers, numbers.to_numpy())]
    for tree in (rulegen.load("m.json"), *imported):
        assert (rulegen.predict(tree, numbers) == expected).all()


def test_a_text_file_is_checked_in_the_types_that_were_fitted(cli):
    frame = pd.read_csv(SAMPLES / "credit.csv")
    labels, numbers = frame.pop("Status"), [*frame.select_dtypes("number")]
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(), pre.StandardScaler()), numbers),
        (pre.OneHotEncoder(handle_unknown="ignore"), ["Home", "Job", "Records"]),
    )
    model = make_pipeline(columns, DecisionTreeClassifier(random_state=0))
    model.fit(frame.astype(dict.fromkeys(numbers, "float32"))[:3000], labels[:3000])
    joblib.dump(model, "model.pkl")
    done = cli("import", "model.pkl", "-o", "m.json", "--data", SAMPLES / "credit.csv")
    assert "agree with the model on 4,454 rows" in done.stderr
    lacking = cli("import", "model.pkl", "-o", "m.json", "--data", SAMPLES / "golf.csv", status=2)
    assert "Seniority" in lacking.stderr


def test_data_shows_booleans_and_any_difference():
    frame = pd.DataFrame({"vip": [False, True]})
    tree = rulegen.from_sklearn(DecisionTreeClassifier().fit(frame, Y), data=frame)
    assert tree.schema["vip"].kind == "boolean"
    # To the encoder None is a new category, and to rules it is missing, as NaN is.
    homes = pd.DataFrame({"home": pd.Series(["a", "b", np.nan], dtype=object)})
    model = make_pipeline(pre.OneHotEncoder(handle_unknown="ignore"), DecisionTreeClassifier())
    with pytest.raises(RulegenError, match="differ from the model on 1 of 1 row"):
        rulegen.from_sklearn(model.fit(homes, [0, 0, 1]), data=pd.DataFrame({"home": [None]}))
    with pytest.raises(RulegenError, match="model itself fails"):
        rulegen.from_sklearn(with_tree(pre.OneHotEncoder()), data=[[7.0]])


def test_class_counts_as_scikit_learn_1_3_kept_them():
    model = DecisionTreeClassifier(max_depth=1).fit([[0], [0], [0], [1], [1]], [*"aabbb"])
    expected = rulegen.from_sklearn(model)
    model.tree_.value[:] = [[[2, 3]], [[2, 1]], [[0, 2]]]
    assert rulegen.from_sklearn(model).tree.nodes == expected.tree.nodes


def test_a_pickle_of_a_tree_with_an_earlier_layout(cli, tmp_path):
    kind, arguments, state = DecisionTreeClassifier().fit(X, Y).tree_.__reduce__()
    fields = [name for name in state["nodes"].dtype.names if name != "missing_go_to_left"]

    class OldTree:
        def __reduce__(self):
            return kind, arguments, {**state, "nodes": state["nodes"][fields]}

    (tmp_path / "old.pkl").write_bytes(pickle.dumps(OldTree()))
    refused = cli("import", "old.pkl", "-o", "m.json", status=2).stderr
    assert "saved by another version of scikit-learn" in refused


@pytest.mark.parametrize("options", [{}, {"max_leaf_nodes": 20}, {"class_weight": {0: 1.7, 1: 1}}])
def test_a_tree_predicts_from_its_arrays_and_makes_the_same_nodes_later(options):
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.normal(size=(300, 3)), columns=[*"abc"]).mask(lambda x: x > 1.5)
    rows["flag"] = random.random(300) < 0.5
    labels = (rows.a > 0) ^ rows.flag ^ (random.random(300) < 0.1)
    fitted = DecisionTreeClassifier(random_state=0, **options).fit(rows, labels * 1)
    model = rulegen.from_sklearn(fitted, booleans=["flag"])
    assert (rulegen.predict(model, rows) == fitted.predict(rows)).all()
    shares = rulegen.predict(model, rows, output="probabilities")
    assert (shares == fitted.predict_proba(rows)).all(axis=None)
    assert "nodes" not in vars(model.trees[0])
    plain = model.with_nodes(model.trees[0].nodes)
    assert rulegen.predict(plain, rows, output="probabilities").equals(shares)
