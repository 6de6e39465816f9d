"""Vector instructions from Python, and the elementary functions written in them."""
