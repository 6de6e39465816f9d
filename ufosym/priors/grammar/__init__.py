"""A user's grammar as the space of formulas."""
