"""`expand`: multiplies out, and opens logarithms, powers and angles wherever the ranges allow."""

import itertools
import math
from functools import partial
from typing import Any

import sympy as sp

from ufosym.algebra.equations import Restriction, is_relation, restrictions
from ufosym.algebra.inputs import apply_to_formulas
from ufosym.algebra.normal.complex_parts import in_conjugates
from ufosym.algebra.normal.expansions import HIGHEST_MULTIPLE, expand_angle, expand_log, expand_power
from ufosym.algebra.normal.folding import folded_normal_form
from ufosym.algebra.normal.polynomials import is_expandable, multiply_out, split_fraction, whole_power
from ufosym.algebra.operators import change_inside
from ufosym.algebra.terms import kinds
from ufosym.algebra.terms.conversion import NotAlgebraic, Reader, write
from ufosym.algebra.terms.facts import bounds, is_defined, is_positive, is_real, weak_sign
from ufosym.algebra.terms.kinds import CALL, NUMBER, PRODUCT, SUM
from ufosym.algebra.terms.numbers import MOST_BITS, TooLarge, float_arithmetic
from ufosym.algebra.terms.probes import cancels_when_expanded
from ufosym.algebra.terms.reading import reader_for
from ufosym.algebra.terms.store import Store
from ufosym.algebra.terms.term import Term
from ufosym.algebra.terms.traversal import memoized, surface_calls, transform
from ufosym.core.building import build
from ufosym.core.errors import LimitError
from ufosym.core.trees import size
from ufosym.numerics.ranges import Box, Ranges
from ufosym.syntax.shields import assemble

MOST_TERMS = 500_000
MOST_NODES = 10_000_000
_MOST_WORK = 30_000_000
_LARGEST_EVALUATED = 30
_MOST_ANGLE_TERMS = 16  # Each doubles the terms of the expansion.
# What may be opened without ruining the value in doubles.
_LARGEST_EXPONENT = 300.0  # exp of it, and the square of that, are finite.
_MODEST_EXPONENT = 30.0  # A factor of up to exp of it overflows only where the product is near overflow itself.
_CANCELLING_ANGLE = 6.0  # sinh(a - b) loses a factor exp(2*b), here five digits, to cancellation.
_HIGHEST_OPENED_MULTIPLE = 20  # The terms of cos(n*x) in cos(x) reach 2.4**n, and cancel to at most 1.


def expand(expr: Any, ranges: Ranges | None = None) -> Any:
    """Multiplies out products and powers, and opens logarithms and the sums and multiples in angles.

    It keeps the values that `simplify` keeps, and leaves closed what would overflow or cancel in doubles on the ranges,
    such as sinh(x - y) with no range.

    Parameters
    ----------
    expr : text, sympy expression, equation, Routine or fitted model
        Or a container of them, as for `simplify`.
    ranges : dict from symbol or name to (low, high)
        Known signs and bounds let more be opened.

    Raises
    ------
    LimitError
        If one sum could have more than 500,000 terms, which is known before that sum is built.

    Examples
    --------
    >>> expand("(x + 1)^2"), expand("cos(a + b)")
    (x**2 + 2*x + 1, -sin(a)*sin(b) + cos(a)*cos(b))
    >>> expand("log(x*y^2)"), expand("log(x*y^2)", {"y": (1, 9)})
    (log(x*y**2), log(x) + 2*log(y))
    """
    return apply_to_formulas(expanded, expr, ranges)


def expanded(expr: sp.Basic, box: Box, keeps_complex: bool = False) -> sp.Basic:
    """`expand` of one tree."""
    if isinstance(expr, sp.And | sp.Or | sp.Not):
        return expr.func(*(expanded(part, box) for part in expr.args))
    expr = change_inside(partial(expanded, keeps_complex=True), expr, box)
    try:
        with float_arithmetic():
            if is_relation(expr):
                return _expand_relation(expr, box)
            return _expand_formula(expr, box, keeps_complex) if isinstance(expr, sp.Expr) else expr
    except (TooLarge, RecursionError):
        limits = f"{MOST_TERMS} terms in a sum, {MOST_NODES} nodes in all, or numbers of 6000 digits"
        raise LimitError(f"The expansion is too large. The limits are {limits}.") from None
    except (NotAlgebraic, ZeroDivisionError):
        return expr


def _expand_relation(relation: sp.Rel, box: Box) -> sp.Basic:
    """A side stays as it is if expanding would cancel a pole or a root, since that could add solutions."""
    read = Reader(Store(box))
    read.store.work_limit = _MOST_WORK

    def needs(side: sp.Expr) -> set[Restriction]:
        return set(restrictions(side, lambda part: transform(read(part), _open)))

    sides = [_expand_formula(side, box) for side in relation.args]
    kept = [new if needs(old) <= needs(new) else old for old, new in zip(relation.args, sides)]
    return relation.func(*kept, evaluate=False)


def _expand_formula(expr: sp.Expr, box: Box, keeps_complex: bool = True) -> sp.Expr:
    store = Store(box, not keeps_complex and reader_for(box, expr).store.real_parts)
    store.work_limit = _MOST_WORK
    term = transform(Reader(store)(expr), _open)
    if term.size > MOST_NODES:
        raise TooLarge
    result = write(term)
    return _split_exponents(result, Reader(store)) if term.deep & (kinds.EXP | kinds.POWER) else result


def _open(node: Term) -> Term:
    store = node.store
    if node.kind == PRODUCT:
        factors = [b**e if type(e) is int else expand_power(b, store.number(e), False) for b, e in node.powers]
        node = store.multiply(factors) * node.coefficient if node.surface & kinds.ROOT else node
    elif node.head is sp.log:
        node = expand_log(node.args[0], thorough=False)
    elif node.head is sp.Pow:
        base, exponent = node.args
        if base.kind == PRODUCT and _splits_safely([exponent * part for part in expand_log(base, False).parts]):
            node = expand_power(base, exponent, use_abs=False)
    elif node.head in (sp.re, sp.im, sp.conjugate):
        node = _complex_part(node)
    elif node.kind == CALL and node.surface & (kinds.TRIG | kinds.HYPERBOLIC):
        node = _expand_trig_call(node)
    if node.kind == PRODUCT and node.surface & kinds.DENOMINATOR:
        above, below = split_fraction(node)
        if is_expandable(below) and not below.surface & kinds.ROOT:
            node = above / _multiplied(below)
    return _multiplied(node)


def _complex_part(call: Term) -> Term:
    """Written out if all of it can be. A real or imaginary part gets a real denominator."""
    opened = in_conjugates(call)
    if any(part.head is sp.conjugate for part in surface_calls(opened)):
        return call
    if call.head is sp.conjugate or not opened.surface & kinds.DENOMINATOR:
        return opened
    return transform(folded_normal_form(opened), _open)


def _expand_trig_call(call: Term) -> Term:
    angle = call.args[0]
    if angle.kind != SUM and (type(angle.coefficient) is not int or angle.coefficient == 1 or angle.kind == NUMBER):
        return call
    if len(angle.parts) > _MOST_ANGLE_TERMS:
        raise TooLarge
    multiple = max((abs(p.coefficient) for p in angle.parts if type(p.coefficient) is int and p.powers), default=1)
    if _HIGHEST_OPENED_MULTIPLE < multiple <= HIGHEST_MULTIPLE:
        return call
    # The terms of a hyperbolic function's angle are exponents, and so are the imaginary terms of any other's.
    is_hyperbolic = call.head in kinds.HYPERBOLIC_HEADS
    exponents = list(angle.parts) if is_hyperbolic else [part for part in angle.parts if not is_real(part)]
    if not _splits_safely(exponents, _CANCELLING_ANGLE, _CANCELLING_ANGLE):
        return call
    if call.head in (sp.tan, sp.tanh) and len(angle.parts) <= 2:
        a, b = angle.args if angle.kind == SUM else (angle.rest, angle - angle.rest)
        tangents = [u.apply(call.head) for u in (a, b)]
        is_simple = all(abs(u.coefficient) == 1 or type(u.coefficient) is not int or not u.powers for u in (a, b))
        if is_simple and (call.head is sp.tanh or all(map(is_defined, tangents))):  # Else tan(a) adds poles.
            return (tangents[0] + tangents[1]) / (1 + tangents[0] * tangents[1] * (-1 if call.head is sp.tan else 1))
    if is_hyperbolic and call.head not in (sp.sinh, sp.cosh) and not sum(map(_reach, exponents)) <= _LARGEST_EXPONENT:
        return call  # A ratio of sinh and cosh would be infinity over infinity.
    return expand_angle(call)


def _reach(term: Term) -> float:
    """A bound on the size of the term's real part."""
    if (term.store.imaginary_unit, 1) in term.powers and is_real(term / term.store.imaginary_unit):
        return 0.0
    low, high, _ = bounds(term)
    return max(-low, high)


def _splits_safely(exponents: list[Term], modest: float = _MODEST_EXPONENT, total: float = _LARGEST_EXPONENT) -> bool:
    """Whether the exponential of a sum may be split into factors: no huge one may be offset by a tiny one."""
    reaches = sorted(map(_reach, exponents))
    return sum(reaches[:-1]) <= modest or sum(reaches) <= total or set(map(weak_sign, exponents)) in ({1}, {-1})


def _multiplied(term: Term) -> Term:
    if not any(map(is_expandable, term.parts)):
        return term
    if _term_count(term) > MOST_TERMS:
        raise TooLarge
    if term.kind == SUM:
        return term.store.add(map(_multiplied, term.args))
    return term if cancels_when_expanded(term) else multiply_out(term)


@memoized
def _degrees(term: Term) -> dict[Term, tuple[float, float]]:
    """The span of each base's exponents after multiplying out. Bases that merge in other ways get no bound."""
    if term.kind == SUM:
        spans = [_degrees(part) for part in term.args]
        bases = {base for span in spans for base in span}
        if len(bases) > 8:
            return {term: (0, math.inf)}
        ends = {base: [end for span in spans for end in span.get(base, (0, 0))] for base in bases}
        return {base: (min(values), max(values)) for base, values in ends.items()}
    found: dict[Term, tuple[float, float]] = {}
    for base, e in term.powers:
        n = _whole_power(base, e)
        own = (
            {b: (n * low, n * high) for b, (low, high) in _degrees(base).items()}
            if n
            else {base: (e, e) if type(e) is int else (0, math.inf)}
        )
        found |= {b: (found.get(b, (0, 0))[0] + low, found.get(b, (0, 0))[1] + high) for b, (low, high) in own.items()}
    return found


def _whole_power(base: Term, e: Any) -> int:
    if (n := whole_power(base, e)) >= MOST_BITS:
        raise TooLarge
    return n


@memoized
def _term_count(term: Term) -> float:
    """A bound on the terms of the expansion: by counting choices, or by counting the monomials of its degrees."""
    if term.kind == SUM:
        choices = sum(map(_term_count, term.args))
    else:
        powers = [(min(_term_count(b), 10 * MOST_TERMS), n) for b, e in term.powers if (n := _whole_power(b, e))]
        choices = math.prod(min(math.comb(int(count) + n - 1, n), 10**18) for count, n in powers)
    if choices <= MOST_TERMS:
        return choices
    spans = _degrees(term).values()
    within_box = math.prod(high - low + 1 for low, high in spans)
    is_polynomial = within_box < math.inf and all(low >= 0 for low, _ in spans)
    return min(
        choices, within_box, math.comb(_total_degree(term) + len(spans), len(spans)) if is_polynomial else math.inf
    )


@memoized
def _total_degree(term: Term) -> int:
    if term.kind == SUM:
        return max(map(_total_degree, term.args))
    return sum(math.ceil(e) * (_total_degree(base) if _whole_power(base, e) else 1) for base, e in term.powers)


def _split_exponents(expr: sp.Expr, read: Reader) -> sp.Expr:
    """b**(x + y) as b**x*b**y. Terms always hold the merged form, so this works on the sympy tree."""
    if not (expr.is_Add or expr.is_Mul or expr.is_Pow or expr.func in kinds.HEAD_FLAGS):
        return expr
    args = tuple(_split_exponents(argument, read) for argument in expr.args)
    if expr.func is sp.exp and args[0].is_Add and _splits_safely([read(part) for part in args[0].args]):
        return _node(sp.Mul, *(_node(sp.exp, part) for part in args[0].args))
    if expr.is_Pow and args[1].is_Add and is_positive(base := read(expr.base)):  # noqa: SIM102
        if _splits_safely([read(part) * base.apply(sp.log) for part in args[1].args]):
            return _node(sp.Mul, *(_node(sp.Pow, args[0], part) for part in args[1].args))
    return expr if args == expr.args else _node(expr.func, *args)


def _node(head: Any, *args: sp.Expr) -> sp.Expr:
    """Large arguments are kept from sympy's evaluation, whose time can be exponential in their depth."""
    large = [part for part in args if size(part) > _LARGEST_EVALUATED] if head is not sp.Add else []
    if head is sp.Mul and large:
        factors = list(itertools.chain(*map(sp.Mul.make_args, args)))
        constant = sp.Mul(*(factor for factor in factors if factor.is_number))
        return assemble(head, [*([] if constant == 1 else [constant]), *(f for f in factors if not f.is_number)])
    return assemble(head, args) if large else build(head, *args)
