"""The decision-tree IR, where front ends, passes and back ends meet."""
