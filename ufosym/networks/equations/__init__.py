"""Functional equations: reading them, the methods that solve them, and the checks on each solution."""
