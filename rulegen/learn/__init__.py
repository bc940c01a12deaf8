"""Training and pruning."""
