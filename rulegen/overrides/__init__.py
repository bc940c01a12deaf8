"""Policy that is put ahead of a model."""
