"""One module a suite. Its `run()` yields Results, or lines of Markdown."""
