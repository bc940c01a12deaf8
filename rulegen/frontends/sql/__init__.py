"""SQL CASE expressions and conditions."""
