"""Kernels that only differential equations need. They are compiled on first use, apart from those of the search."""
