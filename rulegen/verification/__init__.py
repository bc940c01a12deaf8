"""Running deployed files on telling rows, and comparing their answers with the model."""
