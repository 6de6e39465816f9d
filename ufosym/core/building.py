"""Builds the node that sympy would build, in a fraction of the time.

For each new node sympy asks whether its arguments are zero, infinite, imaginary and more, all the way down, and nearly
always changes nothing. The top of the arguments is enough to show when that will be so.
"""

import threading
from collections.abc import Callable, Mapping, Sequence
from functools import cmp_to_key

import sympy as sp

SYMPY_ORDER = cmp_to_key(sp.Basic.compare)
# To evaluate a constant, sympy sets mpmath's global precision and then restores it. Two threads that overlap in this
# compute at each other's precision and leave it changed, so whatever may evaluate a constant holds this lock.
MPMATH_LOCK = threading.RLock()
_MOST_CANCELLING_DIGITS = 2500  # Above twice the longest number that text may hold.

_WAVES = {sp.sin, sp.cos, sp.tan, sp.cot, sp.sec, sp.csc, sp.sinh, sp.cosh, sp.tanh, sp.coth, sp.sech, sp.csch}
_INVERSES = {sp.asin, sp.acos, sp.atan, sp.acot, sp.asec, sp.acsc, sp.asinh, sp.acosh, sp.atanh, sp.acoth, sp.acsch}
_ORDINARY_BASES = {sp.Symbol, sp.Dummy, sp.Add, sp.log, sp.sinc, sp.gamma, sp.factorial, *_WAVES, *_INVERSES}


def _is_plain_number(part: sp.Basic) -> bool:
    return part.is_Rational or part.is_Float


def _base(factor: sp.Basic) -> sp.Basic | None:
    """What another factor would need to share to merge with this one. None if sympy has to look."""
    if factor is sp.pi:
        return factor
    base = factor.base if factor.is_Pow else factor
    is_root = factor.is_Pow and not factor.exp.is_Integer
    if is_root and base.is_Integer and base.p > 1 and (factor.exp is sp.S.Half or not factor.exp.is_number):
        return sp.S.One if factor.is_commutative else None  # Any two powers of numbers may merge.
    is_known = base.is_Symbol or base.is_Add or base.is_Function or (base.is_Mul and is_root)
    if not is_known or base.is_number or not factor.is_commutative:
        return None
    return sp.E if base.func is sp.exp else base


def _split(head: type, args: Sequence[sp.Basic]) -> tuple[list[sp.Basic], list[sp.Basic]]:
    """The numbers and the other parts of a flat sum or product. Floats round in the order in which sympy meets them."""
    flat = [part for part in args if part.func is not head]
    flat += [inner for part in args if part.func is head for inner in part.args]
    return [part for part in flat if _is_plain_number(part)], [part for part in flat if not _is_plain_number(part)]


def _sum(head: type, args: Sequence[sp.Basic]) -> sp.Basic | None:
    numbers, terms = _split(head, args)
    likes = {tuple(part for part in sp.Mul.make_args(term) if not _is_plain_number(part)) for term in terms}
    if len(numbers) > 1 or not all(numbers) or len(likes) < max(len(terms), 1):
        return None
    if not all(_base(factor) is not None for like in likes for factor in like):
        return None
    return sp.Add(*numbers, *sorted(terms, key=SYMPY_ORDER), evaluate=False)


def _product(head: type, args: Sequence[sp.Basic]) -> sp.Basic | None:
    numbers, factors = _split(head, args)
    bases = set(map(_base, factors))
    if None in bases or len(bases) < max(len(factors), 1):
        return None
    coefficient = sp.S.One
    for number in numbers:
        coefficient = number if coefficient is sp.S.One else coefficient * number
    if len(factors) == 1 and factors[0].is_Add and coefficient is not sp.S.One:
        terms = factors[0].args
        return (
            build(sp.Add, *(build(head, coefficient, term) for term in terms)) if _has_plain_terms(*factors) else None
        )
    leading = [] if coefficient is sp.S.One else [coefficient]
    return sp.Mul(*leading, *sorted(factors, key=SYMPY_ORDER), evaluate=False) if coefficient else None


def _power(head: type, args: Sequence[sp.Basic]) -> sp.Basic | None:
    base, exponent = args
    if not _is_plain_number(exponent) or not exponent or exponent is sp.S.One or not _has_plain_terms(base):
        return None
    if base.is_Mul and exponent.is_Integer:
        return build(sp.Mul, *(build(head, factor, exponent) for factor in base.args))
    if base.is_Pow and exponent.is_Integer and _is_plain_number(base.exp):
        return build(head, base.base, base.exp * exponent)
    # Before it leaves the root of a power alone, sympy multiplies out the inner base's real part, which can take hours.
    is_kept = base.is_Pow and _is_plain_number(base.exp) and abs(base.exp) >= 1 and base.base.is_extended_real is None
    return head(base, exponent, evaluate=False) if is_kept or base.func in _ORDINARY_BASES else None


def _has_plain_terms(total: sp.Basic) -> bool:
    """Whether it varies, and its terms have no factor such as pi, I or infinity."""
    factors = (factor for term in sp.Add.make_args(total) for factor in sp.Mul.make_args(term))
    return not total.is_number and all(_is_plain_number(part) or _base(part) not in (None, sp.pi) for part in factors)


def _leaves_an_exponent(term: sp.Basic) -> bool:
    factor = term.as_coeff_Mul()[1]
    return term.is_Float or factor.is_Add or factor.func is sp.log


def _call(head: type, args: Sequence[sp.Basic]) -> sp.Basic | None:
    if len(args) != 1 or not _has_plain_terms(argument := args[0]):
        return None
    if head is sp.exp:
        may_change = any(map(_leaves_an_exponent, sp.Add.make_args(argument)))
    elif head is sp.log:
        may_change = argument.func is sp.exp
    else:
        may_change = (
            head in _WAVES and argument.is_Function and argument.func not in _WAVES
        ) or argument.could_extract_minus_sign()
    return None if may_change else head(argument, evaluate=False)


def _rounded_constant(head: type, args: Sequence[sp.Basic]) -> sp.Basic | None:
    """sympy's floor of a constant whose terms cancel can be off by one, and so can the functions that rest on it."""
    if not all(part.is_number for part in args) or all(part.is_Number for part in args):
        return None
    value, unit = args[0], args[1] if head is sp.Mod else sp.S.NegativeOne if head is sp.ceiling else sp.S.One
    whole = _certain_floor(value / unit)
    return None if whole is None else whole * unit if head in (sp.floor, sp.ceiling) else value - whole * unit


def _certain_floor(constant: sp.Expr) -> sp.Integer | None:
    """None for a constant that is not real, or that no number of digits tells from an integer."""
    for digits in (40, 400, _MOST_CANCELLING_DIGITS):
        try:
            value = constant.evalf(digits, maxn=_MOST_CANCELLING_DIGITS, strict=True)
        except ArithmeticError:
            return None
        if not value.is_Float or abs(value) > 10**_MOST_CANCELLING_DIGITS:
            return None
        exact = sp.Rational(value)
        error = abs(exact) / 10 ** (digits - 5)
        if (whole := (exact - error) // 1) == (exact + error) // 1:
            return whole
        if digits > 40 and abs(exact) < 10 ** (digits // 2):
            break
    return None


_SHORTCUTS: dict[type, Callable[..., sp.Basic | None]] = {
    sp.Add: _sum,
    sp.Mul: _product,
    sp.Pow: _power,
    **dict.fromkeys((sp.exp, sp.log, *_WAVES, *_INVERSES), _call),
    **dict.fromkeys((sp.floor, sp.ceiling, sp.frac, sp.Mod), _rounded_constant),
}


def build(head: type, *args: sp.Basic) -> sp.Basic:
    """`head(*args)`, for arguments that are sympy objects.

    >>> x = sp.Symbol("x")
    >>> build(sp.sin, 2 * x), build(sp.sin, -2 * x), build(sp.Mul, x, x)
    (sin(2*x), -sin(2*x), x**2)
    """
    with MPMATH_LOCK:
        built = _SHORTCUTS[head](head, args) if head in _SHORTCUTS else None
        return head(*args) if built is None else built


def rebuilt(expr: sp.Basic, replacements: Mapping[sp.Basic, sp.Basic]) -> sp.Basic:
    """`expr.xreplace(replacements)`, by `build`."""
    if expr in replacements:
        return replacements[expr]
    parts = tuple(rebuilt(part, replacements) for part in expr.args)
    return expr if all(new is old for new, old in zip(parts, expr.args)) else build(expr.func, *parts)


def evalf(constant: sp.Expr, digits: int) -> sp.Expr:
    """`constant.evalf(digits)`, safe to call from several threads."""
    with MPMATH_LOCK:
        return constant.evalf(digits)
