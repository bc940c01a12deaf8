"""The inner loops of training. They run compiled or interpreted; see `rulegen.jit`."""
