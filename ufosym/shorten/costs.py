"""What a formula costs: its nodes, its constants or its run time."""

import math
from collections.abc import Callable
from functools import lru_cache

import sympy as sp

from ufosym.core.errors import UnsupportedError
from ufosym.core.routine import Routine, expressions
from ufosym.core.trees import leaves_first, size, symbols_of
from ufosym.export.graph import Code, Graph
from ufosym.export.optimiser import optimised
from ufosym.mold.pool import Pool

Cost = Callable[[sp.Expr], float]
_SPECIAL = ("sympy.functions.special", "sympy.functions.combinatorial", "sympy.integrals", "sympy.concrete")


def constants(expr: sp.Expr) -> int:
    """Its numbers, but for signs and for exponents that are whole or halves. A part that recurs counts once.

    >>> x = sp.Symbol("x")
    >>> constants((2.5 * (x - 3) ** 2 - x + 1) / sp.sqrt(x - 3))
    3
    """
    return _is_number(expr) + sum(
        _is_number(argument) and not _is_notation(argument, part)
        for part in leaves_first(expr)
        for argument in part.args
    )


def _is_number(part: sp.Basic) -> bool:
    return bool(part.is_Number or part.is_NumberSymbol)


def _is_notation(number: sp.Expr, parent: sp.Basic) -> bool:
    if parent.is_Pow:
        return number is parent.exp and number.is_Rational and number.q <= 2
    return parent.is_Mul and number is sp.S.NegativeOne


@lru_cache(maxsize=256)  # A competition asks again and again, and optimising is slow.
def run_time(expr: sp.Expr) -> float:
    """Of the optimised code, in multiplications; infinite if it has a function that compiled code lacks.

    >>> x = sp.Symbol("x")
    >>> run_time(x * (2 * x + 3)) < run_time(1 / x) < run_time(sp.exp(x)) < run_time(sp.zeta(x))
    True
    """
    graph = Graph(inputs := tuple(symbols_of(expr)))
    try:
        code = optimised(Code(graph, graph.run(Routine(inputs, (), (expr,)))))
    except UnsupportedError:
        return math.inf
    return code.graph.cost(code.results)


COSTS: dict[str, Cost] = {"nodes": size, "constants": constants, "time": run_time}


def written_cost(formula: sp.Basic | Routine, cost: Cost) -> float:
    """Of a routine as it is written, line by line."""
    names = len(formula.assignments) if isinstance(formula, Routine) and cost is size else 0
    return sum(map(cost, expressions(formula))) + names


def has_special_function(formula: sp.Basic | Routine, pool: Pool) -> bool:
    """Whether it has a function, sum or integral that is neither elementary nor in the pool."""
    allowed = {call.func for entry in pool.entries for call in entry.form(sp.Dummy()).atoms(sp.Function)}
    return any(
        part.func not in allowed | {sp.Heaviside}
        and not part.is_number
        and (part.func is sp.LambertW or str(part.func.__module__).startswith(_SPECIAL))
        for part in leaves_first(*expressions(formula))
    )
