"""Flat programs: their format, their evaluator and least squares on them."""
