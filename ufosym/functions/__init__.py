"""What is known about each function: its names, sympy form, inverse and cost."""
