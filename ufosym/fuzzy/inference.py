"""Mamdani and Takagi-Sugeno inference, each written out as one routine."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import sympy as sp

from ufosym.core.errors import DataError, SettingError, suggestion
from ufosym.core.routine import Routine
from ufosym.core.steps import Steps, affine, greatest, least
from ufosym.core.trees import as_float
from ufosym.fuzzy.arrays import read_numbers
from ufosym.fuzzy.centroid import clipped_integrals, grid_weights, sampled_integrals
from ufosym.fuzzy.grids import COARSE, output_grid, sampled_sets
from ufosym.fuzzy.logic import IMPLICATIONS, Product, Standard, choose
from ufosym.fuzzy.rules import Conclusion, RuleReader, Sets
from ufosym.numerics.evaluation import evaluate, run
from ufosym.numerics.lowering import Program, lower
from ufosym.numerics.ranges import Ranges, read_ranges

Hedges = Mapping[str, Callable[[sp.Expr], sp.Expr]]
_AGGREGATIONS = {"max": greatest, "sum": sp.Add, "min": least}


class RuleSystem:
    """Rules as the routine `expr_`, from the inputs `symbols_` to the outputs named in `outputs_`."""

    def __init__(self, reader: RuleReader, results: Sequence[sp.Expr]) -> None:
        self.rules, self.outputs_, self.symbols_ = reader.text, tuple(reader.outputs), reader.steps.inputs
        self.expr_: Routine = reader.steps.routine(results)
        self._strengths = reader.steps.routine(reader.strengths)

    @cached_property
    def _program(self) -> Program:
        return lower(self.expr_, self.symbols_)

    def _table(self, X: Any) -> np.ndarray:
        names = [symbol.name for symbol in self.symbols_]
        if hasattr(X, "keys"):  # A dict or a DataFrame.
            columns = {str(key): column for key, column in X.items()}
            for name in names:
                if name not in columns:
                    raise DataError(f"The input {name!r} is missing.{suggestion(name, columns)}")
            X = np.column_stack(np.broadcast_arrays(*(np.ravel(columns[name]) for name in names)))
        table = read_numbers("X", X)
        if table.ndim != 2 or table.shape[1] != len(names):
            raise DataError(f"X must have shape (rows, {len(names)}), with columns {names}, not {table.shape}.")
        return table

    def predict(self, X: Any) -> np.ndarray:
        """The crisp outputs: shape (rows,) for one, else (rows, outputs). A DataFrame or a dict is read by name."""
        values = run(self._program, self._table(X))
        return values[:, 0] if len(self.outputs_) == 1 else values

    def firing(self, X: Any) -> np.ndarray:
        """The strength of each rule, shape (rows, rules)."""
        return evaluate(self._strengths, self.symbols_, self._table(X))

    def __str__(self) -> str:
        return "\n".join(line.strip() for line in self.rules.strip().splitlines())


def _connectives(connectives: Standard | str) -> Standard:
    named = {"standard": Standard(), "product": Product()}
    return connectives if isinstance(connectives, Standard) else choose("connectives", connectives, named)


def _for_output(setting: Any, name: str, otherwise: Any) -> Any:
    """A setting may be one for all outputs, or a dict by output."""
    if isinstance(setting, Mapping):
        setting = {str(key): value for key, value in setting.items()}.get(name)
    return otherwise if setting is None else setting


def _unless_idle(value: sp.Expr, total: sp.Expr, default: Any) -> sp.Expr:
    """`value`, or the default where `total` is zero. A NaN input stays NaN."""
    if not isinstance(default, Real):
        raise SettingError(f"default must be a number or NaN, not {default!r}.")
    fallback = sp.nan if math.isnan(default) else as_float(float(default))
    return sp.Piecewise((value, total > 0), (fallback, True), evaluate=total.is_Number)


def _require_kind(conclusions: Sequence[Conclusion], is_set: bool) -> None:
    if any(conclusion.is_set != is_set for conclusion in conclusions):
        raise SettingError("Mamdani rules conclude with a set (y IS high), and Sugeno rules with a formula (y = 2*x).")


class Mamdani(RuleSystem):
    """Mamdani inference with centroid defuzzification.

    Parameters
    ----------
    rules : str or list of lines
        Rules such as `IF temp IS very hot AND load IS low THEN fan IS fast`.
    sets : dict
        For each variable, a dict from the name of a set to its membership function. It gives the order of the inputs.
    ranges : dict
        (low, high) for each output. An input with a range is held within it.
    grid : int, array or dict by output, optional
        The number of evenly spaced points at which the output sets are sampled, or the points themselves. By default
        there are 201, and for the continuous centroid more at the sets' corners and bends.
    connectives : "standard", "product" or `Yager(w)`
    implication : {"min", "product", "lukasiewicz"}
    aggregation : {"max", "sum", "min"}, optional
        The default is "max", but "min" for Lukasiewicz, whose idle rules allow every output.
    centroid : {"continuous", "sampled", "discrete"}, optional
        Of the area under the cut sets; of the area under chords through the grid and the cuts, which is
        scikit-fuzzy's; or sum(y*B(y))/sum(B(y)) over the grid. They converge as the grid gets finer.
        The default is "continuous", but "sampled" on a given grid of fewer than 50 points.
    default : float or dict by output, optional
        The output where no rule fires; NaN is allowed. Without it, the middle of the output's range.
    hedges : dict, optional
        More hedges: functions of a degree, by name.
    """

    def __init__(
        self,
        rules: str | Sequence[str],
        sets: Sets,
        ranges: Ranges | None = None,
        *,
        grid: Any = None,
        connectives: Standard | str = "standard",
        implication: str = "min",
        aggregation: str | None = None,
        centroid: str | None = None,
        default: Any = None,
        hedges: Hedges | None = None,
    ) -> None:
        self.implication, self.centroid = implication, centroid
        self.aggregation = aggregation or ("min" if implication == "lukasiewicz" else "max")
        choose("implication", implication, IMPLICATIONS)
        choose("aggregation", self.aggregation, _AGGREGATIONS)
        choose("centroid", centroid or "continuous", dict.fromkeys(("continuous", "sampled", "discrete")))
        reader = RuleReader(rules, sets, _connectives(connectives), hedges)
        box = _read_box(ranges, reader, grid, default)
        conclusions = reader.read(box)
        _require_kind(conclusions, is_set=True)
        results = []
        for name in reader.outputs:
            symbol = reader.variables[name]
            own = [conclusion for conclusion in conclusions if conclusion.output == name]
            fitted = [conclusion.value for conclusion in own if centroid in (None, "continuous")]
            points = output_grid(_for_output(grid, name, None), symbol, box.get(symbol), fitted)
            idle = _for_output(default, name, (points[0] + points[-1]) / 2)
            results.append(_unless_idle(*self._defuzzified(own, symbol, points, reader.steps), idle))
        super().__init__(reader, results)

    def _merged(self, conclusions: Sequence[Conclusion], steps: Steps) -> list[tuple[sp.Expr, sp.Expr]]:
        """(set, strength) pairs. Where only the strongest rule for a set matters, the others are folded into it."""
        if self.aggregation != ("min" if self.implication == "lukasiewicz" else "max"):
            return [(conclusion.value, conclusion.strength) for conclusion in conclusions]
        by_set = defaultdict(list)
        for conclusion in conclusions:
            by_set[conclusion.value].append(conclusion.strength)
        return [(value, steps.assign(greatest(*strengths), "fired")) for value, strengths in by_set.items()]

    def _defuzzified(
        self, conclusions: Sequence[Conclusion], symbol: sp.Symbol, points: np.ndarray, steps: Steps
    ) -> tuple[sp.Expr, sp.Expr]:
        """The centroid, and what is positive just where it is defined and some rule fires."""
        memberships, strengths = zip(*self._merged(conclusions, steps))
        samples = sampled_sets(memberships, symbol, points)
        centroid = self.centroid or ("sampled" if len(points) < COARSE else "continuous")
        middle, half = (points[0] + points[-1]) / 2, (points[-1] - points[0]) / 2
        grid = (points - middle) / half
        if self.implication == "min" and self.centroid != "discrete" and self.aggregation != "min":
            integrals = clipped_integrals if centroid == "continuous" else sampled_integrals
            groups = [slice(None)] if self.aggregation == "max" else [slice(k, k + 1) for k in range(len(samples))]
            parts = [integrals(grid, samples[group], strengths[group], steps) for group in groups]
            area, moment = (sp.Add(*terms) for terms in zip(*parts))
        else:
            area, moment = self._summed_over_grid(grid, samples, strengths, steps)
        area = steps.assign(area, "area")
        defined = least(area, greatest(*strengths)) if self.implication == "lukasiewicz" else area
        return affine([half], [steps.assign(moment, "moment") / area], middle), defined

    def _summed_over_grid(
        self, grid: np.ndarray, samples: np.ndarray, strengths: Sequence[sp.Expr], steps: Steps
    ) -> tuple[sp.Expr, sp.Expr]:
        weights = grid_weights(grid) if self.centroid != "discrete" else (np.ones(len(grid)), grid)
        if (self.implication, self.aggregation) == ("product", "sum"):
            return affine(samples @ weights[0], strengths), affine(samples @ weights[1], strengths)
        implied, aggregate = IMPLICATIONS[self.implication], _AGGREGATIONS[self.aggregation]
        skips_zeros = self.implication != "lukasiewicz" and self.aggregation != "min"
        columns, places = np.unique(samples, axis=1, return_inverse=True)
        heights = []
        for column in columns.T:
            parts = [implied(w, as_float(degree)) for w, degree in zip(strengths, column) if degree or not skips_zeros]
            heights.append(steps.assign(aggregate(*parts), "height") if parts else sp.S.Zero)
        return affine(np.bincount(places, weights[0]), heights), affine(np.bincount(places, weights[1]), heights)


def _read_box(ranges: Ranges | None, reader: RuleReader, *by_output: Any) -> dict[sp.Symbol, tuple[float, float]]:
    """The ranges. A misspelt key, here or in a setting by output, would otherwise be ignored without a word."""
    box = read_ranges(ranges, reader.variables.values())
    for setting, known in [(ranges, list(reader.variables)), *((setting, reader.outputs) for setting in by_output)]:
        for name in map(str, setting if isinstance(setting, Mapping) else ()):
            if name not in known:
                raise SettingError(f"{name!r} is not among {known}.{suggestion(name, known)}")
    return box


class Sugeno(RuleSystem):
    """Takagi-Sugeno inference: the mean of the rules' formulas, weighted by their strengths.

    Rules read `IF speed IS low THEN force = 2*speed + 1`. The parameters are those of `Mamdani`, but outputs need no
    sets and no range, and where no rule fires the output is NaN unless `default` gives another.
    """

    def __init__(
        self,
        rules: str | Sequence[str],
        sets: Sets,
        ranges: Ranges | None = None,
        *,
        connectives: Standard | str = "product",
        default: Any = None,
        hedges: Hedges | None = None,
    ) -> None:
        reader = RuleReader(rules, sets, _connectives(connectives), hedges)
        conclusions = reader.read(_read_box(ranges, reader, default))
        _require_kind(conclusions, is_set=False)
        results = []
        for name in reader.outputs:
            own = [conclusion for conclusion in conclusions if conclusion.output == name]
            total = reader.steps.assign(sp.Add(*(rule.strength for rule in own)), "total")
            # An idle rule adds nothing, even where its formula is undefined.
            terms = [_unless_idle(rule.strength * rule.value, rule.strength, 0.0) for rule in own]
            results.append(_unless_idle(sp.Add(*terms) / total, total, _for_output(default, name, math.nan)))
        super().__init__(reader, results)
