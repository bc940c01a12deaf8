"""One connection class for each database engine."""
