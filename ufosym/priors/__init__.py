"""What the user knows beforehand: constraints, units, templates and grammars."""
