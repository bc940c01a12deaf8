"""Exit statuses."""

# A difference, a disagreement, a dead branch, a gap or a failed check.
FOUND = 1
BAD_INPUT = 2
UNDECIDED = 3
INTERRUPTED = 130
