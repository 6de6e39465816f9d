"""What the stability checks accept: a recurrence, or differential equations."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy as sp

from ufosym.algebra.inputs import read_formula
from ufosym.core.errors import SettingError
from ufosym.core.routine import Routine, expressions
from ufosym.core.steps import substituted
from ufosym.numerics.ranges import Ranges, read_ranges
from ufosym.numerics.recurrence import Recurrence
from ufosym.syntax.numbers import exact


@dataclass(frozen=True)
class System:
    """`law` takes the states to their next values if `discrete`, and else to their rates of change."""

    law: Routine
    discrete: bool

    @property
    def states(self) -> tuple[sp.Symbol, ...]:
        return self.law.inputs

    def box(self, ranges: Ranges | tuple[float, float]) -> np.ndarray:
        """The lows and the highs of the states, shape (2, states). One pair serves for all of them."""
        box = read_ranges(ranges if isinstance(ranges, Mapping) else dict.fromkeys(self.states, ranges), self.states)
        for state in self.states:
            if state not in box or not -np.inf < box[state][0] < box[state][1] < np.inf:
                raise SettingError(f"The state {state} needs a finite range (low, high) with low < high.")
        return np.array([box[state] for state in self.states]).T


def read_system(system: Any, inputs: Mapping[Any, float] | None, discrete: bool | None) -> System:
    """A `Recurrence`, a model with a `recurrence_`, an `ODERegressor`, or a dict from each state to its rate or its
    next value. `inputs` holds every other symbol at a number.
    """
    system = getattr(system, "recurrence_", system)
    if hasattr(system, "equations_"):
        if discrete:
            raise SettingError("Differential equations are not discrete.")
        system = dict(zip(system.states_, system.expr_))
    if isinstance(system, Recurrence):
        if discrete is False:
            raise SettingError("A Recurrence is always discrete.")
        states, discrete = system.states, True
        assignments, outputs = system.step.assignments, system.step.outputs[: len(states)]
    elif isinstance(system, Mapping) and system:
        states, outputs = _equations(system)
        assignments = ()
    else:
        raise SettingError(f"Expected a model, a Recurrence or a dict from each state to a formula, not {system!r}.")
    law = Routine(states, assignments, outputs)
    others = _free_symbols(expressions(law)) - {*states, *(symbol for symbol, _ in assignments)}
    values = {str(key): exact(value) for key, value in (inputs or {}).items()}
    if missing := sorted(symbol.name for symbol in others if symbol.name not in values):
        raise SettingError(f"The system also uses {missing}. Hold them at numbers with inputs={{name: value}}.")
    if held := {symbol: values[symbol.name] for symbol in others}:
        assignments = tuple((symbol, substituted(value, held)) for symbol, value in assignments)
        law = Routine(states, assignments, tuple(substituted(output, held) for output in outputs))
    return System(law, bool(discrete))


def _free_symbols(trees: Iterable[sp.Basic]) -> set[sp.Symbol]:
    return set().union(*(tree.free_symbols for tree in trees))


def _equations(system: Mapping[Any, Any]) -> tuple[tuple[sp.Symbol, ...], tuple[sp.Expr, ...]]:
    if not all(isinstance(key, str | sp.Symbol) for key in system):
        raise SettingError("Each key of a system must be a symbol or a name.")
    own = {symbol.name: symbol for symbol in _free_symbols(v for v in system.values() if isinstance(v, sp.Basic))}
    states = tuple(own.get(key, sp.Symbol(key)) if isinstance(key, str) else key for key in system)
    laws = tuple(read_formula(value, symbols=states) for value in system.values())
    for state, law in zip(states, laws):
        if not isinstance(law, sp.Expr):
            raise SettingError(f"The law of {state} must be one formula, not {law}.")
    return states, laws
