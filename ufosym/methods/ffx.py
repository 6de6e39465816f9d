"""`FFXRegressor`: Fast Function Extraction, which follows elastic-net paths through many generated bases."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
import sympy as sp
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import enet_path

from ufosym.core.host import ignoring
from ufosym.core.trees import as_float
from ufosym.estimators.base import SymbolicRegressor
from ufosym.estimators.validation import POSITIVE, Rule, whole
from ufosym.fitting.budget import Budget
from ufosym.fitting.front import Front
from ufosym.methods.base import FRACTION, Method, Rows, has_power
from ufosym.methods.mars import hinge_form
from ufosym.numerics.evaluation import evaluate

KINDS = ("powers", "functions", "hinges", "products", "denominator")
_KNOTS = np.linspace(0.2, 0.8, 5)  # Fractions of a column's range.
_STEPS = np.geomspace(1, 1e-6, 43).tolist()  # Of the least penalty that keeps every base out.
_STALE = 6  # Steps without a better validation error that end a path.
_MOST_COLUMNS, _LEADERS, _MOST_ROWS, _FRONT_ROWS = 400, 24, 10_000, 20
_MARGIN = 0.1  # The least that a denominator may reach, as a share of its mean.
Base = tuple[int, ...]  # The single bases that it is the product of.


class _Bases:
    """The bases of one variable that are real over the data's range, by kind, with their values on the rows."""

    def __init__(self, rows: Rows, X: np.ndarray, kinds: Sequence[str]) -> None:
        found = [
            entry for pair in zip(rows.symbols, X.T) for entry in self._of_column(*pair) if entry[0] in ("", *kinds)
        ]
        values = evaluate([sp.S.One, *(form for _, form in found)], rows.symbols, rows.X)[:, 1:]
        usable = np.flatnonzero(values.std(axis=0) < 1e70)
        self.kinds, self.forms = [found[k][0] for k in usable], [found[k][1] for k in usable]
        self.values, self.rows = np.asfortranarray(values[:, usable]), rows

    @staticmethod
    def _of_column(symbol: sp.Symbol, x: np.ndarray) -> Iterator[tuple[str, sp.Expr]]:
        low, high, levels = x.min(), x.max(), len(np.unique(x))
        if levels > 1:
            yield "", symbol
        if levels > 2:
            yield from (
                ("powers", symbol**e) for e in (sp.S.Half, -sp.S.Half, sp.S.NegativeOne) if has_power(x, float(e))
            )
            if low > 0 or low < 0 < high:
                yield "functions", sp.log(symbol, 10) if low > 0 else sp.Abs(symbol)
            for knot, side in itertools.product(low + _KNOTS * (high - low), (1, -1)):
                rounded = round(float(knot), 3 - math.floor(math.log10(high - low)))
                if np.count_nonzero(side * (x - rounded) > 0) >= 5:  # A hinge over fewer rows fits their noise.
                    yield "hinges", hinge_form(symbol, rounded, side)

    def columns(self, bases: Sequence[Base], picks: slice) -> np.ndarray:
        columns = np.empty((len(self.values[picks]), len(bases)), order="F")
        for column, base in zip(columns.T, bases):
            column[:] = math.prod(self.values[picks, k] for k in base)
        return columns

    def total(self, constant: float, bases: Sequence[Base], weights: np.ndarray) -> sp.Expr:
        terms = (sp.Mul(as_float(weight), *(self.forms[k] for k in base)) for base, weight in zip(bases, weights))
        return sp.Add(as_float(constant) if constant else 0, *terms)


@dataclass(frozen=True)
class _Model:
    """(top + weights . above) / (bottom + weights . below), found at the penalty `alpha`."""

    above: list[Base]
    below: list[Base]
    weights: np.ndarray
    top: float
    bottom: float
    alpha: float
    misses: np.ndarray  # Weighted squared errors on the validation rows.

    def formula(self, bases: _Bases) -> sp.Expr:
        numerator = bases.total(self.top, self.above, self.weights)
        return (
            numerator / bases.total(self.bottom, self.below, self.weights[len(self.above) :])
            if self.below
            else numerator
        )


class _Path:
    """The elastic net on standardised columns. A column -y*B puts the base B in the denominator."""

    def __init__(self, bases: _Bases, above: list[Base], below: list[Base], train: slice, l1_ratio: float) -> None:
        self.bases, self.above, self.below, self.l1_ratio = bases, above, below, l1_ratio
        rows, columns = bases.rows[train], bases.columns(above + below, train)
        share, self.mean = rows.weight / rows.weight.sum(), rows.mean
        lower = columns[:, len(above) :]
        self.centres = share @ lower
        lower[:] = (self.centres - lower) * rows.y[:, None]
        self.means = share @ columns
        columns -= self.means
        columns *= np.sqrt(share * len(rows))[:, None]
        spread = np.sqrt(np.einsum("ij,ij->j", columns, columns) / len(rows))
        self.scales = np.where(spread > 1e-10 * np.abs(self.means), spread, np.inf)
        self.unit = math.sqrt(max(rows.variation, rows.floor) / rows.weight.sum())
        columns /= self.scales
        self.columns, self.target = columns, (rows.y - self.mean) * np.sqrt(share * len(rows)) / self.unit
        self.overlaps = self.target @ columns

    def strongest(self, most: int) -> list[Base]:
        return [self.above[k] for k in np.sort(np.argsort(-np.abs(self.overlaps))[:most])]

    def follow(self, alphas: Sequence[float], start: np.ndarray | None = None) -> Iterator[_Model]:
        gram, validation = np.ascontiguousarray(self.columns.T @ self.columns), slice(len(self.target), None)
        if not len(self.bases.values[validation]):
            validation = slice(None)
        held_out, rows = self.bases.columns(self.above + self.below, validation), self.bases.rows[validation]
        weights = np.zeros(len(gram)) if start is None else start * np.nan_to_num(self.scales, posinf=0) / self.unit
        options = {"precompute": gram, "Xy": self.overlaps, "check_input": False, "max_iter": 200, "tol": 1e-5}
        for alpha in alphas:
            weights = enet_path(
                self.columns,
                self.target,
                l1_ratio=self.l1_ratio,
                random_state=0,  # It uses no chance, but would draw a seed from NumPy's global generator.
                alphas=np.array([alpha]),
                coef_init=weights,
                **options,
            )[1][:, 0]
            yield self._model(weights / self.scales * self.unit, alpha, held_out, rows)

    def _model(self, weights: np.ndarray, alpha: float, held_out: np.ndarray, rows: Rows) -> _Model:
        split = len(self.above)
        top, bottom = self.mean - weights @ self.means, 1 - weights[split:] @ self.centres
        prediction = (top + held_out[:, :split] @ weights[:split]) / (bottom + held_out[:, split:] @ weights[split:])
        above, below = (
            [base for base, w in zip(*pair) if w] for pair in ((self.above, weights), (self.below, weights[split:]))
        )
        lower = self.bases.columns(below, slice(None)) * weights[split:][weights[split:] != 0]
        safe = bottom + lower.min(axis=0).sum() > _MARGIN
        misses = rows.weight * (prediction - rows.y) ** 2 if safe else np.full(len(rows), np.inf)
        return _Model(above, below, weights[weights != 0], top, bottom, alpha, misses)


@dataclass(eq=False, repr=False)
class FFXRegressor(SymbolicRegressor, Method):
    """A sparse sum, or a ratio of two, of bases generated from the columns and chosen by elastic nets.

    Parameters
    ----------
    max_terms : int
        A path ends when it holds more bases than this.
    kinds : some of ("powers", "functions", "hinges", "products", "denominator")
        x**e for e in -1, -1/2 and 1/2; abs and log10; five pairs of hinges; products of two leading bases; ratios.
        The columns themselves are always bases, and paths are followed with several choices of the other kinds.
    l1_ratio : float
        The elastic net's share of lasso.
    validation_fraction : float
        The rows that rank the models. `front_` holds their errors on those rows, from before the refit on all rows.

    Examples
    --------
    >>> X = np.random.default_rng(0).uniform(1, 3, (200, 3))
    >>> y = X[:, 0] * X[:, 1] + 1 / X[:, 2]
    >>> FFXRegressor(random_state=0).fit(X, y).score(X, y) > 0.999
    True
    """

    max_terms: int = 100
    _: KW_ONLY
    kinds: Sequence[str] = KINDS
    l1_ratio: float = 0.95
    validation_fraction: float = 0.25

    _rules = Method._rules | {
        "max_terms": whole(1),
        "kinds": Rule(f"some of {KINDS}", lambda value: isinstance(value, tuple | list) and set(value) <= set(KINDS)),
        "l1_ratio": Rule("above 0 and at most 1", lambda value: POSITIVE.test(value) and value <= 1),
        "validation_fraction": FRACTION,
    }

    def _follow(self, path: _Path, front: Front[_Model], run: Budget) -> _Model:
        """Offer each model of a path to the front, and return the one that validates best."""
        models: list[_Model] = []
        first = max(np.abs(path.overlaps).max(), 1e-9) / len(path.target) / self.l1_ratio
        for model in path.follow([first * 1.001 * step for step in _STEPS]):
            if len(model.weights) > self.max_terms:
                break
            models.append(model)
            front.add(len(model.weights), model.misses.sum(), model)
            run.spend(0)
            best = int(np.argmin([model.misses.sum() for model in models]))
            if len(models) - best > _STALE:
                break
        run.spend(1)
        return min(models, key=lambda model: model.misses.sum())

    def _explore(self, bases: _Bases, train: slice, front: Front[_Model], run: Budget) -> None:
        choices = [("",), ("", "powers", "functions"), ("", "powers", "functions", "hinges")]
        sets = dict.fromkeys(tuple((k,) for k, kind in enumerate(bases.kinds) if kind in kinds) for kinds in choices)
        for chosen in filter(None, sets):
            singles: list[Base] = list(chosen)
            path = _Path(bases, singles, [], train, self.l1_ratio)
            if len(singles) > _MOST_COLUMNS:
                path = _Path(bases, singles := path.strongest(_MOST_COLUMNS), [], train, self.l1_ratio)
            best = self._follow(path, front, run)
            sizes = dict(zip(best.above, np.abs(best.weights) * bases.columns(best.above, train).std(axis=0)))
            # A column may matter only in a product, so the columns themselves fill any places that are left.
            leaders = sorted(singles, key=lambda base: (-sizes.get(base, 0.0), bases.kinds[base[0]] != ""))
            leaders = [base for base in leaders if base in sizes or not bases.kinds[base[0]]]
            if "products" in self.kinds:
                pairs: list[Base] = [a + b for a, b in itertools.combinations_with_replacement(leaders[:_LEADERS], 2)]
                self._follow(_Path(bases, leaders + pairs, [], train, self.l1_ratio), front, run)
            if "denominator" in self.kinds:
                self._follow(_Path(bases, leaders, leaders[:_LEADERS], train, self.l1_ratio), front, run)

    def _refitted(self, model: _Model, bases: _Bases) -> _Model:
        """On all the rows, with the same bases and penalty."""
        if not len(model.weights):
            return replace(model, top=bases.rows.mean)
        path = _Path(bases, model.above, model.below, slice(None), self.l1_ratio)
        refit = next(path.follow([model.alpha], model.weights))
        return replace(refit, misses=model.misses) if np.isfinite(refit.misses).all() else model

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        everything, rng = Rows.read(self, X, y, sample_weight), self._generator()
        rows = everything.sample(_MOST_ROWS, rng)
        rows = rows[rng.permutation(len(rows))]
        held = int(self.validation_fraction * len(rows))
        train, validation = slice(len(rows) - held), rows[-held:]
        with self._running(9.001) as run, ignoring(ConvergenceWarning):  # A step is judged as it stands.
            bases, front = _Bases(rows, everything.X, self.kinds), Front[_Model]()
            misses = validation.weight * (validation.y - rows[train].mean) ** 2
            front.add(0, misses.sum(), _Model([], [], np.zeros(0), rows.mean, 1.0, 0.0, misses))
            run.best = lambda: front.members[-1].item.formula(bases)
            with run.stage():
                self._explore(bases, train, front, run)
            models = [member.item for member in front]
            # The smallest model that the validation rows cannot tell from the best, by half a standard error.
            gaps = [model.misses - models[-1].misses for model in models]
            chosen = next(k for k, gap in enumerate(gaps) if gap.sum() <= 0.5 * gap.std() * math.sqrt(len(gap)))
            shown = {chosen, *np.linspace(0, len(models) - 1, 1 if run.is_late else _FRONT_ROWS).astype(int).tolist()}
            formulas = {
                k: (validation.root_mean(models[k].misses.sum()), self._refitted(models[k], bases).formula(bases))
                for k in sorted(shown)
            }
        self._set_front(formulas.values(), formulas[chosen])
        return self
