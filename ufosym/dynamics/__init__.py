"""Differential equations: finding and fitting them, simulating them, and their equilibria and stability."""
