"""Fitted scikit-learn trees, with the steps of their pipelines folded in."""
