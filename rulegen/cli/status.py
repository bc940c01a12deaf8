"""Exit statuses."""

# A difference, a disagreement, a dead branch, a gap or a failed check.
FOUND = 1
BAD_INPUT = 2
UNDECIDED = 3
INTERRUPTED = 130


def check_status(has_faults: bool, is_partial: bool) -> int:
    return FOUND if has_faults else UNDECIDED if is_partial else 0
