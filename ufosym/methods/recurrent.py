"""`RecurrentUFORegressor`: formulas for sequences, whose blocks see what earlier steps computed."""

import copy
import math
import time
from collections.abc import Sized
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
import sympy as sp
from joblib import effective_n_jobs
from sklearn.base import MultiOutputMixin
from sklearn.utils.validation import check_is_fitted

from ufosym.core.errors import DataError
from ufosym.core.routine import Routine
from ufosym.core.seeds import read_seed
from ufosym.estimators.base import SymbolicRegressor
from ufosym.estimators.display import output_names
from ufosym.estimators.progress import progress_bar
from ufosym.estimators.validation import JOBS, POSITIVE, instance_of, require_finite, whole
from ufosym.fitting.budget import Budget
from ufosym.fitting.dataset import Dataset
from ufosym.fitting.likelihoods import LOSSES
from ufosym.methods.base import Method
from ufosym.mold.pool import Pool
from ufosym.numerics.evaluation import evaluate
from ufosym.numerics.recurrence import Recurrence
from ufosym.search.discovery import discover
from ufosym.search.objective.formulas import FormulaScorer
from ufosym.search.outputs import blocks_of, fresh_symbol
from ufosym.search.problem import Problem

_NEARLY_EXACT = 1e-10  # Of the target's size.


@dataclass
class _Memory:
    """Each state, with what it becomes after a step: a formula in the inputs, the targets and earlier states."""

    inputs: tuple[sp.Symbol, ...]
    targets: tuple[sp.Symbol, ...]
    updates: dict[sp.Symbol, sp.Expr]

    def remember(self, name: str, value: sp.Expr) -> sp.Symbol:
        """The state that holds `value` as it was one step ago."""
        for state, update in self.updates.items():
            if update == value:
                return state
        state = fresh_symbol(name, [*self.inputs, *self.targets, *self.updates])
        self.updates[state] = value
        return state

    def observed(self, X: np.ndarray, Y: np.ndarray) -> np.ndarray:
        """The states before each step and after the last, given the true targets; NaN until there is enough past."""
        symbols, known = [*self.inputs, *self.targets, *self.updates], X.shape[1] + Y.shape[1]
        table = np.full((len(X) + 1, len(symbols)), np.nan)
        table[:-1, :known] = np.column_stack([X, Y])
        for k, update in enumerate(self.updates.values(), known):
            table[1:, k] = evaluate(update, symbols, table[:-1])
        return table[:, known:]

    def needed_by(self, exprs: list[sp.Expr]) -> "_Memory":
        needed = set().union(*(expr.free_symbols for expr in exprs))
        for state, update in reversed(self.updates.items()):
            needed |= update.free_symbols if state in needed else set()
        return _Memory(self.inputs, self.targets, {s: update for s, update in self.updates.items() if s in needed})


@dataclass(eq=False, repr=False)
class RecurrentUFORegressor(MultiOutputMixin, SymbolicRegressor, Method):
    """Finds y(t) from the inputs x(t), the last `lags` values of y, and what its blocks gave at t - 1.

    The rows are one sequence, in order. X may be None, and y may have several columns. Each formula is fitted to
    predict one step from the true past, by the search of `UFORegressor`.

    Parameters
    ----------
    lags : int
        Past values of each output that a formula may use, as the states y_1, y_2, ...
    feedback : int
        Further searches. Each offers the inputs and the blocks found so far, one step late, as x_1 and g1_1, g2_1, ...
    pool, max_size, effort, max_time, n_jobs
        As for `UFORegressor`. The budget is shared among the outputs and the searches.

    Attributes
    ----------
    recurrence_ : Recurrence, whose initial state is the end of the training sequence.
    expr_ : its step, a Routine from (states, inputs) to (next states, outputs); `symbols_` are its arguments.
    equations_ : the formula of each output.

    Examples
    --------
    >>> y = [0.3]
    >>> for _ in range(80):
    ...     y.append(3.7 * y[-1] * (1 - y[-1]))
    >>> model = RecurrentUFORegressor(lags=1, random_state=0).fit(None, y[:-3])
    >>> bool(np.allclose(model.simulate(3), y[-3:]))
    True
    """

    lags: int = 2
    _: KW_ONLY
    feedback: int = 1
    pool: Pool | None = None
    max_size: int = 60
    effort: float = 1.0
    n_jobs: int | None = -1

    _rules = Method._rules | {
        "effort": POSITIVE,
        "n_jobs": JOBS,
        "lags": whole(0),
        "feedback": whole(0),
        "pool": instance_of(Pool).or_none(),
        "max_size": whole(1),
    }

    def _read_sequence(self, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray, _Memory]:
        driven = X is not None or y is None
        X, y = self._read_table(X if driven else np.zeros((len(y), 1)), y, multi_output=True)
        Y, self.single_output_ = y.reshape(len(y), -1), y.ndim == 1
        if not driven:
            X, self.symbols_, self.n_features_in_ = X[:, :0], (), 0
        if len(Y) < self.lags + self.feedback + 2:
            raise DataError(f"The sequence has {len(Y)} sample(s), but needs {self.lags + self.feedback + 2} or more.")
        if not driven and not self.lags:
            raise DataError("With no X and no lags there is nothing to predict from.")
        names = output_names(self.target_names_, Y.shape[1])
        memory = _Memory(self.symbols_, tuple(fresh_symbol(name, self.symbols_) for name in names), {})
        for target in memory.targets:
            state = target
            for lag in range(1, self.lags + 1):
                state = memory.remember(f"{target}_{lag}", state)
        return X, Y, memory

    def _problem(self, memory: _Memory, X: np.ndarray, Y: np.ndarray, output: int, guess: sp.Expr | None) -> Problem:
        start = self.lags + self.feedback * bool(guess is not None)
        table = np.column_stack([X, memory.observed(X, Y)[:-1]])[start:]
        usable = np.isfinite(table).all(axis=0)
        symbols = tuple(symbol for symbol, keep in zip((*memory.inputs, *memory.updates), usable) if keep)
        pool, guesses = self.pool or Pool(), () if guess is None else (guess,)
        return Problem(
            Dataset(table[:, usable], Y[start:, output], symbols), LOSSES["auto"], pool, self.max_size, guesses
        )

    def fit(self, X: Any, y: Any) -> Self:
        started = time.perf_counter()
        X, Y, memory = self._read_sequence(X, y)
        rng = self._generator()
        equations: dict[int, sp.Expr] = {}
        jobs = [(turn, output) for turn in range(self.feedback + 1) for output in range(Y.shape[1])]
        with progress_bar(self.progress) as show:
            budget = Budget(self.effort, started + (self.max_time or math.inf), show)
            for turn, output in jobs:
                old, part = equations.get(output), budget.part(1 / len(jobs))
                if turn and not output:
                    self._offer_blocks(memory, list(equations.values()))
                problem = self._problem(memory, X, Y, output, old)
                if old is not None and (
                    budget.interrupted or _error(old, problem) <= _NEARLY_EXACT * np.abs(problem.data.y).max()
                ):
                    continue
                result = discover(problem, part, read_seed(rng), effective_n_jobs(self.n_jobs))
                is_better = old is None or _length(result.chosen[1], problem) < _length(old, problem)
                equations[output] = result.chosen[1] if is_better else old
        self.interrupted_ = budget.interrupted
        self._assemble(memory.needed_by(list(equations.values())), list(equations.values()), X, Y)
        return self

    def _offer_blocks(self, memory: _Memory, equations: list[sp.Expr]) -> None:
        for block in [*memory.inputs, *(block for expr in equations for block in blocks_of(expr))]:
            count = sum(not update.is_Symbol for update in memory.updates.values())
            memory.remember(f"{block}_1" if block.is_Symbol else f"g{count + 1}_1", block)

    def _assemble(self, memory: _Memory, equations: list[sp.Expr], X: np.ndarray, Y: np.ndarray) -> None:
        states = tuple(memory.updates)
        self.symbols_, self.equations_ = (*states, *memory.inputs), tuple(equations)
        self.expr_ = Routine(
            self.symbols_, tuple(zip(memory.targets, equations)), (*memory.updates.values(), *memory.targets)
        )
        self.recurrence_ = Recurrence(states, memory.inputs, self.expr_, tuple(memory.observed(X, Y)[-1].tolist()))

    def _driving(self, X: Any, steps: int | None = None) -> np.ndarray:
        check_is_fitted(self, "recurrence_")
        if not self.recurrence_.inputs:
            count = steps if X is None else len(X) if isinstance(X, Sized) else X
            if not isinstance(count, Integral) or int(count) < 0:
                raise DataError("The model has no inputs, so give a whole number of steps.")
            return np.empty((int(count), 0))
        reader = copy.copy(self)
        reader.symbols_ = self.recurrence_.inputs  # So that an error names the right column.
        return reader._read_inputs(X, reset=False)

    def _shaped(self, values: np.ndarray) -> np.ndarray:
        return values[..., 0] if self.single_output_ else values

    def simulate(self, X: Any, initial: Any = None) -> np.ndarray:
        """Run freely through the rows of X, or for X steps if there are no inputs.

        It goes on from the end of the training sequence, or from `initial`, such as `state_after` gives.
        """
        driving = self._driving(X)
        return self._shaped(self.recurrence_.simulate(driving, initial))

    def predict(self, X: Any) -> np.ndarray:
        """The same as `simulate`: X continues the training sequence."""
        return self.simulate(X)

    def _observed(self, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
        Y = np.asarray(y, dtype=np.float64).reshape(len(y), -1)
        driving, step = self._driving(X, len(Y)), self.expr_
        targets = tuple(target for target, _ in step.assignments)
        if Y.shape != (len(driving), len(targets)):
            raise DataError(f"y must have shape {(len(driving), len(targets))}, not {Y.shape}.")
        require_finite(Y, [target.name for target in targets])
        memory = _Memory(self.recurrence_.inputs, targets, dict(zip(self.recurrence_.states, step.outputs)))
        return driving, memory.observed(driving, Y)

    def state_after(self, X: Any, y: Any) -> np.ndarray:
        """The state at the end of an observed sequence."""
        state = self._observed(X, y)[1][-1]
        if not np.isfinite(state).all():
            raise DataError("The sequence is too short to set every state, or leaves the domain of a block.")
        return state

    def predict_next(self, X: Any, y: Any) -> np.ndarray:
        """Each row's y from the true values before it; NaN on the first rows, which have too little past."""
        driving, states = self._observed(X, y)
        return self._shaped(evaluate(self.equations_, self.symbols_, np.column_stack([states[:-1], driving])))


def _error(expr: sp.Expr, problem: Problem) -> float:
    return problem.likelihood.error(problem.data, evaluate(expr, problem.data.symbols, problem.data.X))


def _length(expr: sp.Expr, problem: Problem) -> float:
    return FormulaScorer(problem, problem.likelihood)(expr).total
