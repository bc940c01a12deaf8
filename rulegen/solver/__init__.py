"""Reasoning about all possible rows: satisfiability, equivalence and examples."""
