"""`encode`: a simple formula as a long one of the same value."""

from collections.abc import Iterator
from contextlib import suppress
from numbers import Integral
from typing import Any

import numpy as np
import sympy as sp
from sympy.functions.elementary.hyperbolic import HyperbolicFunction
from sympy.functions.elementary.piecewise import ExprCondPair

from ufosym.algebra.encoding_identities import HOLES, Identity, identities, readings
from ufosym.algebra.inputs import read_expression
from ufosym.algebra.terms.conversion import holds_complex
from ufosym.algebra.terms.numbers import float_arithmetic
from ufosym.algebra.terms.reading import reader_for
from ufosym.core import trees
from ufosym.core.building import build
from ufosym.core.errors import LimitError, SettingError, UnsupportedError
from ufosym.core.seeds import generator
from ufosym.core.trees import symbols_of
from ufosym.numerics.branches import cover_branches
from ufosym.numerics.evaluation import evaluate
from ufosym.numerics.intervals import Enclosure
from ufosym.numerics.ranges import Box, Ranges
from ufosym.numerics.sampling import sample_with_edges, scattered, yardstick

LARGEST_SIZE = 10_000
_POINTS = 512
_PART_ERROR, _WHOLE_ERROR = 2e-13, 1e-11  # Far below the promised 1e-9, which must hold between the points too.
_FAR_SCALES, _FAR_SLACK = (1e-4, 300.0, 1e3, 1e4, 1e6), 100.0  # Out there the whole must match to the promise itself.
_IDLE_PASSES = 40

# sympy splits the arguments of these into real and imaginary parts, in time exponential in their depth.
_COSTLY = (HyperbolicFunction, sp.Abs, sp.sign, sp.Min, sp.Max, sp.floor, sp.ceiling, sp.frac, sp.Mod, sp.Heaviside)
_CHEAP_NODES = 7
_UNWANTED = (sp.E, sp.I, sp.re, sp.im, sp.zoo, sp.nan)  # These do not read back as text, or are not real.
Path = tuple[int, ...]


class _TooCostly(Exception):
    """A step that would make sympy's automatic evaluation slow, here and for whoever uses the result."""


def _build(function: type, arguments: list[sp.Basic]) -> sp.Basic:
    power_of_power = function is sp.Pow and not arguments[1].is_Integer and arguments[0].func in (sp.Pow, sp.exp)
    if power_of_power or issubclass(function, _COSTLY) or function is sp.Eq:
        for argument in arguments:
            if trees.size(argument) > _CHEAP_NODES or argument.has(*_COSTLY):
                raise _TooCostly
    return build(function, *arguments)


def _fill(template: sp.Basic, holes: dict[sp.Symbol, sp.Expr]) -> sp.Basic:
    if not template.free_symbols or template.is_Symbol:
        return holes.get(template, template)
    return _build(template.func, [_fill(part, holes) for part in template.args])


def _sites(node: sp.Basic, path: Path = ()) -> Iterator[tuple[Path, sp.Basic]]:
    """The parts that may be rewritten. Numbers stay, as a disguised exponent would take no negative base."""
    if not node.is_number or not path:
        if isinstance(node, sp.Expr):
            yield path, node
        if not isinstance(node, _COSTLY):
            for at, part in enumerate(node.args[:1] if isinstance(node, ExprCondPair) else node.args):
                yield from _sites(part, (*path, at))


def _far_points(expr: sp.Expr, symbols: list[sp.Symbol], box: Box) -> np.ndarray:
    """Points that an even sample misses: in every branch, beside the formula's numbers, and far along open ranges."""
    landmarks = [abs(float(number)) for number in expr.atoms(sp.Number) if 0 < abs(number) < _FAR_SCALES[-1]]
    points = [
        *scattered(symbols, box, 96, _FAR_SCALES, sorted(landmarks)),
        *cover_branches([expr], symbols, box).points,
    ]
    return np.array([[point[symbol].real for symbol in symbols] for point in points]).reshape(len(points), len(symbols))


class _Encoder:
    def __init__(self, expr: sp.Expr, box: Box, rng: np.random.Generator) -> None:
        self.rng, self.symbols, self.enclosure = rng, symbols_of(expr), Enclosure(box)
        self.original = {part for part in sp.preorder_traversal(expr) if not part.is_Atom}
        X = sample_with_edges(self.symbols, box, _POINTS, rng)
        far = _far_points(expr, self.symbols, box)
        X, self.slack = np.vstack([X, far]), np.repeat([1.0, _FAR_SLACK], [len(X), len(far)])
        self.has_real_parts = True
        with float_arithmetic(), suppress(ArithmeticError):
            self.has_real_parts = reader_for(box, expr).store.real_parts
        if self.has_real_parts:
            is_real = np.isfinite(evaluate(expr, self.symbols, X))
            X, self.slack = X[is_real], self.slack[is_real]
        if not len(X):
            raise SettingError("The formula has no real value at any point that was tried. Give ranges where it has.")
        self.X, self.room = X, 0
        self.values = self.values_of(expr)

    def values_of(self, expr: sp.Expr) -> np.ndarray:
        return np.full(len(self.X), np.nan) if holds_complex(expr) else evaluate(expr, self.symbols, self.X)

    def matches(self, new: sp.Expr, values: np.ndarray, tolerance: float) -> bool:
        """A whole formula that is never real in doubles passes, as its rewritten parts were checked."""
        real = np.isfinite(values)
        if not real.any():
            return tolerance > _PART_ERROR
        errors, near = np.abs(self.values_of(new)[real] - values[real]), real & (self.slack == 1)
        floor = yardstick(values[near], 1e-3 if tolerance > _PART_ERROR else 0.1).min() if near.any() else 0.0
        return bool(np.all(errors <= tolerance * self.slack[real] * np.maximum(np.abs(values[real]), floor)))

    def is_defined(self, identity: Identity, holes: tuple[sp.Expr, ...]) -> bool:
        box = {hole: self.enclosure(part)[:2] for hole, part in zip(HOLES, holes)}
        return identity.everywhere or Enclosure(box)(identity.right).defined

    def options(self, node: sp.Expr) -> list[tuple[Identity, tuple[sp.Expr, ...]]]:
        """In random order, with those that rewrite the node's own operation first."""
        ordered = []
        for shapes in (readings(node, self.rng), [("a", (node,))]):
            exact = [(shape, holes) for shape, holes in shapes if shape == "a^b" or not any(h.is_Float for h in holes)]
            found = [(identity, holes) for shape, holes in exact for identity in identities(shape)]
            ordered += [found[at] for at in self.rng.permutation(len(found))]
        return ordered

    def rewrite(self, node: sp.Expr, allowance: int) -> sp.Expr:
        """The node under one identity that adds at most `allowance` nodes, or the node itself."""
        nodes, values = trees.size(node), None
        if not self.has_real_parts and not self.enclosure(node).defined:  # The identities are for real values.
            return node
        for identity, holes in self.options(node):
            if trees.size(identity.right) > 2 * allowance + 12 or not self.is_defined(identity, holes):
                continue
            try:
                new = _fill(identity.right, dict(zip(HOLES, holes)))
            except (_TooCostly, ValueError, TypeError):  # sympy refuses Max and comparisons of what may be complex.
                continue
            growth = trees.size(new) - nodes
            if new == node or not 0 <= growth <= allowance or any(new.has(u) > node.has(u) for u in _UNWANTED):
                continue
            values = self.values_of(node) if values is None else values
            if self.matches(new, values, _PART_ERROR):
                self.room -= growth
                return self.inherit(new, node)
        return node

    def inherit(self, new: sp.Basic, old: sp.Basic) -> sp.Basic:
        """The short form's bounds are tighter than those that the long form would give."""
        if isinstance(old, sp.Expr):
            self.enclosure.known[new] = self.enclosure(old)
        return new

    def rewrite_at(self, node: sp.Basic, paths: list[Path], allowance: int) -> sp.Basic:
        below: dict[int, list[Path]] = {}
        for path in filter(None, paths):
            below.setdefault(path[0], []).append(path[1:])
        parts = [
            self.rewrite_at(part, below[at], allowance) if at in below else part for at, part in enumerate(node.args)
        ]
        with suppress(_TooCostly):
            node = self.inherit(_build(node.func, parts), node) if tuple(parts) != node.args else node
        return self.rewrite(node, min(allowance, self.room)) if () in paths and self.room >= 0 else node

    def choose(self, expr: sp.Expr, count: int) -> list[Path]:
        """Random sites, most often among the parts that still look as they did."""
        paths, nodes = zip(*_sites(expr))
        weights = np.array([12.0 if node in self.original else 1.0 for node in nodes])
        chosen = self.rng.choice(len(paths), min(count, len(paths)), replace=False, p=weights / weights.sum())
        return [paths[at] for at in chosen]

    def rewrite_root(self, expr: sp.Expr, size: int) -> sp.Expr:
        """However small the size, the result differs from the input if any identity fits."""
        nodes = trees.size(expr)
        for allowance in (
            max(0, size - nodes) * 2 // 3 if size > 30 else max(0, size - nodes),
            nodes + 8,
            4 * nodes + 24,
        ):
            new = self.rewrite(expr, allowance)
            if new != expr and self.matches(new, self.values, _WHOLE_ERROR):
                return new
        return expr

    def grow(self, expr: sp.Expr, size: int) -> sp.Expr:
        expr, idle = self.rewrite_root(expr, size), 0
        while idle < _IDLE_PASSES and (room := size - trees.size(expr)) > 0.03 * size:
            self.room = room + size // 25
            count = 1 + (min(room, size - room) // 25 >> idle)
            new = self.rewrite_at(expr, self.choose(expr, count), max(16, room // (2 * count)) + 4 * idle)
            better = abs(size - trees.size(new)) < room and self.matches(new, self.values, _WHOLE_ERROR)
            expr, idle = (new, 0) if better else (expr, idle + 1)
        # Products of decimals carry more digits than a double, which their text would not give back.
        return expr.xreplace({number: trees.as_float(float(number)) for number in expr.atoms(sp.Float)})


def encode(expr: Any, size: int = 100, ranges: Ranges | None = None, random_state: Any = None) -> sp.Expr:
    """An equivalent formula of about `size` nodes, made by exact identities at every depth. This is not encryption.

    It matches the original to 1e-9 in doubles on the ranges, and `decode` gets the simple one back.

    Parameters
    ----------
    expr : text, sympy expression, equation or fitted model
    size : int
        The nodes to aim for, at most 10,000.
    ranges : dict from symbol or name to (low, high)
        Where the result must hold. Narrow ranges allow more identities.
    random_state : int, Generator or None
        Each seed gives another form.

    Examples
    --------
    >>> long = encode("1/x", size=60, ranges={"x": (0.2, 0.8)}, random_state=0)
    >>> 54 <= trees.size(long) <= 66, round(float(long.subs("x", 0.25)), 12)
    (True, 4.0)
    """
    if not isinstance(size, Integral) or isinstance(size, bool) or size < 1:
        raise SettingError(f"size must be a whole number of at least 1, not {size!r}.")
    if size > LARGEST_SIZE:
        raise LimitError(f"size can be at most {LARGEST_SIZE}, not {size}.")
    (tree, box), rng = read_expression(expr, ranges), generator(random_state)
    if tree.is_Relational:
        weights = [0 if side.is_number else trees.size(side) for side in tree.args]
        sides = [
            _Encoder(side, box, rng).grow(side, size * weight // sum(weights)) if weight else side
            for side, weight in zip(tree.args, weights)
        ]
        return tree.func(*sides, evaluate=False)
    if not isinstance(tree, sp.Expr):
        raise UnsupportedError(f"encode takes a formula or an equation, not {type(tree).__name__}.")
    return _Encoder(tree, box, rng).grow(tree, int(size))
