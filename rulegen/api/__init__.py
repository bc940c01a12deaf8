"""The public functions, each composed from the packages below it."""
