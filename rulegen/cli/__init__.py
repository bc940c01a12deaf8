"""The command line: one thin click command a file."""

import gc

# A run is short and frees little. Set here, this also spares the imports their collections.
gc.set_threshold(200_000)
