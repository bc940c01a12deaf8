"""`predict` and `diff` in an engine give what they give in memory."""

import io
import json

import numpy as np
import pandas as pd
import pytest

import rulegen
from rulegen import RulegenError
from rulegen.execute.db import table_groups
from tests.db.support import QUICK_ENGINES, binnable, run
from tests.servers import ENGINES

every_engine = pytest.mark.parametrize("engine", QUICK_ENGINES)


def trained(depth, classes=3):
    return rulegen.train(
        binnable(1, classes=classes), "y", ignore="w", prune="none", max_depth=depth
    )


def numbered(classes=3):
    return binnable(2, classes=classes).assign(id=range(120))


def rules(tmp_path, sql):
    (tmp_path / "rules.sql").write_text(sql)
    return rulegen.load(tmp_path / "rules.sql")


@pytest.mark.parametrize("output", ["label", "probabilities", "rule"])
@every_engine
def test_predictions(store, engine, output):
    tree, frame = trained(7), numbered()
    assert len(tree.used_features) == 5
    found = rulegen.predict(tree, **store(engine, frame), output=output, explain=True)
    expected = rulegen.predict(tree, frame, output=output, explain=True)
    assert [*found] == [*frame, *expected]
    assert found.sort_values("id")[[*expected]].to_dict("list") == expected.to_dict("list")


@every_engine
def test_files_and_standard_output(cli, store, engine):
    tree, frame = trained(3, classes=0), numbered(0)
    rulegen.save(tree, "m.json")
    stored = store(engine, frame)
    command = ["predict", "m.json", "--database", stored["database"]]
    printed = pd.read_csv(io.StringIO(cli(*command, "--table", stored["table"]).stdout))
    np.testing.assert_allclose(printed["prediction"], rulegen.predict(tree, frame))
    cli(*command, "--table", stored["table"], "-o", "out.parquet", "--prefix", "new_")
    saved = pd.read_parquet("out.parquet")
    assert saved["new_prediction"].tolist() == rulegen.predict(tree, frame).tolist()
    pd.testing.assert_frame_equal(saved[["real", "word", "id"]], frame[["real", "word", "id"]])
    nothing = cli(*command, "--query", f"SELECT * FROM {stored['table']} WHERE id < 0").stdout
    assert nothing == ",".join([*frame, "prediction"]) + "\n"


@pytest.mark.parametrize("option", ["into", "view"])
@every_engine
def test_nothing_is_replaced_unasked(store, engine, option):
    frame, (small, large) = numbered(), (trained(1), trained(5))
    stored = store(engine, frame)
    name = f"{stored['table']}_scored"

    def written():
        return [p for (p,) in run(stored["database"], f"SELECT prediction FROM {name} ORDER BY id")]

    assert rulegen.predict(small, **stored, **{option: name}) is None
    with pytest.raises(RulegenError, match="give replace=True"):
        rulegen.predict(large, **stored, **{option: name})
    assert written() == rulegen.predict(small, frame).tolist()
    rulegen.predict(large, **stored, **{option: name}, replace=True)
    assert written() == rulegen.predict(large, frame).tolist()
    with pytest.raises(RulegenError, match="cannot replace it"):
        rulegen.predict(large, **stored, **{option: stored["table"]}, replace=True)


@every_engine
def test_a_failed_replacement_keeps_the_old_table(store, engine, tmp_path):
    stored, old = store(engine, numbered()), store(engine, numbered())["table"]
    broken = rules(tmp_path, "CASE WHEN no_such_function(id) > 1 THEN 1 ELSE 0 END")
    with pytest.raises(RulegenError, match="Cannot make the table"):
        rulegen.predict(broken, **stored, into=old, replace=True)
    assert run(stored["database"], f"SELECT count(*) FROM {old}") == [(120,)]


@every_engine
def test_expressions_that_only_a_database_can_work_out(store, engine, tmp_path):
    tree = rules(tmp_path, "CASE WHEN id % 2 = 0 AND word IS NULL THEN 7 WHEN flag THEN 9 END")
    frame = numbered()
    found = rulegen.predict(tree, **store(engine, frame)).sort_values("id")["prediction"]
    even = (frame["id"] % 2 == 0) & frame["word"].isna()
    expected = np.select([even, frame["flag"].to_numpy(bool, na_value=False)], [7, 9], np.nan)
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(
    ("engine", "column"),
    [("sqlite", "TEXT COLLATE NOCASE"), ("duckdb", "TEXT COLLATE NOCASE"), ("mysql", "CHAR(9)")],
)
def test_a_collation_merges_no_categories(url_for, engine, column):
    url, rows = url_for(engine), ", ".join(["('a', 'low'), ('A', 'high')"] * 2)
    run(url, f"CREATE TABLE blind (x {column}, y TEXT)", f"INSERT INTO blind VALUES {rows}")
    tree = rulegen.train(database=url, table="blind", target="y", prune="none")
    found = rulegen.predict(tree, database=url, table="blind")
    assert found["prediction"].tolist() == found["y"].tolist()


def test_postgres_types_in_another_time_zone(postgres_url):
    url = f"{postgres_url}&options=-ctimezone%3DAsia/Tokyo"
    run(
        url,
        "CREATE TYPE mood AS ENUM ('sad', 'glad')",
        "CREATE TABLE typed (at timestamptz, mood mood, amount numeric, tags int[], y text)",
        "INSERT INTO typed VALUES ('2024-01-01 22:00Z', 'sad', 0.10, '{1}', 'a'), "
        "('2024-01-02 02:00Z', 'sad', 0.10, NULL, 'b'), "
        "('2024-01-02 02:00Z', 'glad', 0.10, '{}', 'c')",
    )
    with pytest.raises(RulegenError, match="'tags' holds"):
        rulegen.train(database=url, table="typed", target="y")
    tree = rulegen.train(
        database=url, table="public.typed", target="y", ignore="tags", prune="none"
    )
    found = rulegen.predict(tree, database=url, table="typed")
    assert found["prediction"].tolist() == [*"abc"] == rulegen.predict(tree, found).tolist()
    assert found["amount"].tolist() == ["0.10"] * 3


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"real": "1.5"}, {}, "'real' must hold number values, not text"),
        ({"Prediction": 1}, {}, "already has a column 'Prediction'"),
        ({}, {"into": "a", "view": "b"}, "either into= or view="),
        ({}, {"replace": True}, "replace=True is for"),
    ],
)
def test_bad_input(store, change, options, message):
    with pytest.raises(RulegenError, match=message):
        rulegen.predict(trained(3), **store("sqlite", numbered().assign(**change)), **options)


def test_a_table_is_not_written_where_it_would_be_lost(tmp_path):
    numbered().to_parquet(tmp_path / "rows.parquet")
    with pytest.raises(RulegenError, match="in memory would be lost"):
        rulegen.predict(trained(1), database="duckdb://", table=tmp_path / "rows.parquet", into="a")


def test_a_column_that_the_table_lacks(store):
    with pytest.raises(RulegenError, match=r"no column 'real'\. Did you mean 'reel'"):
        rulegen.predict(trained(3), **store("sqlite", numbered().rename(columns={"real": "reel"})))


@pytest.mark.parametrize("classes", [3, 0])
@every_engine
def test_diff(store, engine, classes):
    trees, frame = (trained(2, classes), trained(4, classes)), numbered(classes)
    frame.loc[::9, "y"] = None
    found = rulegen.diff(*trees, **store(engine, frame), id="id").effect
    expected = rulegen.diff(*trees, data=frame, id="id").effect
    assert (found.rows, found.moves) == (120, expected.moves) and found.moves
    for ours, theirs in zip(found.scores, expected.scores, strict=True):
        assert ours.metric == theirs.metric
        assert (ours.value, ours.baseline) == pytest.approx((theirs.value, theirs.baseline))


def test_diff_names_only_so_many_rows(cli, store, monkeypatch):
    monkeypatch.setattr(table_groups, "MOST_IDS", 2)
    stored = store("duckdb", numbered().drop(columns="y"))
    rulegen.save(trained(1), "a.json")
    rulegen.save(trained(3), "b.json")
    where = ["--database", stored["database"], "--table", stored["table"], "--id", "id"]
    printed = cli("diff", "a.json", "b.json", *where, "--json", status=1).stdout
    [effect] = [
        part for part in json.loads(printed).values() if isinstance(part, dict) and "moves" in part
    ]
    assert effect["score"] is None
    assert effect["moves"][0]["rows"] > len(effect["moves"][0]["ids"]) == 2


@pytest.mark.parametrize("engine", ENGINES)
def test_recorded_cleaning_runs_in_the_database(store, tmp_path, engine):
    jobs = [" Self", "SELF  ", "Self", "", "  ", "?", None, "Firm", " firm", "Self\t", "Idle"]
    rows = [(job, x) for job in jobs for x in (-999.0, 1.0, 9.0)] * 3
    frame = pd.DataFrame(rows, columns=["job", "x"]).astype({"job": object})
    word = frame["job"].fillna("").str.strip().str.lower().replace("?", "")
    labels = (word + np.where(frame["x"] == 1, "_low", "_high")).tolist()
    frame.assign(y=labels).to_csv(tmp_path / "t.csv", index=False)
    model = rulegen.train(tmp_path / "t.csv", "y", missing=["?", -999], case="merge", prune="none")
    frame["job"] = [job if isinstance(job, str) else None for job in frame["job"]]
    found = rulegen.predict(model, **store(engine, frame.assign(y=labels)))
    assert len(found) == len(labels) and found["prediction"].tolist() == found["y"].tolist()
