"""How languages write names, values and conditions. Front ends and code generators share it."""
