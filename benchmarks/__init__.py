"""rulegen timed against its peers. Run `python -m benchmarks`."""
