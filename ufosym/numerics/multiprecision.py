"""The one evaluator at high precision: sympy trees in mpmath, in real arithmetic.

It shares nothing with the lowering, the kernels or the printers, so it can judge them.
"""

import operator
import threading
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial, reduce
from typing import Any

import sympy as sp
from mpmath import MPContext as Context
from mpmath.libmp import NoConvergence
from sympy.core.function import AppliedUndef

from ufosym.core.building import MPMATH_LOCK
from ufosym.core.errors import UnsupportedError
from ufosym.core.routine import Routine
from ufosym.numerics.intervals import decided_by

Disturbance = Callable[[int, Any], Any]
_ROUNDING_BITS = 16  # The last bits of a value, which the rounding in a long formula can spoil.
_WIDEST_EXPONENT = 100_000  # In bits. An exact sum of this length takes about a millisecond.


class OutOfReach(ArithmeticError):
    """A value is too large to compute in reasonable time."""


def _power(mp: Context, base: Any, exponent: Any) -> Any:
    if base and abs(exponent) * (abs(mp.mag(base)) + 1) > 1e12:
        raise OutOfReach
    return base**exponent


def _inverse_wave(mp: Context, function: Callable[[Any], Any], u: Any) -> Any:
    """For a complex argument mpmath adds 1 exactly, which takes as many bits as the argument's exponent."""
    if type(u) is mp.mpc and abs(mp.mag(u)) > _WIDEST_EXPONENT:
        raise OutOfReach
    return function(u)


def _first_branch(*branches: tuple[Any, Any]) -> Any:
    return next((None if truth is None else value for value, truth in branches if truth != 0), None)


def _third_elliptic(mp: Context, n: Any, *others: Any) -> Any:
    """Past a singularity mpmath integrates numerically, which takes minutes."""
    if any(mp.im(u) or u > 1 for u in (n, others[-1])):
        raise OutOfReach
    return mp.ellippi(n, *others)


def _stand_in(mp: Context, name: str, *args: Any) -> Any:
    """Any smooth function will do, if it has no symmetry."""
    seed = zlib.crc32(name.encode()) / 2**32
    return 2 + mp.sin(seed + mp.fsum(u / (k + 1 + seed) for k, u in enumerate(args))) + args[0] ** 2 / 7


_WAVES = ("sin", "cos", "tan", "cot", "sec", "csc")
# These can have a value where an argument has none.
_CHOICES: dict[str, Callable[..., Any]] = {
    "ExprCondPair": lambda *pair: pair,
    "Piecewise": _first_branch,
    "ITE": lambda truth, a, b: _first_branch((a, truth), (b, True)),
    "And": partial(decided_by, False),
    "Or": partial(decided_by, True),
}


def _quick_functions(mp: Context) -> dict[str, Callable[..., Any]]:
    """The functions that are quick for real arguments of any size."""
    inverses = [f"a{wave}{kind}" for wave in _WAVES for kind in ("", "h")]
    return {
        "Add": lambda *terms: terms[0] + terms[1] if len(terms) == 2 else mp.fsum(terms),
        "Mul": lambda *factors: reduce(operator.mul, factors),
        "Pow": partial(_power, mp),
        "Abs": abs,
        "Min": min,
        "Max": max,
        "Mod": lambda a, b: a - b * mp.floor(a / b),
        "ceiling": mp.ceil,
        "conjugate": mp.conj,
        "atan2": lambda y, x: mp.atan2(y, x) if x < 0 or x > 0 or y < 0 or y > 0 else mp.inf,
        "UnevaluatedExpr": lambda u: u,
        "Heaviside": lambda u, at_zero: at_zero if u == 0 else mp.mpf(u > 0),
        "DiracDelta": lambda u, order=0: mp.mpf(0) if u else mp.nan,
        "Equality": operator.eq,
        "Unequality": operator.ne,
        "StrictLessThan": operator.lt,
        "LessThan": operator.le,
        "StrictGreaterThan": operator.gt,
        "GreaterThan": operator.ge,
        "Not": operator.not_,
        "Xor": lambda *truths: sum(truths) % 2 == 1,
        **{name: getattr(mp, name) for name in ("log", "sign", "floor", "frac", "re", "im", "arg")},
        **{name: partial(_inverse_wave, mp, getattr(mp, name)) for name in inverses},
    }


def _renamed_functions(mp: Context) -> dict[str, Callable[..., Any]]:
    return {
        "factorial2": mp.fac2,
        "log1p": mp.log1p,
        "chebyshevt": mp.chebyt,
        "chebyshevu": mp.chebyu,
        "laguerre": lambda n, u: mp.laguerre(n, 0, u),
        "uppergamma": mp.gammainc,
        "Li": lambda u: mp.li(u, offset=True),
        "LambertW": lambda u, branch=0: mp.lambertw(u, int(branch)),
        "lowergamma": lambda a, u: mp.nan if u < 0 else mp.power(u, a) / a * mp.hyp1f1(a, a + 1, -u),
        "betainc_regularized": partial(mp.betainc, regularized=True),
        "erfinv": lambda u: mp.erfinv(u) if abs(u) <= 1 else mp.nan,
        "erfcinv": lambda u: mp.erfinv(1 - u) if 0 <= u <= 2 else mp.nan,
        **{f"elliptic_{kind}": getattr(mp, f"ellip{kind}") for kind in "kef"},
        "elliptic_pi": partial(_third_elliptic, mp),
        **{f"airy{kind}prime": partial(getattr(mp, f"airy{kind}"), derivative=1) for kind in ("ai", "bi")},
        "jn": lambda n, u: mp.sqrt(mp.pi / 2) / mp.sqrt(u) * mp.besselj(n + 0.5, u),
        "yn": lambda n, u: mp.sqrt(mp.pi / 2) / mp.sqrt(u) * mp.bessely(n + 0.5, u),
        "hermite_prob": lambda n, u: mp.hermite(n, u / mp.sqrt(2)) / mp.sqrt(2) ** n,
        "assoc_laguerre": mp.laguerre,
        "assoc_legendre": partial(mp.legenp, type=2),
        "binomial": lambda n, k: mp.mpf(0) if mp.isint(k) and k < 0 else mp.binomial(n, k),
    }


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.mp = Context()
        self.quick, self.renamed = _quick_functions(self.mp), _renamed_functions(self.mp)


_THREAD = _PerThread()


def context() -> Context:
    """This thread's own mpmath. Use it in place of the module, whose precision is global and the user's."""
    return _THREAD.mp


# The other functions take arguments of up to this many bits before the point.
_USUAL_REACH = 10
_REACH = {
    **dict.fromkeys(
        [*_WAVES, "sinc", "Si", "Ci", "tanh", "coth", "erf", "loggamma", "LambertW"],
        1100,
    ),
    **dict.fromkeys(["exp", "sinh", "cosh", "sech", "csch", "erfc", "gamma", "factorial", "binomial", "beta"], 40),
}


def _within(mp: Context, bits: int, function: Callable[..., Any], *args: Any) -> Any:
    for argument in args:
        if mp.mag(argument) > bits:
            raise OutOfReach
    return function(*args)


def _constant(mp: Context, atom: sp.Basic) -> Callable[[], Any]:
    if atom is sp.true or atom is sp.false:
        return partial(bool, atom)
    if atom.is_Rational:
        return partial(mp.mpf, atom.p) if atom.q == 1 else partial(mp.fdiv, atom.p, atom.q)
    if atom.is_Float:
        return partial(mp.mpf, atom._mpf_)
    if atom.is_NumberSymbol:
        return lambda: mp.make_mpf(atom._as_mpf_val(mp.prec))
    return lambda: {sp.I: mp.j, sp.oo: mp.inf, -sp.oo: -mp.inf}.get(atom)


class Evaluator:
    """Formulas laid out once as steps, for values at any point and at the current precision of `context()`.

    A value that is not real is None, unless `complex_values` allows it, and a condition's is a bool.
    With `stand_ins`, each undefined function is some fixed smooth one. `nodes` lists every distinct part, leaves first.

    >>> x = sp.Symbol("x")
    >>> Evaluator([sp.Mod(x, 3), sp.sqrt(x), 1 / (x + 1)], [x])({x: -1})
    [mpf('2.0'), None, None]
    """

    def __init__(
        self,
        formulas: Sequence[sp.Basic] | Routine,
        symbols: Iterable[sp.Basic],
        complex_values: bool = False,
        stand_ins: bool = False,
    ) -> None:
        self.symbols, self.complex_values, self.stand_ins = list(symbols), complex_values, stand_ins
        self.mp = context()
        self.nodes: list[sp.Basic] = list(self.symbols)
        self.places = {symbol: place for place, symbol in enumerate(self.symbols)}
        self._steps: list[tuple[Callable[..., Any], list[int], bool]] = []
        for symbol, value in formulas.assignments if isinstance(formulas, Routine) else ():
            self.places[symbol] = self._add(value)
        self.outputs = [self._add(tree) for tree in (formulas.outputs if isinstance(formulas, Routine) else formulas)]

    def _add(self, root: sp.Basic) -> int:
        stack, places = [root], self.places
        while stack:
            node = stack[-1]
            if node in places:
                stack.pop()
            elif waiting := [argument for argument in node.args if argument not in places]:
                self._function(node)  # An integral is named in the error, and not its variable.
                stack.extend(waiting)
            else:
                self._steps.append(self._step(node))
                places[node] = len(self.nodes)
                self.nodes.append(node)
        return places[root]

    def _step(self, node: sp.Basic) -> tuple[Callable[..., Any], list[int], bool]:
        """A function, the places of its arguments, and whether it needs them all to have values."""
        if node.is_Pow and node.exp.is_Number and abs(node.exp) < 1000 and not node.exp % 1:
            whole = int(node.exp)  # A disturbed 2.0 would take no negative base.
            return lambda base: base**whole, [self.places[node.base]], True
        return self._function(node), [self.places[part] for part in node.args], node.func.__name__ not in _CHOICES

    def _function(self, node: sp.Basic) -> Callable[..., Any]:
        name = node.func.__name__
        if not node.args and (node is sp.true or node is sp.false or getattr(node, "is_number", False)):
            return _constant(self.mp, node)
        if isinstance(node, AppliedUndef) and self.stand_ins and node.args:
            return partial(_within, self.mp, _REACH["sin"], partial(_stand_in, self.mp, name))
        if str(node.func.__module__).startswith("sympy."):
            if function := _THREAD.quick.get(name) or _CHOICES.get(name):
                return function
            if node.is_Function and (function := _THREAD.renamed.get(name) or getattr(self.mp, name.lower(), None)):
                return partial(_within, self.mp, _REACH.get(name, _USUAL_REACH), function)
        raise UnsupportedError(f"Cannot take values of {node if node.is_Symbol else name}.")

    def trace(self, point: Mapping[Any, Any], disturb: Disturbance | None = None) -> list[Any]:
        """The value of each of `nodes`. `disturb(place, value)` may replace each; it sees a pole as infinity."""
        with MPMATH_LOCK:  # All contexts share mpmath's tables of series coefficients, which grow as they are used.
            return self._trace(point, disturb)

    def _trace(self, point: Mapping[Any, Any], disturb: Disturbance | None) -> list[Any]:
        mp = self.mp
        values = [mp.mpmathify(point[symbol]) for symbol in self.symbols]
        values = [disturb(*entry) for entry in enumerate(values)] if disturb else values
        missing = {place for place, value in enumerate(values) if value != value}
        values = [None if place in missing else value for place, value in enumerate(values)]
        for function, operands, is_strict in self._steps:
            value = None
            if not (missing and is_strict) or missing.isdisjoint(operands):
                value = self._apply(function, [values[operand] for operand in operands])
            if disturb:
                value = disturb(len(values), value)
            if value is None or (operands and type(value) is mp.mpf and value._mpf_[3] < 0):  # Infinite or NaN.
                missing.add(len(values))
                value = None
            values.append(value)
        return values

    def _apply(self, function: Callable[..., Any], args: list[Any]) -> Any:
        mp = self.mp
        try:
            value = function(*args)
        except (ZeroDivisionError, ValueError):
            return mp.inf
        except (OverflowError, NoConvergence):
            raise OutOfReach from None
        except TypeError:
            if mp.mpc not in map(type, args):  # Complex numbers have no order.
                raise
            return None
        if type(value) is not mp.mpc:
            return value
        if not value.imag:
            return value.real
        return self._onto_an_axis(value) if self.complex_values and mp.isfinite(value) else None

    def _onto_an_axis(self, value: Any) -> Any:
        """Drops a part that is only rounding error, as in exp(I*pi). Its sign would pick a side of a branch cut."""
        mp = self.mp
        excess = mp.mag(value.real) - mp.mag(value.imag)
        if abs(excess) < mp.prec - _ROUNDING_BITS:
            return value
        return value.real if excess > 0 else mp.mpc(0, value.imag)

    def __call__(self, point: Mapping[Any, Any], disturb: Disturbance | None = None) -> list[Any]:
        values = self.trace(point, disturb)
        return [values[place] for place in self.outputs]


def value_at(expr: sp.Basic, point: Mapping[sp.Symbol, Any], complex_values: bool = False) -> Any:
    """For a formula that is wanted at one point only."""
    return Evaluator([expr], point, complex_values, stand_ins=True)(point)[0]
