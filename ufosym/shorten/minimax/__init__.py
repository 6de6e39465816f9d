"""Minimax polynomials and rationals, in well-chosen variables and with the asymptotes factored out."""
