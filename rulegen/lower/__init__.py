"""Lowering: a model and its outputs become typed expressions, and those become statements."""
