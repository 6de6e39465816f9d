"""Searches that run side by side, each on its own rows, and what schedules and runs them."""
