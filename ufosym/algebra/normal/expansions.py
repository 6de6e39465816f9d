"""Opens logarithms, roots and angles into their parts, as far as the known signs allow."""

from collections.abc import Callable
from decimal import Decimal
from typing import Any

import sympy as sp
from sympy.polys.orthopolys import dup_chebyshevt, dup_chebyshevu

from ufosym.algebra.terms import kinds
from ufosym.algebra.terms.conversion import evaluated
from ufosym.algebra.terms.facts import is_nonzero, is_positive, is_real, weak_sign
from ufosym.algebra.terms.kinds import NUMBER, PRODUCT
from ufosym.algebra.terms.numbers import HALF, Number, TooLarge, as_exponent, prime_powers, tidy, times
from ufosym.algebra.terms.term import Term
from ufosym.algebra.terms.traversal import lone_base

HIGHEST_MULTIPLE = 1000
SinCos = tuple[Term, Term]


def _signed_factors(product: Term, use_abs: bool) -> tuple[list[tuple[Term, Number]], Term]:
    """Powers of bases that are never negative, and the rest, which takes the sign."""
    store, sign = product.store, -1 if product.coefficient < 0 else 1
    known, unknown = [(store.number(abs(product.coefficient)), 1)], []
    for base, e in product.powers:
        direction = weak_sign(base) if type(e) is int else int(is_real(store.monomial(1, ((base, e),))))
        if direction:
            known.append((base * direction, e))
            sign *= direction if direction < 0 and e % 2 else 1
        elif use_abs and e % 2 == 0 and is_real(base):
            known.append((base.apply(sp.Abs), e))
        else:
            unknown.append((base, e))
    return known, store.product(sign, unknown)


def expand_power(base: Term, exponent: Term, use_abs: bool = True) -> Term:
    """(a*b)**e as a**e * b**e."""
    store = base.store
    if base.kind != PRODUCT:
        return base**exponent
    known, rest = _signed_factors(base, use_abs)
    if rest.kind == NUMBER and rest is not store.one:
        return base**exponent
    is_negative_number = exponent.kind == NUMBER and exponent.coefficient < 0
    if rest is not store.one and not is_negative_number:  # Where a factor is 0, the rest is free to be negative.
        known = [(b, e) for b, e in known if e < 0 or is_nonzero(b)]
        inverse = [(b.args[0] if b.head is sp.Abs and (b, e) not in base.powers else b, -e) for b, e in known]
        rest = store.product(base.coefficient, [*base.powers, *inverse])
    if exponent.kind == NUMBER:
        pairs = [(b, as_exponent(times(e, exponent.coefficient))) for b, e in known]
        return store.product(1, [*pairs, (rest, exponent.coefficient)])
    return store.multiply([rest**exponent, *(b ** (exponent * e) for b, e in known)])


def expand_log(u: Term, thorough: bool = True) -> Term:
    """log(u) as a sum. `thorough` also splits integers into primes, and writes log(x**2) as 2*log(Abs(x))."""
    store, value = u.store, u.coefficient
    if u.kind == NUMBER and value > 0:
        if type(value) is Decimal:
            return store.number(tidy(value.ln()))
        primes = prime_powers(value) if thorough else {value.numerator: 1, value.denominator: -1}
        return store.add([store.number(prime).apply(sp.log) * n for prime, n in primes.items()])
    if u.head is sp.exp and is_real(u.args[0]):
        return u.args[0]
    if u.head is sp.Pow and is_positive(u.args[0]) and is_real(u.args[1]):
        return u.args[1] * expand_log(u.args[0], thorough)
    if u.kind != PRODUCT:
        return u.apply(sp.log)
    known, rest = _signed_factors(u, thorough)
    base, e = rest.powers[0] if len(rest.powers) == 1 else (rest, 0)
    if (0 < abs(e) < 1 and rest.coefficient == 1) or (type(e) is int and e % 2 and is_real(rest.apply(sp.log))):
        last = (base * rest.coefficient).apply(sp.log) * e
    else:
        last = rest.apply(sp.log)
    return store.add([last, *((u.apply(sp.log) if b is u else expand_log(b, thorough)) * e for b, e in known)])


def sin_cos_of_inverse(call: Term) -> SinCos | None:
    """The sine and cosine of an inverse trigonometric call, or the sinh and cosh of an inverse hyperbolic one."""
    head, u = call.head, call.args[0]
    if not is_real(call) and not (
        head in (sp.asin, sp.acos, sp.asec, sp.acsc, sp.asinh, sp.acsch) or (head is sp.atanh and is_real(u))
    ):
        return None
    if head is sp.atan2:
        radius = (u**2 + call.args[1] ** 2) ** HALF
        return u / radius, call.args[1] / radius
    if head in kinds.AT_RECIPROCAL:
        if head is sp.acot and not is_nonzero(u):
            return None
        head, u = kinds.AT_RECIPROCAL[head], 1 / u
    if head is sp.atan or head is sp.atanh:
        cosine = (1 + u**2 if head is sp.atan else 1 - u**2) ** -HALF
        return u * cosine, cosine
    other = (1 + u**2 if head is sp.asinh else u**2 - 1 if head is sp.acosh else 1 - u**2) ** HALF
    return (u, other) if head in (sp.asin, sp.asinh) else (other, u)


def sin_cos(angle: Term, hyperbolic: bool) -> SinCos:
    """The sine and cosine of an angle that is not opened further, with special values filled in."""
    is_inverse = angle.kind == kinds.CALL and angle.surface & (
        kinds.INVERSE_HYPERBOLIC if hyperbolic else kinds.INVERSE
    )
    if is_inverse and (found := sin_cos_of_inverse(angle)):
        return found
    sine, cosine = (kinds.HYPERBOLIC_HEADS if hyperbolic else kinds.TRIG_HEADS)[:2]
    if not hyperbolic and lone_base(angle) is angle.store.pi and times(angle.coefficient, 12) % 1 == 0:
        size = angle.store.pi * abs(angle.coefficient)
        return evaluated(size.apply(sine)) * (1 if angle.coefficient > 0 else -1), evaluated(size.apply(cosine))
    return angle.apply(sine), angle.apply(cosine)


def _chebyshev(kind: Callable[..., list], degree: int, u: Term) -> Term:
    return u.store.add([u ** (degree - k) * int(c) for k, c in enumerate(kind(degree, sp.ZZ)) if c])


def sin_cos_of_multiple(unit: SinCos, n: int, hyperbolic: bool) -> SinCos:
    """From the sine and cosine of an angle, those of n times it."""
    sine, cosine = (-unit[0], unit[1]) if n < 0 else unit
    n = abs(n)
    if n == 1:
        return sine, cosine
    if n > HIGHEST_MULTIPLE:
        raise TooLarge
    if n % 2 and not hyperbolic:
        return _chebyshev(dup_chebyshevt, n, sine) * (-1) ** (n // 2), _chebyshev(dup_chebyshevt, n, cosine)
    return sine * _chebyshev(dup_chebyshevu, n - 1, cosine), _chebyshev(dup_chebyshevt, n, cosine)


def sin_cos_of_sum(angles: list[SinCos], hyperbolic: bool) -> SinCos:
    sine, cosine = angles[0]
    for s, c in angles[1:]:
        sine, cosine = sine * c + cosine * s, cosine * c + sine * s * (1 if hyperbolic else -1)
    return sine, cosine


def from_sin_cos(head: Any, sine: Term, cosine: Term) -> Term:
    """Any of the six functions of an angle."""
    up, down = kinds.SINE_AND_COSINE_POWERS[head]
    return sine.store.product(1, ((sine, up), (cosine, down)))


def expand_angle(call: Term) -> Term:
    """A trigonometric or hyperbolic call in the sines and cosines of its angle's terms, less their whole multiples."""
    hyperbolic, pieces = call.head in kinds.HYPERBOLIC_HEADS, []
    for part in call.args[0].parts:
        n = part.coefficient if type(part.coefficient) is int and part.deep & (kinds.SYMBOL | kinds.INVERSE) else 1
        pieces.append(sin_cos_of_multiple(sin_cos(part.rest if n != 1 else part, hyperbolic), n, hyperbolic))
    return from_sin_cos(call.head, *sin_cos_of_sum(pieces, hyperbolic))
