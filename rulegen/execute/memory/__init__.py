"""Run a model over a whole table, and score it."""
