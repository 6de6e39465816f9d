"""`ClassicUFORegressor`: the Universal Functions Originator in its four published stages."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import sympy as sp
from sklearn.base import MultiOutputMixin
from sklearn.utils.validation import check_is_fitted

from ufosym.core.errors import DataError, SettingError
from ufosym.core.trees import size
from ufosym.estimators.base import SymbolicRegressor
from ufosym.estimators.validation import FLAG, POSITIVE, instance_of, one_of, whole
from ufosym.fitting.dataset import Dataset
from ufosym.methods.base import FRACTION, Method, Rows
from ufosym.methods.blocks import Blocks
from ufosym.methods.optimisers import NAMED, OPTIMISER, Optimiser
from ufosym.methods.stages import CANDIDATES, Stages
from ufosym.methods.tuning import MODES, Tuned
from ufosym.mold.pool import Pool
from ufosym.numerics.evaluation import evaluate
from ufosym.numerics.proofs import is_defined_between
from ufosym.search.outputs import share_blocks
from ufosym.search.problem import Problem

_PARTS = ("train", "validation", "test")


def _evaluated(finalists: list[Tuned], train: Rows, validation: Rows) -> list[tuple[Blocks, sp.Expr, float]]:
    """(model, formula, squared error), the one to choose first.

    Exact fits tie, and the shortest wins. A pole or a gap between the rows must be earned by halving the error.
    """
    judge, seen, rows = validation if len(validation) > 1 else train, set(), []
    for tuned in finalists:
        expr, text = tuned.model.expr, tuned.model.text
        if text in seen or expr.has(sp.I, sp.zoo, sp.nan) or (error := train.squared_error(expr)) == math.inf:
            continue
        seen.add(text)
        cost = max(judge.squared_error(expr) / judge.floor, 1.0)
        if judge is train or cost > 1:
            cost *= math.exp(min(size(expr) / len(judge), 50)) if cost > 1 else 1
            cost *= 1 if is_defined_between(expr, train.symbols, train.X) else 4
        rows.append(((cost, size(expr), len(text)), (tuned.model, expr, error)))
    if not rows:
        raise DataError("No model that was tried has a value on every row. Widen the pool, or raise the effort.")
    return [row for _, row in sorted(rows, key=lambda row: row[0])]


@dataclass(eq=False, repr=False)
class ClassicUFORegressor(MultiOutputMixin, SymbolicRegressor, Method):
    """w0 + g1 O g2 O ..., where each block is g = w * f(a0 o a1*x1**b1 o ...)**c and O, o are among + - * /.

    Parameters
    ----------
    n_blocks : int
    pool : Pool
        The pooling stage: functions, operators, and the range or the values of each kind of number.
    optimiser : "genetic", "random", "strategy", "differential", or optimiser(objective, space, rng)
        The building stage.
    tuning : "joint", "sequential", "by_kind" or "weights"
        The tuning stage: all numbers together, one after another, one kind at a time, or w alone.
    validation_fraction, test_fraction : float
        The evaluation stage. Validation rows choose among the finalists; test rows are only scored.
    share_blocks : bool
        With several outputs, refit them all as linear heads over the blocks that any of them found.
    effort : float
        400,000 candidates a unit for each output. With `max_time`, the clock decides instead.

    Attributes
    ----------
    blocks_ : DataFrame with a row for each block; `bias_` is w0.
    scores_ : DataFrame of rows, R2 and root mean square error for train, validation and test.
    alternatives_ : DataFrame of the finalists as molds and as formulas, the chosen one first.

    Examples
    --------
    >>> x = np.linspace(0.2, 0.8, 50)[:, None]
    >>> ClassicUFORegressor(n_blocks=1, random_state=0).fit(x, 1 / x[:, 0]).expr_
    1/x0
    """

    n_blocks: int = 3
    _: KW_ONLY
    pool: Pool | None = None
    optimiser: str | Optimiser = "genetic"
    tuning: str = "joint"
    validation_fraction: float = 0.2
    test_fraction: float = 0.0
    share_blocks: bool = False
    effort: float = 1.0

    _rules = Method._rules | {
        "effort": POSITIVE,
        "n_blocks": whole(1),
        "pool": instance_of(Pool).or_none(),
        "optimiser": OPTIMISER,
        "tuning": one_of(*MODES),
        "validation_fraction": FRACTION,
        "test_fraction": FRACTION,
        "share_blocks": FLAG,
    }

    def _split(self, rows: Rows, rng: np.random.Generator) -> list[Rows]:
        if self.validation_fraction + self.test_fraction >= 1:
            raise SettingError("validation_fraction and test_fraction leave no rows to train on.")
        held = np.cumsum([int(self.test_fraction * len(rows)), int(self.validation_fraction * len(rows))])
        return [rows[np.sort(part)] for part in np.split(rng.permutation(len(rows)), held)[::-1]]

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        rows = Rows.read(self, X, y, sample_weight, multi_output=True)
        pool, rng = self.pool or Pool(), self._generator()
        optimiser = NAMED[self.optimiser] if isinstance(self.optimiser, str) else self.optimiser
        train, validation, _ = parts = self._split(rows, rng)
        outputs, found = rows.y.size // len(rows), []
        with self._running(self.effort * CANDIDATES * outputs) as run:
            for k in range(outputs):
                stream = train.stream(k)
                finalists = Stages(pool, self.n_blocks, self.tuning, stream, rng).search(
                    optimiser, run, 1 / (outputs - k)
                )
                found.append(_evaluated(finalists, stream, validation.stream(k)))
            self._describe(found, train)
            exprs = tuple(finalists[0][1] for finalists in found)
            self.expr_ = exprs if rows.y.ndim == 2 else exprs[0]
            if self.share_blocks and outputs > 1:
                problem = Problem(Dataset(train.X, train.y[:, 0], self.symbols_, train.weight), pool=pool)
                self.expr_ = share_blocks(problem, train.y, exprs)
            self.scores_ = pd.DataFrame(map(self._scores, parts), _PARTS, ["rows", "r2", "error"])
        return self

    def _describe(self, found: list[list[tuple[Blocks, sp.Expr, float]]], train: Rows) -> None:
        chosen = [finalists[0][0] for finalists in found]
        self.bias_ = np.array([model.bias for model in chosen]) if train.y.ndim == 2 else chosen[0].bias
        self.blocks_ = pd.concat([model.table.assign(output=k) for k, model in enumerate(chosen)], ignore_index=True)
        self.alternatives_ = pd.DataFrame(
            [
                (model.text, expr, train.root_mean(error), k)
                for k, rows in enumerate(found)
                for model, expr, error in rows
            ],
            columns=["mold", "expr", "error", "output"],
        )
        if train.y.ndim == 1:
            del self.blocks_["output"], self.alternatives_["output"]

    def _scores(self, part: Rows) -> tuple[int, float, float]:
        """Averaged over the outputs."""
        if not len(part):
            return 0, math.nan, math.nan
        errors = part.weight @ (evaluate(self.expr_, self.symbols_, part.X) - part.y).reshape(len(part), -1) ** 2
        r2 = np.mean([part.stream(k).r2(error) for k, error in enumerate(errors)]) if len(part) > 1 else math.nan
        return len(part), float(r2), part.root_mean(errors.mean())

    def diagram(self, ax: Any = None) -> Any:
        """Draw the blocks, with the inputs on the left and the operators that join them on the right."""
        from ufosym.methods.diagram import draw_blocks

        check_is_fitted(self, "blocks_")
        return draw_blocks(self.blocks_, np.atleast_1d(self.bias_), self.symbols_, self.target_names_, ax)
