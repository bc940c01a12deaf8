"""The inner loops of pruning. They run compiled or interpreted; see `rulegen.jit`."""
