"""Random starting values for a formula's parameters, on scales taken from the data."""

import math
from collections.abc import Iterable, Mapping
from functools import lru_cache, reduce

import numpy as np
import sympy as sp

from ufosym.fitting.local import Fitting
from ufosym.fitting.table import Table
from ufosym.numerics.evaluation import run
from ufosym.numerics.lowering import Program, lower

WAVES = (sp.sin, sp.cos, sp.tan, sp.sinc)
_PROBES = 8  # Rows on which a start's sizes are judged.
_MEAN = np.full(_PROBES, 1 / _PROBES)


@lru_cache(maxsize=1024)
def _symbols(node: sp.Basic) -> frozenset[sp.Symbol]:
    return frozenset(node.free_symbols)


@lru_cache(maxsize=256)
def _lowered(node: sp.Expr) -> tuple[list[sp.Symbol], Program]:
    symbols = list(_symbols(node))
    return symbols, lower(node, symbols)


class Starts:
    """Random starts that suit the data, drawn by handing a wanted size down the tree.

    The formula should be about as large as y, the terms of a sum alike, and the argument of a function near 1.
    `values` has a row for each start. `known` holds the value of each symbol, shape (starts, probes).
    """

    def __init__(
        self,
        fitting: Fitting,
        table: Table,
        given: Mapping[sp.Symbol, float],
        count: int,
        rng: np.random.Generator,
    ) -> None:
        self.rng, self.count, self.rows = rng, count, table.rows
        probes = (self.rows * rng.random((count, _PROBES))).astype(int)
        self.known = dict(zip(fitting.inputs, table.X.T[:, probes]))
        self.known |= {symbol: np.full((count, _PROBES), value) for symbol, value in given.items()}
        self.bounds = dict(zip(fitting.parameters, fitting.bounds.T.tolist()))
        self.by_spread = rng.random(count) < 0.5  # Some starts go by how much a part varies, not by how large it is.
        self.width = rng.uniform(0.3, 2.0, count)
        self.one = np.ones(count)
        self._draw(fitting.expr, self._size(table.target[probes]))
        for symbol in fitting.parameters:
            self._draw(symbol, self.one)
        self.values = np.array([self.known[symbol][:, 0] for symbol in fitting.parameters]).T

    def _size(self, values: np.ndarray) -> np.ndarray:
        level, spread = np.sqrt(values**2 @ _MEAN), np.sqrt((values - (values @ _MEAN)[:, None]) ** 2 @ _MEAN)
        size = np.where(self.by_spread & (spread > 1e-14 * level), spread, level)
        return np.where(np.isfinite(size) & (size > 0), size, 1.0)

    def _value(self, node: sp.Expr) -> np.ndarray:
        if node.is_Symbol:
            return self.known[node]
        if not _symbols(node):
            return np.full((self.count, _PROBES), run(_lowered(node)[1], np.zeros((1, 0))))
        symbols, program = _lowered(node)
        return run(program, np.array([self.known[symbol].ravel() for symbol in symbols]).T).reshape(self.count, -1)

    def _total(self, terms: Iterable[sp.Expr]) -> np.ndarray:
        return sum(map(self._value, terms), np.zeros((self.count, _PROBES)))

    def _is_open(self, node: sp.Basic) -> bool:
        return not _symbols(node) <= self.known.keys()

    def _scales(self, node: sp.Basic) -> bool:
        """Whether its open parameters can give the node any size."""
        if node.is_Add or node.is_Mul:
            return (all if node.is_Add else any)(map(self._scales, node.args))
        return self._scales(node.base) and node.exp.is_Number if node.is_Pow else node.is_Symbol and self._is_open(node)

    def _set(self, symbol: sp.Symbol, values: np.ndarray) -> None:
        low, high = self.bounds[symbol]
        if low > -math.inf or high < math.inf:
            values = np.where((low <= values) & (values <= high), values, -values)
            if high - low < math.inf:
                inside = self.rng.uniform(low, high, self.count)
            else:
                inside = low + np.abs(values) if low > -math.inf else high - np.abs(values)
            values = np.where((low <= values) & (values <= high), values, inside)
        self.known[symbol] = values[:, None].repeat(_PROBES, axis=1)

    def _near(self, size: np.ndarray) -> np.ndarray:
        signs = self.rng.random(self.count) - 0.3
        return np.copysign(size * np.exp(self.width * self.rng.standard_normal(self.count)), signs)

    def _draw(self, node: sp.Basic, wanted: np.ndarray) -> None:
        one = self.one
        if not self._is_open(node):
            return
        if node.is_Symbol:
            self._set(node, self._near(wanted))
        elif node.is_Add or node.is_Relational:
            self._draw_terms(list(node.args if node.is_Add else sp.Add.make_args(node.lhs - node.rhs)), wanted)
        elif node.is_Mul:
            # The factor that goes last makes up the size: if possible a bare parameter, or a power of one.
            *first, last = sorted(node.args, key=lambda part: (bool(self._scales(part)), -len(_symbols(part))))
            for factor in first:
                self._draw(factor, one)
            self._draw(last, wanted / self._size(reduce(np.multiply, map(self._value, first))))
        elif node.is_Pow and node.exp.is_Number:
            self._draw(node.base, wanted ** (1 / float(node.exp)))
        elif isinstance(node, sp.Piecewise):
            for value, condition in node.args:
                self._draw(condition, one)
                self._draw(value, wanted)
        elif isinstance(node, WAVES):
            self._draw(node.args[0], np.exp(self.rng.uniform(0, np.log(max(self.rows / 2, 3)), self.count)))
        else:
            for argument in node.args:
                self._draw(argument, wanted if isinstance(node, sp.Abs | sp.Max | sp.Min) else one)

    def _draw_terms(self, terms: list[sp.Expr], wanted: np.ndarray) -> None:
        anchors = [term for term in terms if not self._scales(term)]
        for term in anchors:
            self._draw(term, wanted)
        size = self._size(self._total(anchors)) if anchors else wanted
        offsets = [term for term in terms if term.as_coeff_Mul()[1] in self.bounds and self._is_open(term)][:1]
        others = [term for term in terms if term not in offsets]
        for term in others:
            self._draw(term, size)
        for weight, symbol in (term.as_coeff_Mul() for term in offsets if self._is_open(term)):
            # An offset may be a centre, which brings the sum to zero at some row.
            centre = -self._total(others)[:, 0] + 0.01 * self._near(size)
            is_centre = (self.rng.random(self.count) < 0.5) & np.isfinite(centre)
            self._set(symbol, np.where(is_centre, centre, self._near(size)) / float(weight))
