"""Shorter formulas for given ones: `compress` and `decode`."""
