"""How long a formula takes to compute, in multiplications."""

from collections.abc import Iterable

# Rough throughputs of scalar code from gcc -O2 with glibc on x86-64. What is not listed costs one.
COSTS = {
    **dict.fromkeys(("variable", "constant"), 0),
    **dict.fromkeys(("add_scaled", "min", "max", "select", "sign", "both"), 2),
    **dict.fromkeys(("divide", "floor", "lookup"), 6),
    "sqrt": 9,
    "hypot": 14,
    **dict.fromkeys(("exp", "log"), 30),
    **dict.fromkeys(("expm1", "log1p", "sin", "cos", "asin", "acos", "atan", "cosh", "erf", "erfc"), 50),
    **dict.fromkeys(("tan", "sinh", "tanh", "asinh", "acosh", "atanh", "mod"), 70),
    **dict.fromkeys(("power", "atan2", "loggamma"), 90),
    "gamma": 300,
}


def cost_of(operations: Iterable[str]) -> int:
    """The cost of operations of a lowered program, given by name."""
    return sum(COSTS.get(name, 1) for name in operations)
