"""Running a model on rows, in memory or in a database."""
