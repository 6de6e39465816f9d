"""From the search's best molds to the formulas that the user sees."""
