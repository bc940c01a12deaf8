"""Growing trees: one grower, the algorithms as split choosers, and sources of statistics."""
