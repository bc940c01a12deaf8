"""Model files that version 0.1.0 saved, with the rules and answers that it gave for them."""

import hashlib
import json
from pathlib import Path

import pytest

import rulegen
from rulegen.ir.serialize import decode, encode
from tests.strategies import SAMPLES

FOLDER = Path(__file__).parent.parent / "fixtures" / "format_1"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())


@pytest.mark.parametrize("name", EXPECTED)
def test_it_opens_whole(name):
    old, model = json.loads((FOLDER / f"{name}.json").read_text()), load(name)
    assert old.pop("version") == 1
    new = json.loads(encode(model))
    for node in new["trees"][0]:
        if "span" in node:
            node["line"] = node.pop("span")[0]
    assert new.get("overrides", [{}])[:-1] + new["trees"][0] == old.pop("nodes")
    for stored, feature in zip(old.pop("features"), model.features, strict=True):
        sql = feature.opaque
        assert stored == {
            "name": feature.name,
            "kind": feature.kind,
            **({"seen": list(feature.seen)} if feature.seen else {}),
            **({"opaque": {"dialect": sql.dialect, "columns": list(sql.columns)}} if sql else {}),
            **({"nan_is_largest": True} if feature.nan_is_largest else {}),
        }
    is_sql = name in ("case", "opaque")
    assert new["origin"].pop("dialect", None) == ("duckdb" if is_sql else None)
    assert {key: new[key] for key in old} == old
    assert decode(encode(model)).trees == model.trees


@pytest.mark.parametrize("name", EXPECTED)
def test_it_answers_as_before(name):
    model, expected = load(name), EXPECTED[name]
    rules = json.loads(rulegen.show(model, format="json"))["rules"]
    assert [[rule["when"], rule["answer"]] for rule in rules] == [r[1:] for r in expected["rules"]]
    # Overrides, and the earlier arms of a first-match list, used to be part of later rules' ids.
    if not any(node.override for node in model.tree.nodes):
        changed = [new["text"] for new, old in zip(rules, expected["rules"]) if new["id"] != old[0]]
        assert changed == ["day < 2024-01-05, flag is true"] * (name == "case")
    if "table" in expected:
        answers = json.dumps(rulegen.predict(model, SAMPLES / expected["table"]).tolist())
        assert hashlib.sha256(answers.encode()).hexdigest() == expected["sha256"]


def load(name):
    return rulegen.load(FOLDER / f"{name}.json")
