"""The one interval arithmetic: encloses the values of a sympy tree over a box, rounding outwards."""

import math
from collections.abc import Callable, Mapping
from fractions import Fraction
from functools import reduce
from typing import NamedTuple

import sympy as sp

from ufosym.functions.primitives import PRIMITIVES, REDUCTIONS, reduction

INF = math.inf
_ROUNDING = 4.5e-16  # Two steps outwards cover libm's rounding.


class Interval(NamedTuple):
    """Holds every real value. `defined` is true only if there is one at every point of the box: no pole, no gap."""

    low: float
    high: float
    defined: bool = True

    def holds(self, value: float) -> bool:
        return self.low <= value <= self.high


REALS = Interval(-INF, INF)
UNKNOWN = Interval(-INF, INF, False)
# For each relation, the signs of its left side less its right at which it holds.
SIGNS_THAT_SATISFY = {sp.Lt: {-1}, sp.Le: {-1, 0}, sp.Gt: {1}, sp.Ge: {0, 1}, sp.Eq: {0}, sp.Ne: {-1, 1}}


def decided_by(decisive: bool, *truths: bool | None) -> bool | None:
    """Or, which one true part decides, or And, which a false one does. None stands for unknown."""
    return decisive if decisive in truths else None if None in truths else not decisive


def _outwards(low: float, high: float, defined: bool = True) -> Interval:
    """Zero stays, so that signs survive."""
    low = low - abs(low) * _ROUNDING if low < INF else 1.7e308
    high = high + abs(high) * _ROUNDING if high > -INF else -1.7e308
    return Interval(low, high, defined)


def _exact_sum(a: float, b: float, direction: float) -> float:
    total = a + b
    return total if total - a == b and total - b == a else math.nextafter(total, direction)


def add(a: Interval, b: Interval) -> Interval:
    return Interval(_exact_sum(a.low, b.low, -INF), _exact_sum(a.high, b.high, INF), a.defined and b.defined)


def negate(a: Interval) -> Interval:
    return Interval(-a.high, -a.low, a.defined)


def _is_short(value: float) -> bool:
    """Whether it has at most 26 bits, so that its product with another such number is exact."""
    return math.frexp(value)[0] * 2**26 % 1 == 0


def _product(u: float, v: float, direction: float) -> float:
    product = u * v if u and v else 0.0
    if math.isinf(product):
        return product if product * direction > 0 else math.copysign(1.7e308, product)
    is_exact = abs(u) == 1 or abs(v) == 1 or (_is_short(u) and _is_short(v))
    return product if is_exact else product + direction * abs(product) * _ROUNDING


def multiply(a: Interval, b: Interval) -> Interval:
    if a.low >= 0:
        low = _product(a.high if b.low < 0 else a.low, b.low, -1)
        high = _product(a.low if b.high < 0 else a.high, b.high, 1)
    elif a.high <= 0:
        low = _product(a.low if b.high > 0 else a.high, b.high, -1)
        high = _product(a.high if b.low > 0 else a.low, b.low, 1)
    else:
        low = min(_product(a.low, b.high, -1), _product(a.high, b.low, -1))
        high = max(_product(a.low, b.low, 1), _product(a.high, b.high, 1))
    return Interval(low, high, a.defined and b.defined)


def reciprocal(a: Interval) -> Interval:
    if a.low < 0 < a.high or a.low == a.high == 0:
        return UNKNOWN
    wide = _outwards(1 / a.high if a.high else -INF, 1 / a.low if a.low else INF, a.defined and not a.holds(0))
    low, high = (1 / u if _is_inverse_exact(u) else end for u, end in ((a.high, wide.low), (a.low, wide.high)))
    return Interval(low, high, wide.defined)


def _is_inverse_exact(value: float) -> bool:
    return abs(math.frexp(value)[0]) == 0.5 and abs(value) > 1e-300


def absolute(a: Interval) -> Interval:
    return Interval(max(a.low, -a.high, 0.0), max(-a.low, a.high), a.defined)


def _monotone(
    function: Callable[[float], float],
    domain: Interval = REALS,
    image: Interval = REALS,
    rising: bool = True,
    is_exact: Callable[[float, float], bool] = lambda point, value: point == 0 and value == 1,
) -> Callable[[Interval], Interval]:
    """An edge of the domain at which the function is infinite counts as a pole.

    Exact ends are not widened, so that 1 - x**2 and 1 - exp(-x) are seen not to be negative on (0, 1).
    """

    def at(point: float, limit: float) -> float:
        try:
            return function(point)
        except OverflowError:
            return math.copysign(INF, point) if image.low == -INF else INF
        except ValueError:
            return limit

    def enclose(a: Interval) -> Interval:
        low, high = max(a.low, domain.low), min(a.high, domain.high)
        if low > high:
            return UNKNOWN
        ends = at(low, image[not rising]), at(high, image[rising])
        pole = any(point in domain[:2] and math.isinf(end) > math.isinf(point) for point, end in zip((low, high), ends))
        bounds = [(end, end) if is_exact(point, end) else _outwards(end, end) for point, end in zip((low, high), ends)]
        least, most = min(bounds[0][0], bounds[1][0]), max(bounds[0][1], bounds[1][1])
        return Interval(max(least, image.low), min(most, image.high), a.defined and (low, high) == a[:2] and not pole)

    return enclose


_POSITIVE, _UNIT = Interval(0.0, INF), Interval(-1.0, 1.0)
exp = _monotone(math.exp, image=_POSITIVE)
log = _monotone(math.log, _POSITIVE)


def power(base: Interval, exponent: Interval) -> Interval:
    n = exponent.low
    if n != exponent.high:
        logarithm = log(base)
        if base.low < 0 and math.floor(min(exponent.high, 1e300)) >= n:  # A whole exponent takes a negative base.
            return UNKNOWN
        defined = exponent.defined and base.defined and (base.low > 0 or (base.low == 0 and n > 0))
        return exp(multiply(exponent, logarithm))._replace(defined=defined)
    if n < 0:
        return reciprocal(power(base, negate(exponent)))
    base = base._replace(defined=base.defined and exponent.defined)

    def is_exact(u: float, value: float) -> bool:
        if abs(u) == 1 or not (_is_short(u) and _is_short(value) and n <= 64 and 4 * n % 1 == 0):
            return abs(u) == 1
        top, bottom = float(n).as_integer_ratio()
        return Fraction(u) ** top == Fraction(value) ** bottom

    if n % 2 == 1:
        return _monotone(lambda u: u**n, is_exact=is_exact)(base)
    return _monotone(lambda u: u**n, _POSITIVE, _POSITIVE, is_exact=is_exact)(base if n % 2 else absolute(base))


def _passes(a: Interval, point: float, period: float) -> bool:
    """Whether `a` may hold point + k*period."""
    if not a.high - a.low < period:
        return True
    slack = 1e-15 * (1 + max(-a.low, a.high))
    return math.floor((a.high - point + slack) / period) >= (a.low - point - slack) / period


def _wave(function: Callable[[float], float], peak: float) -> Callable[[Interval], Interval]:
    def enclose(a: Interval) -> Interval:
        top, bottom = _passes(a, peak, math.tau), _passes(a, peak + math.pi, math.tau)
        ends = _UNIT if top and bottom else _outwards(min(map(function, a[:2])), max(map(function, a[:2])))
        return Interval(-1.0 if bottom else max(ends.low, -1.0), 1.0 if top else min(ends.high, 1.0), a.defined)

    return enclose


def _steps(function: Callable[[float], float]) -> Callable[[Interval], Interval]:
    return lambda a: Interval(float(function(a.low)), float(function(a.high)), a.defined)


def _valley(function: Callable[[float], float], least: float) -> Callable[[Interval], Interval]:
    """Gamma and its logarithm, right of zero, where they fall to `least` and rise again."""

    def enclose(a: Interval) -> Interval:
        if a.low <= 0:
            return UNKNOWN
        ends = [function(end) if 1e-300 < end < 171 else INF for end in a[:2]]
        low = least if a.holds(1.4616321449683623) or min(ends) == INF else min(ends)
        return Interval(low - 1e-14 * (1 + abs(low)), max(ends) + 1e-14 * (1 + abs(max(ends))), a.defined)

    return enclose


def _angle(y: Interval, x: Interval) -> Interval:
    if x.low > 0:
        return OPERATIONS["atan"](multiply(y, reciprocal(x)))
    defined = x.defined and y.defined and not (x.holds(0) and y.holds(0))
    return _outwards(0.0 if y.low >= 0 else -math.pi, 0.0 if y.high < 0 else math.pi, defined)


OPERATIONS: dict[str, Callable[..., Interval]] = {
    "exp": exp,
    "log": log,
    "sin": _wave(math.sin, math.pi / 2),
    "cos": _wave(math.cos, 0.0),
    "tan": lambda a: UNKNOWN if _passes(a, math.pi / 2, math.pi) else _monotone(math.tan)(a),
    "asin": _monotone(math.asin, _UNIT),
    "acos": _monotone(math.acos, _UNIT, _POSITIVE, rising=False),
    "atan": _monotone(math.atan),
    "atan2": _angle,
    "sinh": _monotone(math.sinh),
    "cosh": lambda a: _monotone(math.cosh, image=Interval(1.0, INF))(absolute(a)),
    "tanh": _monotone(math.tanh, image=_UNIT),
    "asinh": _monotone(math.asinh),
    "acosh": _monotone(math.acosh, Interval(1.0, INF), _POSITIVE),
    "atanh": _monotone(math.atanh, _UNIT),
    "abs": absolute,
    "sign": _steps(lambda u: (u > 0) - (u < 0)),
    "floor": _steps(lambda u: math.floor(u) if math.isfinite(u) else u),
    "mod": lambda a, b: Interval(min(b.low, 0.0), max(b.high, 0.0), a.defined and b.defined and not b.holds(0)),
    "min": lambda a, b: Interval(min(a.low, b.low), min(a.high, b.high), a.defined and b.defined),
    "max": lambda a, b: Interval(max(a.low, b.low), max(a.high, b.high), a.defined and b.defined),
    "erf": _monotone(math.erf, image=_UNIT),
    "erfc": _monotone(math.erfc, image=Interval(0.0, 2.0), rising=False),
    "gamma": _valley(math.gamma, 0.8856031944108886),
    "loggamma": _valley(math.lgamma, -0.12148629053584961),
}

# Functions whose reductions would give needlessly wide or undefined enclosures.
_DIRECT: dict[type, Callable[[Interval], Interval]] = {
    sp.sinc: lambda a: Interval(-0.21724, 1.0, a.defined),
    sp.Si: lambda a: Interval(0.0 if a.low >= 0 else -1.852, 0.0 if a.high <= 0 else 1.852, a.defined),
    sp.Ci: lambda a: Interval(min(log(a).low, -0.2), 0.4721, log(a).defined),
    sp.Shi: lambda a: Interval(0.0 if a.low >= 0 else -INF, 0.0 if a.high <= 0 else INF, a.defined),
    sp.Chi: lambda a: Interval(log(a).low, INF, log(a).defined),
}


def _number(atom: sp.Expr) -> Interval:
    value = float(atom)
    if math.isnan(value) or atom.is_infinite:
        return UNKNOWN
    if value == 0 and not atom.is_zero:
        return Interval(-5e-324, 5e-324)
    exact = math.isfinite(value) and (
        atom.is_Float or (atom.is_Rational and value.as_integer_ratio() == (atom.p, atom.q))
    )
    return Interval(value, value) if exact else _outwards(value, value)


def _symbol(symbol: sp.Symbol) -> Interval:
    tiny = math.ulp(0.0)
    low = tiny if symbol.is_positive else 0.0 if symbol.is_nonnegative else -INF
    return Interval(low, -tiny if symbol.is_negative else 0.0 if symbol.is_nonpositive else INF)


def enclose_call(function: type, parts: list[Interval]) -> Interval:
    """Bounds on a sympy function, or on Pow, given bounds on its arguments."""
    if function is sp.Pow:
        return power(*parts)
    if function in _DIRECT:
        return _DIRECT[function](parts[0])
    if function in PRIMITIVES and PRIMITIVES[function] in OPERATIONS:
        operation = OPERATIONS[PRIMITIVES[function]]
        return operation(*parts) if len(parts) == 1 else reduce(operation, parts)
    if function in REDUCTIONS:
        parameters, body = reduction(function, len(parts))
        return Enclosure(dict(zip(parameters, parts)))(body)
    return UNKNOWN


class Enclosure:
    """Encloses any number of expressions over one box, remembering their parts."""

    def __init__(self, ranges: Mapping[sp.Symbol, tuple[float, ...]]) -> None:
        self.known: dict[sp.Basic, Interval] = {
            symbol: Interval(float(ends[0]), float(ends[1]), *map(bool, ends[2:])) for symbol, ends in ranges.items()
        }

    def __call__(self, expr: sp.Basic) -> Interval:
        if expr not in self.known:
            self.known[expr] = self._enclose(expr)
        return self.known[expr]

    def _enclose(self, expr: sp.Basic) -> Interval:
        if expr.is_Symbol:
            return _symbol(expr)
        if expr.is_Number or expr.is_NumberSymbol:
            return _number(expr)
        if isinstance(expr, sp.Piecewise):
            return self._piecewise(expr)
        if expr.is_Add or expr.is_Mul:
            return reduce(add if expr.is_Add else multiply, map(self, expr.args))
        if expr.is_Pow or expr.func in PRIMITIVES or expr.func in REDUCTIONS:
            return enclose_call(expr.func, [self(argument) for argument in expr.args])
        return UNKNOWN

    def truth(self, condition: sp.Basic) -> bool | None:
        """True or false if the condition is so on the whole box, else None."""
        if condition is sp.true or condition is sp.false:
            return bool(condition)
        if isinstance(condition, sp.And | sp.Or):
            return decided_by(isinstance(condition, sp.Or), *map(self.truth, condition.args))
        if not condition.is_Relational:
            return None
        gap = add(self(condition.lhs), negate(self(condition.rhs)))
        signs = {sign for sign, possible in ((-1, gap.low < 0), (0, gap.holds(0)), (1, gap.high > 0)) if possible}
        wanted = SIGNS_THAT_SATISFY[condition.func]
        return None if not gap.defined else True if signs <= wanted else None if signs & wanted else False

    def _piecewise(self, expr: sp.Piecewise) -> Interval:
        parts, covered = [], False
        for value, condition in expr.args:
            truth = self.truth(condition)
            if truth is not False and not covered:
                parts.append(self(value))
                covered = bool(truth)
        if not parts:
            return UNKNOWN
        lows, highs, defined = zip(*parts)
        return Interval(min(lows), max(highs), covered and all(defined))


def enclose(expr: sp.Basic, ranges: Mapping[sp.Symbol, tuple[float, ...]]) -> Interval:
    """Bounds on the real values of `expr`. Symbols with no range take the one that their assumptions give.

    >>> x = sp.Symbol("x")
    >>> enclose(1 / (x - 1), {x: (0, 2)}).defined, enclose(sp.exp(x), {x: (0, 2)}).low > 0.99
    (False, True)
    """
    return Enclosure(ranges)(expr)


def holds_on_box(
    test: Callable[[Enclosure], bool], ranges: Mapping[sp.Symbol, tuple[float, float]], boxes: int = 64
) -> bool:
    """Whether `test` passes on every piece of the box, splitting it into at most `boxes` pieces to tighten bounds."""
    symbols = [symbol for symbol, (low, high) in ranges.items() if low < high]
    pending = [(dict(ranges), 0)]
    while pending:
        box, depth = pending.pop()
        if test(Enclosure(box)):
            continue
        boxes -= 1
        if boxes <= 0 or not symbols:
            return False
        symbol = symbols[depth % len(symbols)]
        low, high = box[symbol]
        middle = math.sqrt(low) * math.sqrt(high) if low > 0 else low / 2 + high / 2
        pending += [(box | {symbol: half}, depth + 1) for half in ((low, middle), (middle, high))]
    return True
