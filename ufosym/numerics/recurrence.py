"""A formula that feeds itself: the model of recurrent UFO, and of recurrent and Hopfield networks."""

from dataclasses import dataclass
from numbers import Integral

import numpy as np
import sympy as sp
from numpy.typing import ArrayLike

from ufosym.core.errors import DataError, SettingError
from ufosym.core.routine import Routine
from ufosym.core.trees import as_float
from ufosym.kernels.programs.evaluation import run_program, workspace
from ufosym.numerics.lowering import lower

_TILE = 32  # Sequences that advance together.


@dataclass(frozen=True)
class Recurrence:
    """States that a step carries forward, driven by inputs.

    `step` takes `(*states, *inputs)`. It returns the next states and then any readouts, and it exports like any
    other routine. What a step shows is its readouts or, if it has none, its next states.

    >>> h, x = sp.symbols("h x")
    >>> total = Recurrence((h,), (x,), Routine((h, x), (), (h + x,)), initial=(0.0,))
    >>> total.simulate([[1], [2], [3]])[:, 0]
    array([1., 3., 6.])
    >>> total.unroll(2).inlined()
    (x_1, x_1 + x_2)
    """

    states: tuple[sp.Symbol, ...]
    inputs: tuple[sp.Symbol, ...]
    step: Routine
    initial: tuple[float, ...]

    def __post_init__(self) -> None:
        if tuple(self.step.inputs) != (*self.states, *self.inputs):
            raise SettingError(f"The step must take the states and then the inputs, not {self.step.inputs}.")
        if len(self.step.outputs) < len(self.states) or len(self.initial) != len(self.states):
            raise SettingError(f"Each of the {len(self.states)} states needs an initial value and a next value.")

    @property
    def _shown(self) -> slice:
        return slice(len(self.states) if len(self.step.outputs) > len(self.states) else 0, None)

    def simulate(self, X: ArrayLike, initial: ArrayLike | None = None) -> np.ndarray:
        """What each step shows, shape (steps, values). The arguments are those of `trajectory`."""
        return self._advance(X, initial)[..., self._shown]

    def trajectory(self, X: ArrayLike, initial: ArrayLike | None = None) -> np.ndarray:
        """The states after each step, shape (steps, states).

        X has shape (steps, inputs); with no inputs it may be the count of steps. Several sequences run at once, and
        the result gains a first axis, if X has shape (sequences, steps, inputs) or `initial` (sequences, states).
        """
        return self._advance(X, initial)[..., : len(self.states)]

    def _arguments(self, X: ArrayLike, initial: ArrayLike | None) -> tuple[np.ndarray, np.ndarray]:
        driven = np.empty((int(X), 0)) if isinstance(X, Integral) and int(X) >= 0 else np.asarray(X, dtype=np.float64)
        start = np.asarray(self.initial if initial is None else initial, dtype=np.float64)
        if driven.ndim not in (2, 3) or driven.shape[-1] != len(self.inputs):
            raise DataError(f"X must have shape (steps, {len(self.inputs)}), not {driven.shape}.")
        if start.ndim not in (1, 2) or start.shape[-1] != len(self.states):
            raise DataError(f"The initial state must hold {len(self.states)} values, but has shape {start.shape}.")
        if (driven.ndim, start.ndim) == (3, 2) and len(driven) != len(start):
            raise DataError(f"There are {len(driven)} sequences but {len(start)} initial states.")
        return driven, start

    def _advance(self, X: ArrayLike, initial: ArrayLike | None) -> np.ndarray:
        driven, start = self._arguments(X, initial)
        batch = driven.shape[:-2] or start.shape[:-1]
        steps, count, sequences = driven.shape[-2], len(self.states), batch[0] if batch else 1
        # A frame holds inputs, states and readouts in that order, so a step writes just where the next one reads.
        first = len(self.inputs)
        frames = np.empty((steps + 1, first + len(self.step.outputs), sequences))
        frames[:-1, :first] = np.moveaxis(driven if driven.ndim == 3 else driven[None], 0, -1)
        frames[0, first : first + count] = np.atleast_2d(start).T
        program = lower(self.step, (*self.inputs, *self.states))
        code, outputs = program.code, program.outputs
        work, no_slopes = workspace(len(code), _TILE), np.empty((0, sequences))
        for before, after in zip(frames[:-1], frames[1:, first:]):
            run_program(code, outputs, before, work, after, no_slopes)
        results = np.moveaxis(frames[1:, first:], -1, 0)
        return results if batch else results[0]

    def unroll(self, steps: int, keep_state: bool = False) -> Routine:
        """One routine for a fixed count of steps, whose outputs are what each step shows, in order.

        Its inputs are `x_1, y_1, x_2, y_2, ...` for inputs x and y. With `keep_state`, the states come before them,
        in place of their initial values.
        """
        if not isinstance(steps, Integral) or steps < 1:
            raise SettingError(f"steps must be a whole number of at least 1, not {steps!r}.")
        inputs = list(self.states) if keep_state else []
        state = inputs.copy() or [as_float(value) if value else sp.S.Zero for value in self.initial]
        taken = {symbol.name for symbol in inputs}

        def stamped(symbol: sp.Symbol, time: int) -> sp.Symbol:
            name = f"{symbol.name}_{time}"
            while name in taken:
                name += "_"
            taken.add(name)
            return sp.Symbol(name)

        assignments, outputs = [], []
        for time in range(1, steps + 1):
            known = {symbol: stamped(symbol, time) for symbol in self.inputs}
            inputs += known.values()
            known |= dict(zip(self.states, state))
            for symbol, value in self.step.assignments:
                assignments.append((stamped(symbol, time), value.xreplace(known)))
                known[symbol] = assignments[-1][0]
            results = [output.xreplace(known) for output in self.step.outputs]
            state = [stamped(symbol, time) for symbol in self.states]
            assignments += zip(state, results)
            outputs += (state + results[len(state) :])[self._shown]
        return Routine(tuple(inputs), tuple(assignments), tuple(outputs))

    def __str__(self) -> str:
        lines = [f"{symbol} = {value}" for symbol, value in self.step.assignments]
        lines += [f"next {state} = {value}" for state, value in zip(self.states, self.step.outputs)]
        return "\n".join(lines + [f"output {value}" for value in self.step.outputs[len(self.states) :]])
