"""Code generators, which print a model as Python, JavaScript or SQL."""
