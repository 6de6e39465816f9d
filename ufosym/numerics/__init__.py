"""Formulas as numbers: lowering, evaluation in doubles and in many digits, intervals and sample points."""
