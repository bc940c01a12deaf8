"""Making trees smaller in ways that may change answers. Methods work on arrays, not nodes."""
