"""`python -m rulegen`."""

from rulegen.cli.main import run

run()
