"""Run a tree over a whole table."""
