"""The sample scorecard, and the output shown in its page, are what the product gives today."""

from pathlib import Path

from tests import test_samples
from tests.strategies import SAMPLES


def test_the_sample_scorecard_is_current(cli):
    files = [f"credit_scorecard.{extension}" for extension in ("json", "py", "js", "sql")]
    outputs = [word for file in files for word in ("-o", file)]
    options = ["--algorithm", "scorecard", "--max-tests", "16", "--dialect", "sqlite"]
    cli("train", SAMPLES / "credit.csv", "--target", "Status", *options, *outputs)
    for file in files:
        test_samples.assert_current(SAMPLES / "emitted" / file, Path(file).read_text("utf-8"))


def test_commands_print_what_the_page_shows(cli, tmp_path):
    test_samples.test_commands_print_what_the_page_shows(cli, tmp_path, "docs/scorecards.md")
