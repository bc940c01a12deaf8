"""Python rule files, which are parsed and never executed."""
