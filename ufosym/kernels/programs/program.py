"""The flat program that every formula lowers to. Importing this module does not import Numba.

Instruction i writes register i from registers a, b and c and from its own `number`. `column` is the number's place
among the fitted parameters, or FIXED. `active` marks what depends on a parameter; the rest is computed once a fit.
"""

import numpy as np

INSTRUCTION = np.dtype(
    [("op", "i4"), ("a", "i4"), ("b", "i4"), ("c", "i4"), ("column", "i4"), ("active", "i4"), ("number", "f8")]
)
FIXED = -1

# variable: input column a. scale: number*a. shift: a + number. add_scaled: number*a + b. select: b if a else c.
# lookup: the number of instruction a among the b constants that follow it, or its own number if there is none such.
OPERATION_NAMES = (
    *("variable", "constant", "scale", "shift", "add_scaled", "add", "subtract", "multiply", "divide", "power"),
    *("sqrt", "exp", "log", "sin", "cos", "tan", "asin", "acos", "atan", "atan2"),
    *("sinh", "cosh", "tanh", "asinh", "acosh", "atanh", "erf", "erfc", "gamma", "loggamma"),
    *("abs", "sign", "floor", "mod", "min", "max", "less", "less_equal", "equal", "both", "select"),
    *("expm1", "log1p", "hypot", "lookup"),
)
OPCODES = {name: code for code, name in enumerate(OPERATION_NAMES)}
