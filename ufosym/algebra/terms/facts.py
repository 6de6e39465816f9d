"""What is known of a term's values, wherever it is defined on the box. Unknown counts as no."""

import math
from decimal import Decimal
from functools import reduce

import sympy as sp
from sympy.core.function import UndefinedFunction

from ufosym.algebra.terms import kinds
from ufosym.algebra.terms.conversion import write
from ufosym.algebra.terms.kinds import ATOM, CALL, NUMBER, PRODUCT, SUM
from ufosym.algebra.terms.numbers import HALF, Number, over
from ufosym.algebra.terms.probes import typical_values
from ufosym.algebra.terms.term import Term
from ufosym.algebra.terms.traversal import lone_base, memoized, substitute
from ufosym.numerics import intervals
from ufosym.numerics.intervals import SIGNS_THAT_SATISFY, UNKNOWN, Interval, decided_by

_MOST_PIECES = 40
_LARGEST_SPLIT_TERM = 60
_REAL_ON_COMPLEX = {sp.Abs: (0.0, math.inf), sp.arg: (-3.1416, 3.1416), sp.re: UNKNOWN[:2], sp.im: UNKNOWN[:2]}
_REAL_ON_POSITIVES = {sp.log, sp.loggamma, sp.Ci, sp.Chi, sp.li, sp.besselj, sp.bessely, sp.besseli, sp.besselk}
_DOMAINS = {
    **dict.fromkeys((sp.asin, sp.acos, sp.atanh), (-1.0, 1.0)),
    sp.acosh: (1.0, math.inf),
    sp.asech: (0.0, 1.0),
    sp.LambertW: (-0.36787944117144, math.inf),
}
# Each of these undoes a function that is real on the reals, so it is real only where its argument is.
_INVERTED = {sp.log, sp.LambertW, *kinds.INVERSE_HEADS, *kinds.INVERSE_HYPERBOLIC_HEADS}
_KEEPS_SIGN = {sp.sinh, sp.tanh, sp.asin, sp.atan, sp.asinh, sp.atanh, sp.erf, sp.sign, sp.Si, sp.Shi, sp.LambertW}


def _point(value: Number) -> Interval:
    if not -1e300 < value < 1e300:
        return Interval(1e299, math.inf) if value > 0 else Interval(-math.inf, -1e299)
    near = float(value)
    if near == value or (type(value) is Decimal and near):
        return Interval(near, near)
    return Interval(math.nextafter(near, -math.inf), math.nextafter(near, math.inf))


def is_real(term: Term) -> bool:
    """Whether its value is real wherever it has one."""
    return not term.deep & term.store.complex_flags or _is_real(term)


@memoized
def _is_real(term: Term) -> bool:
    if term.kind <= ATOM:
        return not term.deep & kinds.NONREAL
    if term.head in _REAL_ON_COMPLEX:
        return True
    if not all(map(is_real, term.children)):
        return False
    if term.store.real_parts or term.kind == SUM:
        return True
    if term.kind == PRODUCT:
        return all(type(e) is int or is_nonnegative(base) for base, e in term.powers)
    return _is_in_domain(term)


def _is_in_domain(call: Term) -> bool:
    """For a call with real arguments."""
    head, u = call.head, call.args[-1]
    if head in kinds.REAL_ON_REALS or isinstance(head, UndefinedFunction):
        return True
    if head is sp.Pow:
        return is_nonnegative(call.args[0]) or is_integer(u)
    if head in _REAL_ON_POSITIVES:
        return is_nonnegative(u) or (head in (sp.besselj, sp.besseli) and is_integer(call.args[0]))
    if head in (sp.asec, sp.acsc, sp.acoth):
        return is_within(u, 1, math.inf) or is_within(u, -math.inf, -1)
    return head in _DOMAINS and len(call.args) == 1 and is_within(u, *_DOMAINS[head])


@memoized
def has_real_parts(term: Term) -> bool:
    """Whether the term and all its parts are real. Abs(sqrt(x)) is real, but has a part that may not be."""
    return not term.deep & term.store.complex_flags or (all(map(has_real_parts, term.children)) and is_real(term))


def is_real_only_with_real_parts(term: Term) -> bool:
    """Whether a complex part always makes the whole complex. It does in x + log(y), but not in sqrt(x)*sqrt(y)."""
    if has_real_parts(term):
        return True
    if term.deep & kinds.NONREAL:
        return False
    if term.kind == CALL:
        if term.head is sp.Pow or term.head is sp.Piecewise:
            return all(map(has_real_parts, term.args))
        return len(term.args) == 1 and (
            has_real_parts(term.args[0]) or (term.head in _INVERTED and is_real_only_with_real_parts(term.args[0]))
        )
    if term.kind == SUM:
        doubtful = [part for part in term.args if not has_real_parts(part)]
        if len(doubtful) > 1:
            return {_imaginary_sign(part) for part in doubtful} in ({1}, {-1})
        return is_real_only_with_real_parts(doubtful[0])
    doubtful_powers = [(b, e) for b, e in term.powers if not has_real_parts(term.store.monomial(1, ((b, e),)))]
    (base, e), *more = doubtful_powers
    if more or not (has_real_parts(base) or (abs(e) <= 1 and is_real_only_with_real_parts(base))):
        return False
    power = term.store.monomial(1, ((base, e),))
    return all(b is base or k < 0 or is_nonzero(b) or _is_real_at_zero(power, b) for b, k in term.powers)


def _imaginary_sign(part: Term) -> int:
    """The sign that the imaginary part of a multiple of a logarithm or a square root has, if it has one. Else 0."""
    (base, e), *others = part.powers
    is_root = e == HALF and has_real_parts(base)
    is_logarithm = e == 1 and base.head is sp.log and has_real_parts(base.args[0])
    return 0 if others or not (is_root or is_logarithm) else 1 if part.coefficient > 0 else -1


def _is_real_at_zero(term: Term, factor: Term) -> bool:
    """A factor that is 0 would hide a complex value of the term beside it."""
    try:
        return factor.kind == ATOM and has_real_parts(substitute(term, factor, term.store.zero))
    except ArithmeticError:
        return True


@memoized
def bounds(term: Term) -> Interval:
    if not is_real(term):
        return UNKNOWN
    if term.head in _REAL_ON_COMPLEX and not is_real(term.args[0]):
        return Interval(*_REAL_ON_COMPLEX[term.head], False)
    found = _enclose(term)
    if term in term.store.nonnegative and found.low < 0 <= found.high:
        return found._replace(low=0.0)
    return found


def _enclose(term: Term) -> Interval:
    if term.kind == NUMBER:
        return _point(term.coefficient)
    if term.kind == SUM:
        found = _quadratic_bounds(term, reduce(intervals.add, map(bounds, term.args)))
        if term.surface & kinds.OTHER and (other := _in_fractional_parts(term)) is not term:
            return Interval(max(found.low, bounds(other).low), min(found.high, bounds(other).high), found.defined)
        return found
    if term.head is sp.frac:
        found = intervals.enclose_call(sp.frac, [bounds(term.args[0])])
        return Interval(max(found.low, 0.0), min(found.high, 1.0), found.defined)
    if term.kind == PRODUCT:
        factors = [bounds(b) if e == 1 else _power_bounds(b, e) for b, e in term.powers]
        return reduce(intervals.multiply, factors if term.coefficient == 1 else [_point(term.coefficient), *factors])
    if term.head is sp.Piecewise and not has_real_parts(term):
        return UNKNOWN
    if term.kind == ATOM or term.head is sp.Piecewise:
        box, source = term.store.box, write(term)
        found = intervals.enclose(source, box)
        if source in box and term.deep & kinds.ASSUMED:
            assumed = intervals.enclose(source, {})
            return Interval(max(found.low, assumed.low), min(found.high, assumed.high))
        return found
    return intervals.enclose_call(term.head, [bounds(argument) for argument in term.args])


def _in_fractional_parts(total: Term) -> Term:
    """floor(u) - u is -frac(u), whose bounds are those that adding up the terms' own cannot see."""

    def change(part: Term) -> Term:
        call = lone_base(part)
        if call is None or call.head not in (sp.floor, sp.ceiling, sp.Mod) or not is_real(call):
            return part
        u = call.args[0]
        if call.head is sp.Mod:
            return call.args[1] * (u / call.args[1]).apply(sp.frac) * part.coefficient
        side = 1 if call.head is sp.floor else -1
        return (u - (u * side).apply(sp.frac) * side) * part.coefficient

    return total.store.add(map(change, total.args))


def _is_short_of_one(total: Term) -> bool:
    """Whether the sum is a multiple of frac(u) - 1, which comes as near to 0 as one likes and never reaches it."""
    parts = _in_fractional_parts(total).parts
    return len(parts) == 2 and any(
        (a.rest / b.rest).head is sp.frac and a.coefficient == -b.coefficient and is_nonzero(b) and is_real(a)
        for a, b in (parts, parts[::-1])
    )


def _power_bounds(base: Term, exponent: Number) -> Interval:
    found = bounds(base)
    if type(exponent) is not int and found.low < 0 <= found.high:
        found = Interval(0.0, found.high, False)
    return intervals.power(found, _point(exponent))


def _quadratic_bounds(term: Term, found: Interval) -> Interval:
    """a*u**2 + b*u + c never passes its vertex, which adding the bounds of its terms cannot see."""
    if term.leaves < 2 or len(term.args) > 3 or term.surface & kinds.FLOAT or any(len(p.powers) > 1 for p in term.args):
        return found
    by_degree = {part.powers[0][1] if part.powers else 0: part.coefficient for part in term.args}
    bases = {part.powers[0][0] for part in term.args if part.powers}
    if len(bases) != 1 or set(by_degree) | {0} != {0, 1, 2}:
        return found
    vertex = _point(by_degree.get(0, 0) - over(by_degree[1] ** 2, 4 * by_degree[2]))
    return (
        found._replace(low=max(found.low, vertex.low))
        if by_degree[2] > 0
        else found._replace(high=min(found.high, vertex.high))
    )


def _holds_on_pieces(term: Term, low: float, high: float, need_defined: bool = False) -> bool:
    """Splits the box, which tightens the bounds of a term that uses a symbol twice."""
    box = term.store.box
    if not box or term.size > _LARGEST_SPLIT_TERM or term.size < 5 or not has_real_parts(term):
        return False
    if term.store.work > term.store.work_limit or not all(low <= value <= high for value in typical_values(term)):
        return False
    expr = write(term)
    symbols = sorted(expr.free_symbols, key=sp.default_sort_key)
    finite = {symbol: box[symbol] for symbol in symbols if symbol in box and math.isfinite(sum(box[symbol]))}
    if len(finite) < len(symbols):
        return False

    def test(enclosure: intervals.Enclosure) -> bool:
        term.store.work += term.size
        found = enclosure(expr)
        return low <= found.low and found.high <= high and (found.defined or not need_defined)

    return intervals.holds_on_box(test, finite, _MOST_PIECES)


def is_within(term: Term, low: float, high: float) -> bool:
    found = bounds(term)
    return (low <= found.low and found.high <= high) or _holds_on_pieces(term, low, high)


@memoized
def is_defined(term: Term) -> bool:
    """Whether it has a real value on the whole box."""
    if term.store.nonnegative:  # Those bounds lean on the input's own domain.
        found = UNKNOWN if term.deep & kinds.NONREAL else intervals.enclose(write(term), term.store.box)
    else:
        found = bounds(term)
    return found.defined or _holds_on_pieces(term, -math.inf, math.inf, need_defined=True)


@memoized
def weak_sign(term: Term) -> int:
    """1 if the term is never negative, -1 if it is never positive, and 0 if neither is known."""
    if not is_real(term):
        return 0
    if term.kind == NUMBER:
        return -1 if term.coefficient < 0 else 1
    if term.head is sp.exp or term.head is sp.Abs or term in term.store.nonnegative:
        return 1
    if term.kind == PRODUCT:
        signs = [weak_sign(base) for base, e in term.powers if type(e) is int and e % 2]
        return math.prod(signs, start=-1 if term.coefficient < 0 else 1)
    if term.kind == CALL and term.head in _KEEPS_SIGN and len(term.args) == 1:
        return weak_sign(term.args[0])
    if term.kind == SUM and weak_sign(term.args[0]) and len(set(map(weak_sign, term.args))) == 1:
        return weak_sign(term.args[0])
    return 1 if is_within(term, 0.0, math.inf) else -1 if is_within(term, -math.inf, 0.0) else 0


def is_nonnegative(term: Term) -> bool:
    return weak_sign(term) > 0


@memoized
def is_nonzero(term: Term) -> bool:
    if term.kind == NUMBER:
        return term.coefficient != 0
    if term.kind == PRODUCT:
        return all(e < 0 or is_nonzero(base) for base, e in term.powers)
    if term.head is sp.exp or term.head is sp.gamma or (term.kind == ATOM and term.head.is_zero is False):
        return True
    if term.head is sp.Pow or term.head is sp.Abs:
        return is_nonzero(term.args[0])
    if term.kind == SUM and term.surface & kinds.OTHER and _is_short_of_one(term):
        return True
    if term.kind == SUM and len(set(map(weak_sign, term.args))) == 1 and weak_sign(term.args[0]):
        return any(map(is_nonzero, term.args))
    return is_within(term, math.ulp(0.0), math.inf) or is_within(term, -math.inf, -math.ulp(0.0))


def is_positive(term: Term) -> bool:
    return is_nonnegative(term) and is_nonzero(term)


def is_integer(term: Term) -> bool:
    if term.kind == ATOM:
        return bool(term.head.is_integer)
    if term.kind == CALL:
        return term.head in (sp.floor, sp.ceiling, sp.sign) and is_real(term)
    whole_powers = term.kind == SUM or all(type(e) is int and e > 0 for _, e in term.powers)
    return type(term.coefficient) is int and whole_powers and all(map(is_integer, term.children))


def truth(condition: Term) -> bool | None:
    """True or false if a Piecewise's condition is so on the whole box."""
    head = condition.head
    if condition.kind == ATOM:
        return True if head is sp.true else False if head is sp.false else None
    if head is sp.And or head is sp.Or:
        return decided_by(head is sp.Or, *map(truth, condition.args))
    if head not in SIGNS_THAT_SATISFY:
        return None
    gap = condition.args[0] - condition.args[1]
    possible = {0} if gap is gap.store.zero else {-1, 0, 1} - {-weak_sign(gap) or None, 0 if is_nonzero(gap) else None}
    return True if possible <= SIGNS_THAT_SATISFY[head] else None if possible & SIGNS_THAT_SATISFY[head] else False
