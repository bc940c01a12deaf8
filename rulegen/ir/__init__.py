"""The intermediate representation: models, trees, conditions, value sets and expressions."""
