"""The same family of curves, written around the middle of the data.

Over an hour of Unix time the columns 1, x and x**2 agree to twelve digits, and no solver in doubles can tell their
weights apart. `a + b*(x - m) + c*(x - m)**2` spans the same curves and is well conditioned. The change of parameters
is worked out in exact arithmetic. Likewise `a*exp(b*year)`, which overflows, is fitted as `a*exp(b*(year - m))`.
"""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import sympy as sp
from sympy.utilities.iterables import sift

from ufosym.core.substitution import joined, substitute
from ufosym.core.trees import as_float
from ufosym.numerics.evaluation import run
from ufosym.numerics.lowering import Program, lower

_PROBE_ROWS = 256
_WORST_CONDITION = 1e3  # Of a sum's columns. The normal equations square it, which still leaves ten digits.
_FAR = 50.0  # In half-widths from zero. There, an exponent that changes by 7 over the data has squares that overflow.
_MANY_WEIGHTS = 6  # From this many, powers are ill conditioned even on a range that starts at zero.
_MOST_MONOMIALS = 400  # Exact elimination on more takes seconds.
_DIGITS = 60

Columns = dict[sp.Symbol, sp.Expr]


@dataclass(frozen=True)
class Centred:
    """`form` has the typed formula's parameters under the same names, but those in `to_typed` have changed meaning."""

    form: sp.Expr
    to_typed: Mapping[sp.Symbol, sp.Expr]
    from_typed: Mapping[sp.Symbol, sp.Expr]

    def then(self, later: "Centred") -> "Centred":
        to_typed = {key: value.xreplace(later.to_typed) for key, value in self.to_typed.items()}
        from_typed = {key: value.xreplace(self.from_typed) for key, value in later.from_typed.items()}
        return Centred(later.form, {**later.to_typed, **to_typed}, {**self.from_typed, **from_typed})

    def start(self, typed: Mapping[sp.Symbol, float]) -> dict[sp.Symbol, float]:
        """Those starting values of `form` that the typed ones decide."""
        known = {key: value for key, value in self.from_typed.items() if value.free_symbols <= typed.keys()}
        moved = {key: value for key, value in _values(known, typed).items() if math.isfinite(value)}
        return {key: value for key, value in typed.items() if key not in self.from_typed} | moved

    def typed_values(self, values: Mapping[sp.Symbol, float]) -> dict[sp.Symbol, float]:
        return {**values, **_values(self.to_typed, values)}

    def jacobian(self, values: Mapping[sp.Symbol, float]) -> np.ndarray:
        """Of the typed parameters by those of `form`, both in the order of `values`."""
        slopes = _values(self._slopes, values)
        return np.array([[slopes.get((row, column), float(row == column)) for column in values] for row in values])

    @cached_property
    def _slopes(self) -> dict[tuple[sp.Symbol, sp.Symbol], sp.Expr]:
        return {(key, by): value.diff(by) for key, value in self.to_typed.items() for by in {key, *value.free_symbols}}


def _values(formulas: Mapping, values: Mapping[sp.Symbol, float]) -> dict:
    precise = {symbol: sp.Float(value, _DIGITS) for symbol, value in values.items()}
    return {key: float(formula.xreplace(precise)) for key, formula in formulas.items()}


def _linear_parts(node: sp.Expr, parameters: Collection[sp.Symbol]) -> tuple[Columns, sp.Expr]:
    """The node as a sum of weight * column and a rest, where no column holds a parameter."""
    if node in parameters:
        return {node: sp.S.One}, sp.S.Zero
    if node.is_Add:
        parts = [_linear_parts(term, parameters) for term in node.args]
        weights = dict.fromkeys(weight for columns, _ in parts for weight in columns)
        summed = {weight: joined(sp.Add, [each[weight] for each, _ in parts if weight in each]) for weight in weights}
        return summed, joined(sp.Add, [rest for _, rest in parts])
    fitted = [factor for factor in node.args if factor.has(*parameters)] if node.is_Mul else []
    if len(fitted) == 1:
        others = [factor for factor in node.args if factor is not fitted[0]]
        columns, rest = _linear_parts(fitted[0], parameters)
        scaled = {weight: joined(sp.Mul, [column, *others]) for weight, column in columns.items()}
        return scaled, rest if rest is sp.S.Zero else joined(sp.Mul, [rest, *others])
    return {}, node


def _uses(node: sp.Basic) -> Counter[sp.Basic]:
    return Counter(part for part in sp.preorder_traversal(node) if part.is_Symbol)


@lru_cache(maxsize=128)
def _linear_sums(expr: sp.Expr, parameters: tuple[sp.Symbol, ...]) -> list[tuple[sp.Expr, Columns, sp.Expr]]:
    """Each sum with two or more weights that appear nowhere else, outermost first: the sum, its columns, its rest."""
    found, everywhere = [], _uses(expr)
    for node in (part for part in sp.preorder_traversal(expr) if part.is_Add):
        (columns, rest), here = _linear_parts(node, parameters), _uses(node)
        own = {key: column for key, column in columns.items() if here[key] == everywhere[key] and not rest.has(key)}
        if len(own) > 1:
            shared = [joined(sp.Mul, [key, column]) for key, column in columns.items() if key not in own]
            found.append((node, own, joined(sp.Add, [rest, *shared])))
    return found


@lru_cache(maxsize=128)
def _exponentials(expr: sp.Expr, parameters: tuple[sp.Symbol, ...]) -> list[tuple[sp.Symbol, sp.Expr]]:
    """Each exponential with a weight of its own, after that weight."""
    found, uses = [], _uses(expr)
    for node in (part for part in sp.preorder_traversal(expr) if part.is_Mul):
        weights = [factor for factor in node.args if factor in parameters and uses[factor] == 1]
        calls = [factor for factor in node.args if isinstance(factor, sp.exp) and expr.count(factor) == 1]
        found += [(weight, call) for weight in weights[:1] for call in calls]
    return found


@lru_cache(maxsize=256)
def _program(parts: tuple[sp.Expr, ...], symbols: tuple[sp.Symbol, ...]) -> Program:
    return lower(parts, symbols)


def _middle(values: np.ndarray) -> sp.Rational:
    """A round number near the middle of the values."""
    low, high = float(values.min()), float(values.max())
    if not 0 < high - low < math.inf:
        return sp.S.Zero
    unit = sp.Integer(10) ** math.floor(math.log10((high - low) / 3))
    return round((low + high) / 2 / float(unit)) * unit


def _shifted(part: sp.Expr, middle: sp.Rational) -> sp.Expr:
    return joined(sp.Add, [part, -_readable(middle)]) if middle else part


def _readable(number: sp.Rational) -> sp.Expr:
    return number if number.is_Integer and abs(number) < 2**53 else as_float(number)


def _polynomial(node: sp.Expr, variables: dict[sp.Expr, sp.Dummy]) -> sp.Expr:
    """The node with exact numbers, as a polynomial in a variable for each of its parts such as x or log(x)."""
    if node.is_number:
        return node if node.is_Rational else sp.Rational(float(node))
    if node.is_Add or node.is_Mul:
        return node.func(*(_polynomial(part, variables) for part in node.args))
    if node.is_Pow and node.exp.is_Number and float(node.exp).is_integer() and node.exp != -1:
        return _polynomial(node.base if node.exp > 0 else 1 / node.base, variables) ** abs(int(node.exp))
    return variables.setdefault(node, sp.Dummy())


@lru_cache(maxsize=128)
def _as_polynomials(columns: tuple[sp.Expr, ...]) -> tuple[list[sp.Expr], dict[sp.Expr, sp.Dummy]]:
    variables: dict[sp.Expr, sp.Dummy] = {}
    return [_polynomial(column, variables) for column in columns], variables


def _most_monomials(node: sp.Expr) -> int:
    """A bound on the terms that a polynomial has once each variable is shifted."""
    if node.is_Pow:
        return math.comb(_most_monomials(node.base) + int(node.exp) - 1, int(node.exp))
    sizes = [_most_monomials(part) for part in node.args]
    return sum(sizes) if node.is_Add else math.prod(sizes) if node.is_Mul else 2 if node.is_Symbol else 1


@lru_cache(maxsize=128)
def _centred_basis(
    columns: tuple[sp.Expr, ...], middles: tuple[sp.Rational, ...]
) -> tuple[list[sp.Expr], sp.Matrix] | None:
    """New columns, in powers of the distance from the middles, and the matrix M for which columns = M @ new ones.

    They are the reduced row echelon form of the old ones, with low powers first.
    """
    polynomials, variables = _as_polynomials(columns)
    shift = {variable: variable + middle for variable, middle in zip(variables.values(), middles)}
    expansions = [sp.Poly(polynomial.xreplace(shift), *shift).as_dict() for polynomial in polynomials]
    monomials = sorted(set().union(*expansions), key=lambda powers: (sum(powers), powers))
    matrix = sp.Matrix([[expansion.get(powers, 0) for powers in monomials] for expansion in expansions])
    echelon, pivots = matrix.rref()
    if len(pivots) < len(columns):
        return None
    bases = [_shifted(part, middle) for part, middle in zip(variables, middles)]
    factors = [
        [
            base if power == 1 else joined(sp.Pow, [base, sp.Integer(power)])
            for base, power in zip(bases, powers)
            if power
        ]
        for powers in monomials
    ]
    basis = [
        joined(sp.Add, [joined(sp.Mul, [_readable(number), *term]) for number, term in zip(row, factors) if number])
        for row in echelon.tolist()
    ]
    return basis, matrix[:, list(pivots)]


@lru_cache(maxsize=128)
def _with_centred_sum(
    expr: sp.Expr, parameters: tuple[sp.Symbol, ...], place: int, middles: tuple[sp.Rational, ...]
) -> Centred | None:
    node, columns, rest = _linear_sums(expr, parameters)[place]
    if (found := _centred_basis(tuple(columns.values()), middles)) is None:
        return None
    basis, matrix = found
    # Each new column takes the weight of an old one that holds it, the highest power first, which so keeps its own.
    names, weights = list(columns), list[sp.Symbol]()
    for k in reversed(range(len(names))):
        free = [row for row, name in enumerate(names) if name not in weights]
        weights.insert(0, names[max(free, key=lambda row: matrix[row, k] != 0)])
    terms = [joined(sp.Mul, [weight, column]) for weight, column in zip(weights, basis)]
    from_typed = dict(zip(weights, matrix.T * sp.Matrix(names)))
    to_typed = dict(zip(names, matrix.T.inv() * sp.Matrix(weights)))
    form = substitute(expr, {node: joined(sp.Add, [*terms, rest])})
    return Centred(
        form, *({key: new for key, new in change.items() if new != key} for change in (to_typed, from_typed))
    )


def _centred_sums(
    expr: sp.Expr, parameters: tuple[sp.Symbol, ...], symbols: tuple[sp.Symbol, ...], X: np.ndarray
) -> Iterator[Centred | None]:
    for place, (_, columns, _) in enumerate(_linear_sums(expr, parameters)):
        parts = tuple(columns.values())
        values = run(_program(parts, symbols), X)
        values /= np.abs(values).max(axis=0)
        if not np.isfinite(values).all() or np.linalg.cond(values) < _WORST_CONDITION:
            continue
        polynomials, variables = _as_polynomials(parts)
        if variables and sum(map(_most_monomials, polynomials)) <= _MOST_MONOMIALS:
            middles = tuple(map(_middle, run(_program(tuple(variables), symbols), X).T))
            yield _with_centred_sum(expr, parameters, place, middles)


def _centred_exponentials(
    expr: sp.Expr, parameters: tuple[sp.Symbol, ...], symbols: tuple[sp.Symbol, ...], X: np.ndarray
) -> Iterator[Centred]:
    for weight, call in _exponentials(expr, parameters):
        offsets, terms = sift(sp.Add.make_args(call.args[0]), lambda term: not term.has(*symbols), binary=True)
        moved = sp.S.Zero
        for k, factors in enumerate(map(sp.Mul.make_args, terms)):
            inputs = [factor for factor in factors if factor.has(*symbols)]
            if not inputs or any(factor.has(*parameters) for factor in inputs):
                continue
            rates, part = [factor for factor in factors if factor not in inputs], joined(sp.Mul, inputs)
            values = run(_program((part,), symbols), X)
            if abs(middle := _middle(values)) > _FAR * np.ptp(values) / 2:
                terms[k], moved = joined(sp.Mul, [*rates, _shifted(part, middle)]), moved + sp.Mul(*rates, middle)
        moved = moved and sp.expand_mul(moved + sp.Add(*offsets))
        if moved:  # Nothing is left to move if the exponent was typed around the middle.
            form = substitute(expr, {call: joined(sp.exp, [joined(sp.Add, terms)])})
            yield Centred(form, {weight: weight * sp.exp(-moved)}, {weight: weight * sp.exp(moved)})


def centre(
    expr: sp.Expr, parameters: Sequence[sp.Symbol], symbols: Sequence[sp.Symbol], X: np.ndarray
) -> Centred | None:
    """A better conditioned way to write the formula for these rows, or None if it needs none.

    >>> a, b, c, x = sp.symbols("a b c x")
    >>> centre(a + b * x + c * x**2, [a, b, c], [x], np.linspace(1995, 2005, 9)[:, None]).form
    a + b*(x - 2000) + c*(x - 2000)**2
    """
    probes, parameters = X[:: max(len(X) // _PROBE_ROWS, 1)], tuple(parameters)
    low, high = probes.min(axis=0), probes.max(axis=0)
    if len(parameters) < _MANY_WEIGHTS and (np.abs(high + low) <= 2 * (high - low)).all():
        return None
    centred = Centred(expr, {}, {})
    with np.errstate(all="ignore"):
        for changes in (_centred_exponentials, _centred_sums):
            for _ in parameters:  # One change at a time, as each rewrites the tree that the next is found in.
                offers = changes(centred.form, parameters, tuple(symbols), probes)
                if (change := next((offer for offer in offers if offer and offer.to_typed), None)) is None:
                    break
                centred = centred.then(change) if centred.to_typed else change
    return centred if centred.to_typed else None
