"""Exit statuses other than success."""

# A difference, a disagreement, a dead branch or a gap.
FOUND = 1
BAD_INPUT = 2
UNDECIDED = 3
INTERRUPTED = 130
