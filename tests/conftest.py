import os

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

from rulegen.cli.main import main

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile(
    "thorough", settings.get_profile("seeded"), derandomize=False, max_examples=3000
)
settings.register_profile("quick", settings.get_profile("seeded"), max_examples=10)
settings.load_profile("seeded")

# Without it, scikit-learn skips one of its checks of the estimators.
os.environ["SCIPY_ARRAY_API"] = "1"

pytest_plugins = ["tests.servers"]


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Run a command in an empty folder and check its exit status; gives .stdout and .stderr."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0, stdin=None):
        words = [str(argument) for argument in arguments]
        result = CliRunner().invoke(main, words, input=stdin, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run


@pytest.fixture
def small_batches(monkeypatch):
    """Make a text file of a few thousand bytes arrive in several batches."""
    monkeypatch.setattr("rulegen.data.delimited._LONGEST_ROW", 4096)
    monkeypatch.setattr("rulegen.data.delimited._BATCH_ROWS", 1)
