"""Reads what the user has typed about a system: its equations, or guesses, units and constraints."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import sympy as sp

from ufosym.core.errors import SettingError, suggestion
from ufosym.dynamics.trajectories import Trajectories
from ufosym.estimators.priors import Guess, Priors
from ufosym.priors.constraints import Constraints
from ufosym.priors.units import Units

Reader = Callable[[Any], tuple[sp.Expr, list[sp.Symbol]]]  # From what was typed to a formula and its parameters.
_RATE = "the rate of change"


def _by_state(setting: str, given: Any, states: Sequence[sp.Symbol]) -> list[Any]:
    """A value for each state, from a dict by name or from one value for all."""
    if not isinstance(given, Mapping):
        return [given] * len(states)
    names, given = [state.name for state in states], {str(name): value for name, value in given.items()}
    for name in given:
        if name not in names:
            hint = suggestion(name, names) or f" The states are {names}. Pass a DataFrame to name them."
            raise SettingError(f"{setting} names {name!r}, which is not a measured state.{hint}")
    return [given.get(name) for name in names]


def _read_rate(formula: Any, read: Reader) -> tuple[sp.Expr, list[sp.Symbol]]:
    """A right-hand side over the variables, and its other symbols, which are parameters."""
    expr, parameters = read(sp.sympify(formula, strict=True) if isinstance(formula, int | float) else formula)
    for symbol in parameters:
        if re.fullmatch(r"u\d+|.*_dot", symbol.name):
            raise SettingError(f"The formula {formula} uses {symbol}, which is neither an input nor a velocity here.")
    plain = {symbol: sp.Symbol(symbol.name) for symbol in parameters}  # Equations share a parameter by its name.
    return expr.xreplace(plain), list(plain.values())


def read_equations(
    equations: Any, measured: Sequence[sp.Symbol], read: Reader
) -> tuple[tuple[sp.Expr, ...], list[sp.Symbol]]:
    """The right-hand side for each measured state, and the parameters of all."""
    if isinstance(equations, Mapping):
        equations = [formula for formula in _by_state("equations", equations, measured) if formula is not None]
    formulas = equations if isinstance(equations, list | tuple | sp.Tuple) else [equations]
    if len(formulas) != len(measured):
        raise SettingError(
            f"equations must give a formula for each of {list(map(str, measured))}, but has {len(formulas)}."
        )
    forms, parameters = zip(*(_read_rate(formula, read) for formula in formulas))
    return forms, sorted(set().union(*parameters), key=str)


def _units_of(units: Mapping[Any, Any], data: Trajectories, state: int) -> Units:
    given = {str(name): unit for name, unit in units.items()}
    for name in ("t", *(symbol.name for k, symbol in enumerate(data.states) if data.counts[k])):
        if name not in given:
            raise SettingError(f"units has no entry for {name!r}. Use '' for a pure number.")

    def rate(symbol: sp.Symbol) -> str:
        return f"({given[symbol.name] or 1})/({given['t'] or 1})"

    given |= {data.states[velocity].name: rate(data.states[position]) for position, velocity in data.velocities.items()}
    given[_RATE] = rate(data.states[state])
    return Units(given, data.variables, [_RATE, "t"], _RATE)


def read_priors(
    data: Trajectories, guesses: Any, units: Any, constraints: Any, read: Reader
) -> tuple[dict[int, Priors], dict[int, Constraints | None]]:
    """For each equation that is sought."""
    measured, priors = [data.states[data.witness(state)] for state in data.unknown], {}
    for state, typed in zip(data.unknown, _by_state("guesses", guesses, measured)):
        formulas = [] if typed is None else typed if isinstance(typed, list | tuple) else [typed]
        own = tuple(Guess.of(*_read_rate(formula, read)) for formula in formulas)
        priors[state] = Priors(own, units=None if units is None else _units_of(units, data, state))
    return priors, dict(zip(data.unknown, _by_state("constraints", constraints, measured)))
