"""Back ends: a tree printed as Python, JavaScript or SQL."""
