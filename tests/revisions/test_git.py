"""`diff --git`."""

import json
import subprocess
from pathlib import Path

import pytest

import rulegen
from tests.linting.test_command import write
from tests.revisions.test_files_diff import QUERY, SIZE


def git(*words):
    identity = "-c", "user.name=test", "-c", "user.email=test@example.com"
    subprocess.run(["git", *identity, *words], check=True, capture_output=True)


def commit(name, text):
    write(name, text)
    git("add", "-A")
    git("commit", "-m", "Edit", "--no-gpg-sign")


@pytest.fixture(autouse=True)
def repository(cli):
    git("init", "-b", "main")
    write(".gitignore", "ignored.sql")
    commit("models/a b é.sql", QUERY)
    git("checkout", "-b", "work")


def edits(*paths, git):
    return [(x.file, x.status) for x in rulegen.diff(paths, git=git).cases if x.edited]


def test_the_working_tree(cli, monkeypatch):
    assert "no .sql or .py file changed" in cli("diff", "--git", "main").stdout
    write("models/a b é.sql", QUERY.replace("10", "11"))
    for name in ("-new.sql", "ignored.sql", "dbt_packages/a.sql", "notes.txt"):
        write(name, "CASE WHEN a THEN 1 END")
    changed = ("models/a b é.sql", "changed")
    assert edits(git="main") == [("-new.sql", "added"), changed]
    found = json.loads(cli("diff", "--git", "main", "--json", "--", "-new.sql", status=1).stdout)
    assert [each["file"] for each in found["cases"]] == ["-new.sql"]
    monkeypatch.chdir("models")
    assert edits(".", git="HEAD") == edits("a b é.sql", git="HEAD") == [changed]


def test_two_revisions():
    commit("models/a b é.sql", QUERY.replace("10", "11"))
    git("checkout", "main")
    commit("b.sql", f"SELECT {SIZE.replace('kg', 'g')} AS other")
    write("models/a b é.sql", "")
    changed = ("models/a b é.sql", "changed")
    assert edits(git="main..work") == [("b.sql", "removed"), changed]
    assert edits(git="main...work") == edits("models", git="main..work") == [changed]
    assert edits(git="work...") == [("b.sql", "added")]


def test_a_renamed_file_and_a_removed_folder(cli):
    Path("models").rename("marts")
    cases = rulegen.diff(git="main").cases
    assert {(x.status, x.file, x.old_file) for x in cases} == {
        ("same", "marts/a b é.sql", "models/a b é.sql")
    }
    assert {status for _, status in edits("models", git="main")} == {"removed"}


def test_a_model_file_is_compared_if_it_is_named():
    for limit in ("10", "11"):
        write("ignored.sql", SIZE.replace("10", limit))
        Path("m.json").unlink(missing_ok=True)
        rulegen.save(rulegen.load("ignored.sql"), "m.json")
        commit("n.txt", limit)
    assert edits(git="HEAD~1") == [] and edits("m.json", git="HEAD~1") == [("m.json", "changed")]


@pytest.mark.parametrize("revision", ["mian", "--output=x", "main..--output=x", "-p", "", "^main"])
def test_a_revision_that_is_none(cli, revision):
    assert "knows no commit" in cli("diff", f"--git={revision}", status=2).stderr
    assert not Path("x").exists()


@pytest.mark.parametrize("path", ["modles", ":(glob)**", "*.sql", "--cached", "..", ".gitignore"])
def test_a_path_that_holds_no_rules_is_no_pass(cli, path):
    cli("diff", "--git", "main", "--", path, status=2)


def test_outside_a_repository(cli, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path_factory.mktemp("plain"))
    assert "git cannot read" in cli("diff", "--git", "main", status=2).stderr
