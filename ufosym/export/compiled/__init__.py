"""`lambdify`: machine code for NumPy arrays."""
