"""Shortens a formula from the leaves up, by recognising the values of its parts.

A part, or a few terms or factors of it, often equals something short made of its own ingredients: g = f(k*a) or a op b,
up to `scale*g + shift` or `scale*g**power`. Ratios of differences of values do not depend on those two numbers, so they
serve as keys into a table of all such g. No identity is known here, and the caller must verify the result.
"""

from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from itertools import combinations

import numpy as np
import sympy as sp
from scipy import special

from ufosym.core.building import build
from ufosym.core.trees import as_float, size
from ufosym.numerics.evaluation import evaluate
from ufosym.shorten.decoding_points import parts_of

_KEY_POINTS = 8
_MOST_INGREDIENTS, _MOST_GROUPS, _MOST_TRIALS, _MEMORY = 56, 2500, 40, 4
_KEY_ERROR, _VALUE_ERROR, _NUMBER_ERROR = 1e-7, 2e-10, 3e-11
_NOT_REAL = (sp.re, sp.im, sp.arg, sp.I, sp.zoo)
_MULTIPLES = (sp.S.One, sp.Integer(2), sp.Integer(3), sp.Integer(4), sp.S.Half)
_FUNCTIONS: dict[type, Callable] = {
    **{getattr(sp, name): getattr(np, name) for name in ("exp", "log", "sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{getattr(sp, name): getattr(np, name) for name in ("asin", "acos", "atan", "asinh", "acosh", "atanh", "floor")},
    sp.Abs: np.abs,
    sp.erf: special.erf,
    sp.gamma: special.gamma,
    sp.sinc: lambda u: np.sinc(u / np.pi),
}
_OPERATORS: tuple[Callable, ...] = (
    lambda a, b: a + b,
    lambda a, b: a - b,
    lambda a, b: a * b,
    lambda a, b: a / b,
    lambda a, b: a**b,
)
_UNITS = [sp.S.One, sp.pi, 1 / sp.pi, sp.sqrt(2), sp.pi**2, sp.pi**-2, sp.sqrt(3), sp.sqrt(5), 1 / sp.sqrt(sp.pi)]
_UNITS += [sp.sqrt(2 / sp.pi), sp.pi**3, sp.pi**-3, sp.sqrt(sp.pi), sp.sqrt(2 * sp.pi), sp.log(2), 1 / sp.log(2)]


def _keys(values: np.ndarray) -> np.ndarray:
    """Shape (2 * rows, 2): for the rows of values, then for their logarithms."""
    both = np.concatenate([values, np.log(np.abs(values))])
    gaps = both[:, 0::2] - both[:, 1::2]
    return gaps[:, 0::2] / gaps[:, 1::2]


def _fraction(value: float, error: float, height: int) -> sp.Rational | None:
    """The simple fraction within a relative error of the value, if there is one."""
    if not 1 / height < abs(value) < height:
        return None
    near = Fraction(value).limit_denominator(max(1, int((height / abs(value)) ** 0.5)))
    return sp.Rational(near.numerator, near.denominator) if abs(near - value) <= error * abs(value) else None


class _Table:
    """Every g over some ingredients: its keys, the nodes that it takes, and how to make it."""

    def __init__(self, ingredients: list[sp.Expr], values: np.ndarray, sizes: np.ndarray) -> None:
        self.ingredients, self.values, few = ingredients, values, values[:, :_KEY_POINTS]
        multiples = np.concatenate([float(k) * few for k in _MULTIPLES])
        blocks = [few, *(function(multiples) for function in _FUNCTIONS.values())]
        blocks += [operator(few[:, None], few[None]).reshape(-1, _KEY_POINTS) for operator in _OPERATORS]
        calls = np.concatenate([sizes + 1, *[sizes + 2] * (len(_MULTIPLES) - 1)])
        pairs = (sizes[:, None] + sizes).ravel()
        self.sizes = np.concatenate([sizes, *[calls] * len(_FUNCTIONS), *(pairs + extra for extra in (1, 2, 1, 2, 1))])
        self.keys = _keys(np.concatenate(blocks))

    def make(self, row: int, symbolic: bool) -> sp.Expr:
        """One g, as a formula or as its values."""
        parts, count = self.ingredients if symbolic else self.values, len(self.ingredients)
        block, at = divmod(row, count)
        if block == 0:
            return parts[at]
        function, k = divmod(block - 1, len(_MULTIPLES))
        if function < len(_FUNCTIONS):
            form, numeric = list(_FUNCTIONS.items())[function]
            if not symbolic:
                return numeric(float(_MULTIPLES[k]) * parts[at])
            argument = build(sp.Mul, _MULTIPLES[k], parts[at])
            return sp.Abs(argument, evaluate=False) if form is sp.Abs else build(form, argument)  # Else re(x) comes in.
        operator, first = divmod(block - 1 - len(_FUNCTIONS) * len(_MULTIPLES), count)
        return _OPERATORS[operator](parts[first], parts[at])

    def matches(self, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Pairs of a target and a row with the same keys, and whether they agree up to a power."""
        wanted = _keys(targets[:, :_KEY_POINTS])
        usable = np.flatnonzero(np.isfinite(wanted).all(axis=1))
        order = usable[np.argsort(wanted[usable, 0])]
        rows = np.flatnonzero(np.isfinite(self.keys).all(axis=1))
        key, slack = self.keys[rows, 0], _KEY_ERROR * (np.abs(self.keys[rows, 0]) + 1e-3)
        starts = np.searchsorted(wanted[order, 0], key - slack)
        counts = np.minimum(np.searchsorted(wanted[order, 0], key + slack, "right") - starts, 32)
        rows = np.repeat(rows, counts)
        found = order[np.repeat(starts + counts - np.cumsum(counts), counts) + np.arange(len(rows))]
        same = np.isclose(wanted[found, 1], self.keys[rows, 1], rtol=_KEY_ERROR, atol=1e-3 * _KEY_ERROR)
        same &= (found >= len(targets)) == (rows >= len(self.sizes))
        return found[same] % len(targets), rows[same] % len(self.sizes), found[same] >= len(targets)


class Recogniser:
    """Works on the values at the rows of X, of which there must be at least eight."""

    def __init__(self, symbols: Sequence[sp.Symbol], X: np.ndarray) -> None:
        self.symbols, self.X = symbols, X
        self._values: dict[sp.Expr, np.ndarray] = {}
        self._short: dict[sp.Basic, sp.Basic] = {}
        self._units: dict[sp.Expr, float] = {unit: float(unit) for unit in _UNITS}
        self._has_floats = False

    def values(self, nodes: Sequence[sp.Expr]) -> np.ndarray:
        if missing := [node for node in nodes if node not in self._values]:
            self._values.update(zip(missing, evaluate(missing, self.symbols, self.X).T))
        return np.array([self._values[node] for node in nodes])

    def shorten(self, expr: sp.Expr) -> sp.Expr:
        parts = parts_of(expr)
        self._has_floats = any(part.is_Float for part in parts)
        for part, values in zip(parts, self.values(parts)):
            unusual = part.is_number and not (part.is_Rational and max(abs(part.p), part.q) <= 1000)
            if unusual and np.isfinite(values[0]) and values[0] and len(self._units) < 80:
                self._units |= {part: values[0], 1 / part: 1 / values[0]}
        return self._shorten(expr)

    def _shorten(self, node: sp.Basic) -> sp.Basic:
        if node not in self._short:
            parts = tuple(map(self._shorten, node.args))
            best = node if parts == node.args else build(node.func, *parts)
            if best.has(*_NOT_REAL):
                best = node
            if isinstance(node, sp.Expr):  # The points were chosen so that doubles compute the original well.
                self._values.setdefault(best, self.values([node])[0])
            while isinstance(best, sp.Expr) and size(best) > 1 and (shorter := self._improve(best, node)) is not None:
                best = shorter
            self._short[node] = best
        return self._short[node]

    def _ingredients(self, node: sp.Expr, original: sp.Basic) -> list[sp.Expr]:
        """The node's parts, and the short forms of parts that it had before its arguments were shortened."""
        former, level = [], [original]
        for _ in range(_MEMORY):
            level = [part for above in level for part in above.args][:200]
            former += [self._short[part] for part in level]
        parts = [part for part in parts_of(*node.args, *former)[: 4 * _MOST_INGREDIENTS] if part.free_symbols]
        found = dict.fromkeys(sorted(node.free_symbols, key=sp.default_sort_key)[: _MOST_INGREDIENTS // 2])
        for at, part in enumerate(parts):
            found[part] = None
            powers = [factor.as_base_exp() for factor in sp.Mul.make_args(part) if not factor.is_number]
            if len(powers) > 1 and all(exponent.is_Integer and exponent % 2 == 0 for _, exponent in powers):
                found[sp.Mul(*(base ** (exponent / 2) for base, exponent in powers))] = None  # The square of a product.
            if part.is_Add or part.is_Mul:  # sympy has flattened whatever stood inside.
                found[part.func(*(inner for inner in part.args if not inner.is_number))] = None
                for other in parts[:at] if at < 16 else ():
                    shared = [inner for inner in part.args if other.func is part.func and inner in other.args]
                    if len(shared) > 1:
                        found[part.func(*shared)] = None
        return list(found)[:_MOST_INGREDIENTS]

    def _groups(self, node: sp.Expr) -> tuple[list[tuple[int, ...]], np.ndarray, np.ndarray]:
        """Sets of terms or factors, the whole node first, with their values and the nodes that they take."""
        groups, values, sizes = [tuple(range(len(node.args)))], [self.values([node])], [np.array([size(node)])]
        if node.is_Add or node.is_Mul:
            parts, part_sizes = self.values(node.args), np.array([size(part) for part in node.args])
            varying = [at for at, part in enumerate(node.args) if part.free_symbols]
            for count in range(2, min(len(varying), 7)):
                if special.comb(len(varying), count) + len(groups) > _MOST_GROUPS:
                    break
                chosen = list(combinations(varying, count))
                groups += chosen
                values.append((np.sum if node.is_Add else np.prod)(parts[np.array(chosen)], axis=1))
                sizes.append(part_sizes[np.array(chosen)].sum(axis=1) + 1)
        return groups, np.concatenate(values), np.concatenate(sizes)

    def _improve(self, node: sp.Expr, original: sp.Basic) -> sp.Expr | None:
        groups, targets, sizes = self._groups(node)
        best, fewest = None, sizes[0]
        for at, short in self._proposals(node, original, targets, sizes):
            new = node.func(short, *(part for k, part in enumerate(node.args) if k not in groups[at])) if at else short
            if size(new) < fewest and not new.has(*_NOT_REAL) and self._agree(self.values([short])[0], targets[at]):
                best, fewest = new, size(new)
        return best

    def _proposals(
        self, node: sp.Expr, original: sp.Basic, targets: np.ndarray, sizes: np.ndarray
    ) -> Iterator[tuple[int, sp.Expr]]:
        if node.is_Add and np.all(np.abs(targets[0]) <= 1e-14 * np.abs(self.values(node.args)).max(axis=0)):
            targets[0] = 0
            yield 0, sp.S.Zero
        if node.is_Mul and node.args[0] is sp.S.NegativeOne:  # Values cannot tell -(a - b) from the shorter b - a.
            yield from ((0, -node / factor * -factor) for factor in node.args if factor.is_Add)
        yield from self._monomials(node, targets, sizes)
        if not (ingredients := self._ingredients(node, original)):
            return
        table = _Table(ingredients, self.values(ingredients), np.array([size(part) for part in ingredients]))
        found, rows, powers = table.matches(targets)
        gains, made = sizes[found] - table.sizes[rows], 0
        for k in np.argsort(-gains, kind="stable")[:_MOST_TRIALS]:
            if gains[k] <= 0 or made >= 5:
                break
            outer = self._outer(table.make(rows[k], False), targets[found[k]], powers[k])
            if outer is not None:
                made += 1
                yield found[k], outer(table.make(rows[k], True))

    def _monomials(self, node: sp.Expr, targets: np.ndarray, sizes: np.ndarray) -> Iterator[tuple[int, sp.Expr]]:
        """Constants, and products of powers of any number of symbols."""
        used = [k for k, symbol in enumerate(self.symbols) if symbol in node.free_symbols and np.ptp(self.X[:, k]) > 0]
        rows = np.all(self.X[:, used] != 0, axis=1)
        if rows.sum() < 2 * len(used) + 4:
            return
        columns = np.column_stack([np.ones(rows.sum()), np.log(np.abs(self.X[rows][:, used]))])
        logs = np.log(np.abs(targets[:, rows]))
        weights = logs @ np.linalg.pinv(columns).T
        fits = np.flatnonzero(np.abs(weights @ columns.T - logs).max(axis=1) < _VALUE_ERROR)
        for at in fits[np.argsort(-sizes[fits], kind="stable")][:3]:
            exponents = [sp.S.Zero if abs(w) < 1e-9 else self._number(w, 1e-9) for w in weights[at, 1:]]
            if None not in exponents:
                product = sp.Mul(*(self.symbols[k] ** exponent for k, exponent in zip(used, exponents)))
                scale = self._number(np.median((targets[at] / self.values([product])[0])[rows]))
                if scale is not None:
                    yield at, scale * product

    def _outer(self, g: np.ndarray, target: np.ndarray, power: bool) -> Callable[[sp.Expr], sp.Expr] | None:
        """What turns g into the target, if its numbers are simple."""
        u, v = (np.log(np.abs(g)), np.log(np.abs(target))) if power else (g, target)
        finite, half = np.isfinite(u + v), len(u) // 2
        slopes = (v[:half] - v[half : 2 * half]) / (u[:half] - u[half : 2 * half])
        slopes = slopes[np.isfinite(slopes)]
        slope = self._number(np.median(slopes)) if len(slopes) else None
        if slope is None:
            return None
        if power:
            scale = self._number(np.median((target / g ** float(slope))[finite]))
            return None if scale is None else lambda part: build(sp.Mul, scale, build(sp.Pow, part, slope))
        nearest = np.argmin(np.where(finite, np.abs(v) + np.abs(u * float(slope)), np.inf))
        offset = v[nearest] / float(slope) - u[nearest]
        if abs(offset) <= _NUMBER_ERROR * abs(u[nearest]):
            return lambda part: build(sp.Mul, slope, part)
        shift = self._number(offset, _NUMBER_ERROR * min(100, max(1, abs(u[nearest] / offset))))
        if shift is None:
            return None
        return lambda part: min(
            build(sp.Mul, slope, build(sp.Add, part, shift)),
            build(sp.Add, build(sp.Mul, slope, part), slope * shift),
            key=size,
        )

    def _number(self, value: float, error: float = _NUMBER_ERROR) -> sp.Expr | None:
        """A fraction of 1, of a usual constant or of one of the formula's own; a decimal only if it has decimals."""
        if not np.isfinite(value) or not value:
            return None
        for unit, worth in self._units.items():
            if (fraction := _fraction(value / worth, error, 64 if self._has_floats else 20_000)) is not None:
                return fraction * unit
        if self._has_floats:
            return next(as_float(near) for d in range(17) if abs((near := float(f"{value:.{d}e}")) / value - 1) < 1e-13)
        return None

    def _agree(self, values: np.ndarray, target: np.ndarray) -> bool:
        real = np.isfinite(target)
        return bool(real.any() and np.all(np.abs(values - target)[real] <= _VALUE_ERROR * np.abs(target[real])))
