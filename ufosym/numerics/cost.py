"""How long a formula takes to compute, in multiplications."""

from collections.abc import Iterable

import sympy as sp

from ufosym.core.routine import Routine
from ufosym.core.trees import symbols_of
from ufosym.kernels.programs.program import OPERATION_NAMES
from ufosym.numerics.lowering import Formula, lower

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


def run_cost(formula: Formula) -> int:
    """The cost of one evaluation, with shared parts counted once and every branch of a Piecewise counted.

    >>> x = sp.Symbol("x")
    >>> run_cost(x * (2 * x + 3)), run_cost(1 / x), run_cost(sp.exp(x))
    (3, 6, 30)
    """
    if isinstance(formula, Routine):
        inputs = list(formula.inputs)
    else:
        inputs = symbols_of(*([formula] if isinstance(formula, sp.Basic) else formula))
    return cost_of(OPERATION_NAMES[op] for op in lower(formula, inputs).code["op"])
