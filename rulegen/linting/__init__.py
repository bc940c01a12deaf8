"""Checking the rules in many files: finding them, the results, and fixing in place."""
