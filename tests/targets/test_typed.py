"""Java, C and Go give the evaluator's answers, in code that their strictest tools accept.

A compiler is slow to start, so each test draws all of its cases first and builds one program.
"""

import itertools
import math
import random
import shutil
import struct
import subprocess
from datetime import date, datetime, timedelta
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

import rulegen
from rulegen.ir.builder import leaf
from rulegen.ir.cleaning_steps import trimmed
from rulegen.ir.conditions import In, any_of
from rulegen.ir.model import Calibrator, Model
from rulegen.ir.overrides import Override, with_overrides
from rulegen.ir.schema import Feature, to_seconds
from rulegen.ir.tree import Stats
from rulegen.ir.values import NumberSet, after, before, categories, compare, points
from rulegen.targets.compiled import Job
from tests import scoring
from tests.building import read_python, read_sql, tree_of
from tests.frontends.test_derived import TEXT_TESTS, TEXTS, text_rules
from tests.rules.test_reasons import WHOLE, bank_card
from tests.servers import require
from tests.strategies import FEATURES, SAMPLES, chain, trees
from tests.targets.support import balanced, bushy, bushy_rows, node_answers, rows_for
from tests.targets.test_hostile_text import HOSTILE, TEXT, hostile_tree
from tests.targets.test_outputs import expected, models_and_outputs

LANGUAGES = ["java", "c", "go"]
TOOLS = {"java": ["javac"], "c": ["gcc", "g++"], "go": ["go", "gofmt"], "javascript": ["node"]}
HAS_FMA = Path("/proc/cpuinfo").exists() and " avx2 " in Path("/proc/cpuinfo").read_text()
X = Feature("x", "number")


class Case(NamedTuple):
    model: Model
    rows: list
    output: str = "label"
    options: dict = {"optimize": False}  # noqa: RUF012


def drawn(strategy, share=1):
    found = []

    @settings(max_examples=max(2, settings().max_examples // share), phases=[Phase.generate])
    @given(strategy)
    def draw(example):
        found.append(example)

    draw()
    return found


def strictly(language):
    """Its toolchain, with every warning an error, and free to fuse a product with a sum."""
    for tool in TOOLS[language]:
        require(shutil.which(tool), tool)
    toolchain = import_module(f"rulegen.targets.{language}").TOOLCHAIN
    scripts = {
        "java": 'javac -J-XX:TieredStopAtLevel=1 --release 8 -Xlint:all,-options -Werror -d . "$@"',
        "c": """for file in file*.c; do echo "#include \\"$file\\""; done > all.c
            gcc -std=c99 -Wall -Wextra -pedantic -Werror -fsyntax-only all.c
            g++ -x c++ -Wall -Wextra -pedantic -Werror -fsyntax-only all.c
            gcc $FAST -o driver $1 -lm""",
        "go": """gofmt -d file*.go | tee unformatted >&2; test ! -s unformatted
            go vet "$@"; go build -o driver "$@" """,
    }
    fusing = "export GOAMD64=v3 FAST='-O1 -fexpensive-optimizations -mfma'" * HAS_FMA
    # What the tools say goes to a file, since the product reports only its first line.
    return lambda log, fused: toolchain._replace(
        build=lambda files: [
            "sh",
            "-ec",
            f"exec 2>{log}\n{fusing * fused}\n{scripts[language]}",
            "sh",
            *files,
        ]
    )


@pytest.fixture
def run(tmp_path):
    """`run(language, cases)` checks every row, and gives the files' texts."""

    def check(language, cases, fused=False):
        jobs = [
            Job(
                rulegen.emit(model, language, name=f"rules{n}x", output=output, **options),
                f"rules{n}x",
                rows,
            )
            for n, (model, rows, output, options) in enumerate(cases)
        ]
        if language == "javascript":
            results = [node_answers(text, rows, name) for text, name, rows in jobs]
        else:
            try:
                results = strictly(language)(tmp_path / "log", fused).call_all(jobs)
            except rulegen.RulegenError as error:
                pytest.fail(f"{error}\n{(tmp_path / 'log').read_text()[:3000]}")
        for case, job, found in zip(cases, jobs, results, strict=True):
            assert case.rows
            for row, result in zip(case.rows, found, strict=True):
                values = [*result.values()] if isinstance(result, dict) else [result]
                assert_gives(case, row, values, language, job.text)
        return [job.text for job in jobs]

    return check


def assert_gives(case, row, values, language, text):
    model, outputs = case.model, case.output.split(",")
    if outputs == ["points"]:
        wanted = scoring.expected(model, "points", row)
    elif {"reasons", "grade"} & {*outputs}:
        wanted = rulegen.predict(model, pd.DataFrame([row]), output=outputs).iloc[0].tolist()
    else:
        wanted = [value for output in outputs for value in expected(model, output, row)]
    if (model.link != "identity" and {*outputs} - {"score", "points"}) or case.options.get(
        "optimize", True
    ):
        wanted = [pytest.approx(x, 1e-12, 1e-15) if type(x) is float else x for x in wanted]
    assert values == wanted, (row, text[:3000])
    if outputs == ["label"] and model.classes and language != "javascript":
        assert type(values[0]) is type(wanted[0]) or type(values[0]) is float


@cache
def random_models():
    cases = []
    for tree, optimize, flat, ranked in drawn(st.tuples(trees(size=6), *[st.booleans()] * 3)):
        tree = tree.replace(features=(replace(FEATURES[0], nan_is_largest=ranked), *FEATURES[1:]))
        cases.append(Case(tree, rows_for(tree, 60), options={"optimize": optimize, "flat": flat}))
    for model, outputs in drawn(models_and_outputs(), 2):
        cases.append(Case(model, scoring.rows_for(model, 30), ",".join(outputs), {}))
    for model in drawn(scoring.additive_models(), 3):
        cases += [Case(model, scoring.rows_for(model, 20), x) for x in scoring.outputs_of(model)]
    return cases


@pytest.mark.parametrize("language", LANGUAGES)
def test_random_models_and_outputs(run, language):
    run(language, random_models())


@pytest.mark.parametrize("language", LANGUAGES)
def test_any_function_can_be_split(run, monkeypatch, language):
    module = import_module(f"rulegen.targets.{language}")
    record = getattr(module, language.upper())
    monkeypatch.setattr(module, language.upper(), record._replace(longest_function=3))
    texts = run(language, random_models()[::4])
    assert any("state" in text and "in parts" in text for text in texts)


@cache
def random_ensembles():
    """Each with several models' trees, so that a column has many kinds of test."""
    models = drawn(scoring.additive_models(), 2)
    cases = []
    for model in models[::2]:
        width = len(model.base_score)
        more = [x for other in models if len(other.base_score) == width for x in other.trees]
        model = model.replace(trees=(*model.trees, *more[:30]))
        cases.append(Case(model, scoring.rows_for(model, 40), "score"))
    sizes = [[1] * 330, [3, 20, 31, 32, 33, 64, 0, 150] * 3]
    cases += [
        Case(scoring.ensemble(each, 1 + 2 * n), bushy_rows(n, 100), "score")
        for n, each in enumerate(sizes)
    ]
    return cases


@pytest.mark.parametrize("language", [*LANGUAGES, "javascript"])
def test_tables_give_the_same_floats(run, monkeypatch, language):
    monkeypatch.setattr("rulegen.lower.statements.suits_tables", lambda model: True)
    cases = random_ensembles()[:: -3 if language == "javascript" else 1] + random_ensembles()[-2:-1]
    assert all("The trees are tables" in text for text in run(language, cases))


def test_only_large_ensembles_are_tables():
    def has_tables(model, **options):
        return "The trees are tables" in rulegen.emit(model, "c", optimize=False, **options)

    large, card = scoring.ensemble([10] * 150), scoring.card()
    assert has_tables(large) and not has_tables(large, flat=True)
    assert not has_tables(scoring.ensemble([10] * 10))
    assert not has_tables(card.replace(trees=card.trees * 300))
    assert not has_tables(scoring.ensemble([100] * 20))


def stepping(labels, **more):
    arms = [(In("x", compare("<=", float(n))), label) for n, label in enumerate(labels[:-1])]
    return Case(
        tree_of([X], arms, labels[-1], **more), [{"x": float(n)} for n in range(len(labels))]
    )


def edge_cases():
    answers = [
        (3, -7, 9),
        (1.0, -0.0, -2.5e-7),
        (True, False, True),
        (2**62 + 1, 0, -1),
        ("a", "", "b"),
    ]
    cases = [stepping([*labels, *gap]) for labels in answers for gap in ([], [None])]
    cases += [case._replace(output="label,rule") for case in cases]
    shares = leaf(2**40, stats=Stats(4, (3.0, 1.0)))
    cases.append(
        stepping([shares, None], task="classification", classes=(2**40, 1))._replace(
            output="probabilities"
        )
    )

    chance = random.Random(0)
    bounds = [struct.unpack("d", chance.randbytes(8))[0] for _ in range(40)]
    bounds = sorted({*filter(math.isfinite, bounds), 0.1, 5e-324, 2.0**53, 1e23, before(math.inf)})
    tree = tree_of([X], [(In("x", compare("<=", b)), n) for n, b in enumerate(bounds)], -1)
    cases.append(Case(tree, [{"x": x} for b in bounds for x in (before(b), b, after(b))]))

    # UTF-16 puts the last two in the other order.
    words = [*(f"word {n}" for n in range(9)), "", "é", "\uff21", "😀"]
    arms = [(In("x", points([n / 10 for n in range(40)])), "listed")]
    arms += [(In("w", ~categories(words, missing=True)), "unseen")]
    numbers, texts = [-0.0, 0.1, after(0.1), 3.9, 5.0, math.nan, None], [*words, "Word 7", None]
    rows = [{"x": x, "w": w} for x in numbers for w in texts]
    cases.append(Case(tree_of([X, Feature("w", "text")], arms, "known"), rows))

    moments = [datetime(1, 1, 2), datetime(1969, 7, 20), datetime(1970, 1, 1, 0, 0, 1, 7)]
    moments += [datetime(2024, 3, 1, 12, 30, 0, 250), datetime(2500, 1, 1, 0, 0, 0, 333_333)]
    arms = [
        (In("day", compare(x, to_seconds(at))), f"{x}{at}") for at in moments for x in ("<", "<=")
    ]
    days = [at + timedelta(microseconds=step) for at in moments for step in (-2, -1, 0, 1, 2)]
    rows = [{"day": day} for day in (*days, date(1969, 7, 20), None)]
    cases.append(Case(tree_of([Feature("day", "date")], arms, "later"), rows))

    never, always, rows = In("x", NumberSet()), In("x", ~NumberSet()), [{"x": 1.0}, {"x": None}]
    cases.append(Case(tree_of([X], [(never, "a"), (always, "b")], "c"), rows))
    return [*cases, Case(tree_of([X], [], leaf("a", override="policy")), rows)]


def reason_cases():
    """`predict` is the reference for these."""
    rows = [dict(zip("abcdef", map(float, f"{n:06b}"))) for n in (0, 5, 22, 59, 63)]
    policy = [Override(In("a", compare("<", 1.0)), 1, "R99")]
    card, ensemble = with_overrides(bank_card(), policy), scoring.ensemble([3] * 20)
    ungraded = card.replace(grades=card.grades[:1])
    cases = [Case(model, rows, ",".join(WHOLE)) for model in (card, ungraded)]
    return [*cases, Case(ungraded, rows, "grade"), Case(ensemble, bushy_rows(0, 5), "reasons")]


def hostile_cases(language):
    more = [
        "\\u000a",
        "C:\\users",
        "??/",
        "???!",
        "+build ignore",
        "errno",
        "int",
        "func",
        "state",
        "é1",
    ]
    more += ["rules0x is", "rules0x_row", "\x7f7", "\x001" * (language != "c") + "-"]
    several = st.lists(TEXT.filter(lambda x: "\0" not in x), min_size=1, max_size=6, unique=True)
    pairs = [(HOSTILE + more, HOSTILE + more), *drawn(st.tuples(several, several), 4)]
    pairs += [([word], [word]) for word in more]
    return [Case(*hostile_tree(*pair)) for pair in pairs]


@pytest.mark.parametrize("language", LANGUAGES)
def test_edge_cases_and_hostile_text(run, language):
    texts = run(language, [*hostile_cases(language), *edge_cases(), *reason_cases()])
    assert language != "java" or all(map(str.isascii, texts))


def derived_cases():
    formulas = ["w / h**2", "w - (h - 1) * -2", "abs(-w) - -h", "w * 0.1 + h", "0.1 * 3 + w"]
    formulas += ["w / (h * (2 - 2))", "abs(w - -2 / h) / (w + h * (w - h))"]
    formulas += ["-(w + h) * abs(w + h) - w - h"]
    models = [python_rules("w, h", f"{x} > 0", f"{x} == 0") for x in formulas]
    for formula in ("w / h", "w * 0.5 - h"):
        sql = f"CASE WHEN {formula} > 0 THEN 1 WHEN {formula} = 0 THEN 2 WHEN h IS NULL THEN 3 END"
        models += [read_sql(sql, "r.sql", dialect, None) for dialect in ("duckdb", "bigquery")]
    numbers = [None, 0.0, -0.0, 0.3, -0.30000000000000004, 3.0, 60.0, math.nan, math.inf]
    cases = [Case(model, [{"w": w, "h": h} for w in numbers for h in numbers]) for model in models]

    tests = [*TEXT_TESTS, "s ILIKE '%SI%'", "s ILIKE '______'", "s ILIKE 'si%'", "s LIKE '%i%e_'"]
    models = [
        text_rules(test, x)[1] for test, x in zip(tests, itertools.cycle(["duckdb", "spark"]))
    ]
    listed = "('uk', 'silver', '', 'élite', 'ab')"
    models += [python_rules("s", f"s.strip().lower() in {listed}", "s.strip() == 'a*b'")]
    spaced = Feature("s", "text", expr=trimmed("s"))
    models += [tree_of([spaced], [(In("s", categories(["uk", ""], missing=True)), 1)], 2)]
    rows = [{"s": text} for text in (*TEXTS, " uk", "\tUK\u3000", "  ", "\u3000é")]
    return cases + [Case(model, rows) for model in models]


def python_rules(columns, *tests):
    arms = "".join(f"  if {test}: return {n}\n" for n, test in enumerate(tests))
    return read_python(f"def decide({columns}):\n{arms}  return -1", "r.py", None, None)


@pytest.mark.parametrize("language", LANGUAGES)
def test_derived_values_round_as_the_evaluator_does(run, language):
    run(language, derived_cases(), fused=True)


@pytest.mark.parametrize("language", LANGUAGES)
def test_large_models_compile(run, language):
    thousand, knots = scoring.ensemble([2] * 1001), tuple((x / 50 - 3, x / 400) for x in range(400))
    calibrated = scoring.ensemble([3]).replace(
        link="calibrated", calibrators=(Calibrator(knots=knots),)
    )
    ranges = any_of(In("x", compare(">", float(n)) & compare("<", n + 0.5)) for n in range(1200))
    rows = [{"x": x} for x in (0.25, 0.75, 777.0, 1199.25, 1499.0, 2999.0, None)]
    cases = [Case(thousand, bushy_rows(0, 5), output) for output in ("score", "points")]
    cases += [
        Case(scoring.ensemble([900, 900]), bushy_rows(0, 50), "score"),
        Case(bushy(0, 900), bushy_rows(0, 50)),
    ]
    cases += [Case(calibrated, bushy_rows(0, 30), "probabilities")]
    cases += [Case(model, rows) for model in (chain(1500), tree_of([X], [(ranges, "in")], "out"))]
    if language == "java":  # It has more constants than one class can hold.
        cases.append(Case(balanced(20_000, lambda n: n / 7), rows))
    run(language, cases)


@pytest.mark.parametrize(
    ("language", "model", "message"),
    [
        ("c", hostile_tree(["c"], ["a\0b"])[0], "ends at a NUL"),
        ("go", stepping([2**63, 1]).model, "does not fit the 64 bits"),
        ("go", python_rules("s", "s.lower() == 'οδος'"), "Greek sigma"),
        ("c", python_rules("s", "s.upper().lower() == 'a'"), "case of text twice"),
        ("java", text_rules("regexp_like(s, 'a')", "postgres")[1], "cannot express the SQL test"),
        (
            "java",
            tree_of([X], [(In("x", NumberSet(tuple(map(float, range(4000))))), 1)], 0),
            "has room for 3,000",
        ),
    ],
)
def test_what_a_language_cannot_express_is_refused(language, model, message):
    with pytest.raises(rulegen.RulegenError, match=message):
        rulegen.emit(model, language)


@pytest.mark.parametrize("file", ["Credit.java", "credit.c", "credit.go"])
def test_a_file_verifies_is_replaced_and_shows_its_faults(tmp_path, file):
    strictly(Path(file).suffix[1:])
    model, path = rulegen.load(SAMPLES / "emitted" / "credit_scorecard.json"), tmp_path / file
    rulegen.save(bushy(0, 3), path)
    rulegen.save(model, path, output="label,probability,score", rename={"Age": "int"})
    assert rulegen.verify(model, path, data=SAMPLES / "credit.csv").ok
    code = path.read_text()
    path.write_text(code.replace("score += ", "score -= "))
    assert "DISAGREES" in str(rulegen.verify(model, path))
    path.write_text(code.replace("score += ", "scare += ", 1))
    assert "DOES NOT RUN. line " in str(rulegen.verify(model, path))
    with pytest.raises(rulegen.RulegenError, match="was edited"):
        rulegen.save(model, path)


def test_files_are_named_for_where_they_go(tmp_path):
    model, maven = bushy(0, 1), tmp_path / "src/main/java/com/acme"
    maven.mkdir(parents=True)
    (maven / "server.go").write_text("// Serves.\npackage service\n")
    wanted = {
        maven / "Risk.java": "package com.acme;",
        tmp_path / "Risk.java": "public final class Risk {",
        maven / "risk.go": "\npackage service\n",
        tmp_path / "credit-risk.go": "\npackage creditrisk\n",
    }
    for path, text in wanted.items():
        rulegen.save(model, path)
        assert text in path.read_text()
    assert "package a.b;" in rulegen.emit(model, "java", name="a.b.Risk.score")
    for file, name in [
        ("credit-risk.java", "decide"),
        ("Row.java", "decide"),
        ("A.java", "B.decide"),
    ]:
        with pytest.raises(rulegen.RulegenError, match="class"):
            rulegen.save(model, tmp_path / file, name=name)


def test_c_can_be_compiled_apart_and_called_from_cpp(tmp_path):
    strictly("c")
    shutil.copy(SAMPLES / "emitted" / "golf.c", tmp_path)
    (tmp_path / "main.cpp").write_text(
        '#include <cstdio>\n#define DECIDE_HEADER_ONLY\n#include "golf.c"\n'
        'int main() { decide_row row = {"Sunny", 90, NULL}; std::puts(decide(&row)); }'
    )
    script = "gcc -c golf.c && g++ main.cpp golf.o && ./a.out"
    assert subprocess.check_output(script, shell=True, cwd=tmp_path) == b"No\n"
