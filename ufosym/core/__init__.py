"""What every part shares: errors, trees, routines, display and serialisation."""
