"""Running deployed files on test rows, and comparing their answers with the model."""
