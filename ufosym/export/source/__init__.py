"""Source text in C, Fortran and Python."""
