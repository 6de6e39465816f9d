"""The engine's own trees: how they are built, read from sympy and written back, and what is known of their values."""
