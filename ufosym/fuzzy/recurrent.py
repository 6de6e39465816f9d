"""Recurrent networks, Hopfield networks and discrete Takagi-Sugeno systems, each as a `Recurrence`."""

from collections.abc import Callable, Sequence

import numpy as np
import sympy as sp
from numpy.typing import ArrayLike

from ufosym.core.errors import DataError, SettingError
from ufosym.core.steps import Steps, affine, call, clamped, greatest, logistic
from ufosym.fuzzy.arrays import read_array, read_square
from ufosym.fuzzy.logic import choose
from ufosym.numerics.recurrence import Recurrence
from ufosym.syntax.numbers import exact

Activation = Callable[[sp.Expr], sp.Expr]


def _threshold(total: sp.Expr, high: sp.Expr | int, low: sp.Expr | int) -> sp.Expr:
    return sp.Piecewise((high, sp.Ge(total, 0, evaluate=total.is_Number)), (low, True), evaluate=total.is_Number)


ACTIVATIONS: dict[str, Activation] = {
    "identity": lambda total: total,
    "tanh": lambda total: call(sp.tanh, total),
    "logistic": logistic,
    "relu": lambda total: greatest(0, total),
    "satlins": lambda total: clamped(total, -1, 1),
    "hardlim": lambda total: _threshold(total, 1, 0),
    "sign": lambda total: _threshold(total, 1, -1),
}


def _symbols(stem: str, count: int) -> tuple[sp.Symbol, ...]:
    return tuple(sp.Symbol(f"{stem}{k}") for k in range(count))


def _activation(activation: str | Activation) -> Activation:
    return activation if callable(activation) else choose("activation", activation, ACTIVATIONS)


def recurrent_network(
    weights: ArrayLike,
    input_weights: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    *,
    output_weights: ArrayLike | None = None,
    output_bias: ArrayLike | None = None,
    activation: str | Activation = "tanh",
    initial: ArrayLike | None = None,
) -> Recurrence:
    """h <- activation(weights @ h + input_weights @ x + bias), read out as output_weights @ h + output_bias.

    The states are h0, h1, ... and the inputs x0, x1, ... The readout sees the new state.

    >>> print(recurrent_network([[0.5]], [[2.0]]))
    next h0 = tanh(0.5*h0 + 2.0*x0)
    """
    feedback = read_square("weights", weights)
    count = len(feedback)
    driving = read_array("input_weights", input_weights, count, None)
    readout = read_array("output_weights", output_weights, None, count)
    states, inputs, function = _symbols("h", count), _symbols("x", driving.shape[1]), _activation(activation)
    steps = Steps((*states, *inputs))
    rows = zip(np.hstack([feedback, driving]), read_array("bias", bias, count))
    values = [function(affine(row, steps.inputs, offset)) for row, offset in rows]
    if len(readout):
        values = [steps.assign(value, "new") for value in values]
    offsets = read_array("output_bias", output_bias, len(readout))
    shown = [affine(row, values, offset) for row, offset in zip(readout, offsets)]
    start = tuple(read_array("initial", initial, count).tolist())
    return Recurrence(states, inputs, steps.routine([*values, *shown]), start)


def hopfield_network(
    weights: ArrayLike,
    bias: ArrayLike | None = None,
    *,
    activation: str | Activation = "satlins",
    synchronous: bool = False,
    initial: ArrayLike | None = None,
) -> Recurrence:
    """x <- activation(weights @ x + bias), over the states x0, x1, ...

    A step updates the neurons in turn, each seeing those before it. With symmetric weights and no negative diagonal
    that converges. A `synchronous` step updates them all at once, and may cycle.

    >>> from ufosym.fuzzy import hebb
    >>> memory = hopfield_network(hebb([[1, -1, 1, -1]]), activation="sign")
    >>> memory.trajectory(3, initial=[1, -1, 1, 1])[-1]
    array([ 1., -1.,  1., -1.])
    """
    matrix = read_square("weights", weights)
    states, function = _symbols("x", len(matrix)), _activation(activation)
    steps, values = Steps(states), list(states)
    for k, (row, offset) in enumerate(zip(matrix, read_array("bias", bias, len(matrix)))):
        value = function(affine(row, states if synchronous else values, offset))
        values[k] = value if synchronous else steps.assign(value, "new")
    return Recurrence(states, (), steps.routine(values), tuple(read_array("initial", initial, len(matrix)).tolist()))


def hopfield_energy(weights: ArrayLike, bias: ArrayLike | None = None, *, activation: str = "satlins") -> sp.Expr:
    """The energy that an update in turn never raises: -x.W.x/2 - b.x, and for "satlins" x.x/2 besides."""
    matrix = read_square("weights", weights)
    if not np.allclose(matrix, matrix.T, rtol=1e-12, atol=0):
        raise DataError("Only symmetric weights have an energy.")
    own = choose("activation", activation, {"satlins": 1.0, "sign": 0.0, "hardlim": 0.0}) * np.eye(len(matrix))
    states, offsets = _symbols("x", len(matrix)), read_array("bias", bias, len(matrix))
    return sp.Add(*(x * affine(row / 2, states, -b) for x, row, b in zip(states, own - matrix, offsets)))


def takagi_sugeno_system(
    states: Sequence[sp.Symbol], strengths: Sequence[sp.Expr], matrices: ArrayLike, initial: ArrayLike | None = None
) -> Recurrence:
    """x <- sum(strength_i * A_i @ x)/sum(strength_i), the strengths being formulas of the states.

    The next state is NaN where no rule fires.
    """
    states, stack = tuple(states), read_array("matrices", matrices, len(strengths), len(states), len(states))
    if strangers := set().union(*(exact(strength).free_symbols for strength in strengths)) - set(states):
        raise SettingError(f"The strengths may use only the states, but use {sorted(map(str, strangers))}.")
    steps = Steps(states)
    weights = [steps.assign(exact(strength), "rule") for strength in strengths]
    total = steps.assign(sp.Add(*weights), "total")
    rows = (zip(weights, stack[:, k]) for k in range(len(states)))
    values = [sp.Add(*(weight * affine(row, states) for weight, row in pairs)) / total for pairs in rows]
    return Recurrence(states, (), steps.routine(values), tuple(read_array("initial", initial, len(states)).tolist()))
