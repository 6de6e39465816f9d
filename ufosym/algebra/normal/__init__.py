"""Normal forms, in which equal formulas look alike, and the ways back from them to short formulas."""
