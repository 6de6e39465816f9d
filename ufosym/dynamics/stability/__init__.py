"""Equilibria and Lyapunov functions, of differential equations and of recurrences."""
