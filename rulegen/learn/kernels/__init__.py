"""The inner loops of training and pruning. They run compiled or interpreted: see `rulegen.jit`."""
