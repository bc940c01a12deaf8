"""Training inside a database."""
