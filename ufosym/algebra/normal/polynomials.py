"""Terms as polynomials and rational functions of their atoms, calls and roots."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable

import sympy as sp
from flint import fmpq

from ufosym.algebra.normal.quotient_ring import QuotientRing, as_number
from ufosym.algebra.terms import kinds
from ufosym.algebra.terms.kinds import NUMBER, PRODUCT, SUM
from ufosym.algebra.terms.numbers import Number, as_exponent, content, is_float, over, plus, times
from ufosym.algebra.terms.store import Store
from ufosym.algebra.terms.term import Term, leading
from ufosym.algebra.terms.traversal import memoized

_MOST_PRODUCTS_IN_PYTHON = 60  # Of terms. FLINT is quicker on more, though the terms have to be converted.


def whole_power(base: Term, e: Number) -> int:
    """How many factors of a power of a sum can be multiplied out."""
    return int(e) if base.kind == SUM and e >= 1 and not is_float(e) else 0


def is_expandable(term: Term) -> bool:
    """Whether multiplying out would change a product."""
    return term.kind == PRODUCT and any(whole_power(base, e) for base, e in term.powers)


def multiply_expanded(a: Term, b: Term) -> Term:
    """The product of two sums that are multiplied out already."""
    store = a.store
    store.check_work(4 * len(a.parts) * len(b.parts))
    products = [u * v for u in a.parts for v in b.parts]
    return store.add([multiply_out(product) if product.surface & kinds.NESTED else product for product in products])


def _expanded_power(total: Term, n: int) -> Term:
    store = total.store
    if total.kind != SUM or n < 2:
        return multiply_out(total**n)
    known = store.memo[_expanded_power]
    if (total, n) not in known:
        store.check_work(10 * n)
        first, rest = total.args[0], store.add(total.args[1:])
        pieces = [
            multiply_expanded(multiply_out(first**k * math.comb(n, k)), _expanded_power(rest, n - k))
            for k in range(n, -1, -1)
        ]
        known[total, n] = store.add(pieces)
    return known[total, n]


@memoized
def multiply_out(term: Term) -> Term:
    """Opens the products and whole powers of sums on the surface. Denominators and roots stay closed."""
    store = term.store
    if not term.surface & kinds.NESTED:
        return term
    if term.kind == SUM:
        return store.add(map(multiply_out, term.args))
    if not is_expandable(term):
        return term
    if _products_needed(term) > _MOST_PRODUCTS_IN_PYTHON:
        return _multiplied_by_flint(term)
    closed, opened = [], []
    for base, e in term.powers:
        whole = whole_power(base, e)
        closed.append((base, plus(e, -whole)))
        opened += [_expanded_power(multiply_out(base), whole)] if whole else []
    result = store.product(term.coefficient, closed)
    for factor in opened:
        result = multiply_expanded(result, factor)
    return result


def _whole_sums(product: Term) -> list[tuple[Term, int]]:
    return [(multiply_out(base), n) for base, e in product.powers if (n := whole_power(base, e))]


def _products_needed(product: Term) -> int:
    return math.prod(math.comb(len(base.parts) + min(n, 999) - 1, min(n, 999)) for base, n in _whole_sums(product))


def _multiplied_by_flint(product: Term) -> Term:
    """x, 1/x and sqrt(x) are separate generators, which the store merges at the end."""
    store, sums = product.store, _whole_sums(product)
    rest = store.product(product.coefficient, [(b, e % 1 if whole_power(b, e) else e) for b, e in product.powers])
    rows = [
        [(dict(map(_as_whole_power, part.powers)), part.coefficient) for part in total.parts]
        for total, _ in [*sums, (rest, 1)]
    ]
    keys = sorted({key for row in rows for exponents, _ in row for key in exponents}, key=lambda key: key[0].serial)
    ring, as_floats = QuotientRing(store, len(keys)), any(is_float(c) for row in rows for _, c in row)
    total = ring.one
    for row, (_, n) in zip(rows, [*sums, (rest, 1)]):
        monomials = {
            tuple([exponents.get(key, 0) for key in keys]): fmpq(*c.as_integer_ratio()) for exponents, c in row
        }
        total = ring.multiply(total, ring.power(ring.context.from_dict(monomials), n))
    store.check_work(len(total) * (2 + len(keys) // 4))
    if all(unit == 1 and base.kind == kinds.ATOM and base.head is not sp.I for base, unit in keys):  # Nothing merges.
        bases = [base for base, _ in keys]
        parts = [
            store.monomial(as_number(c, as_floats), tuple([(b, int(n)) for b, n in zip(bases, ns) if n]))
            for ns, c in total.terms()
        ]
        return store.add(parts)
    parts = [
        store.product(
            as_number(c, as_floats), [(b, as_exponent(times(unit, int(n)))) for (b, unit), n in zip(keys, ns) if n]
        )
        for ns, c in total.terms()
    ]
    return store.add(map(multiply_out, parts))


def _as_whole_power(power: tuple[Term, Number]) -> tuple[tuple[Term, Number], int]:
    base, e = power
    return ((base, 1 if e > 0 else -1), abs(e)) if type(e) is int else (power, 1)


def common_powers(parts: tuple[Term, ...] | list[Term]) -> list[tuple[Term, Number]]:
    """The bases that every part has on the same side of the fraction bar, each with its exponent nearest zero."""
    common = dict(parts[0].powers)
    for part in parts[1:]:
        common = {b: min(e, common[b], key=abs) for b, e in part.powers if b in common and (e > 0) == (common[b] > 0)}
    return list(common.items())


def divided(term: Term, coefficient: Number, powers: list[tuple[Term, Number]]) -> Term:
    """Each term of a sum divided by a monomial."""
    inverse = [(base, -e) for base, e in powers]
    return term.store.add(
        [term.store.product(over(p.coefficient, coefficient), [*p.powers, *inverse]) for p in term.parts]
    )


def scale_of(total: Term) -> Number:
    """The number whose removal gives all multiples of a sum one form."""
    first = leading(total).coefficient
    coefficients = [part.coefficient for part in total.parts]
    if any(map(is_float, coefficients)):
        return first
    return content(coefficients) if first > 0 else -content(coefficients)


def _lowest_exponential(total: Term) -> Term:
    """What a sum must lose for its exponents to start at 0: 1 + exp(-x) is exp(-x)*(exp(x) + 1)."""
    rows = [
        {piece.powers: piece.coefficient for b, _ in part.powers if b.head is sp.exp for piece in b.args[0].parts}
        for part in total.args
    ]
    lows = {powers: min(row.get(powers, 0) for row in rows) for powers in dict.fromkeys(itertools.chain(*rows))}
    return total.store.add([total.store.monomial(low, powers) for powers, low in lows.items()]).apply(sp.exp)


def primitive(total: Term) -> Term:
    """A sum as the product of a monomial and a sum that has no common factor and a fixed sign."""
    if total.kind != SUM:
        return total
    common = [(base, e) for base, e in common_powers(total.args) if base.head is not sp.exp]
    common += [(_lowest_exponential(total), 1)] if total.surface & kinds.EXP else []
    rest = divided(total, 1, common) if common else total
    scale = scale_of(rest)
    return total.store.product(scale, [*common, (rest * over(1, scale), 1)])


def unscaled_product(store: Store, coefficient: Number, pairs: Iterable[tuple[Term, Number]]) -> Term:
    """A product whose sums have lost their scales, so that multiples of one sum merge. Roots keep their sign."""
    opened: list[tuple[Term, Number]] = []
    for base, e in pairs:
        scale = scale_of(base) if base.kind == SUM else 1
        scale = scale if type(e) is int else abs(scale)
        opened += [(base, e)] if scale == 1 else [(store.number(scale), e), (base * over(1, scale), e)]
    return store.product(coefficient, opened)


def split_fraction(term: Term) -> tuple[Term, Term]:
    store = term.store
    above = store.monomial(term.coefficient, tuple(pair for pair in term.powers if pair[1] > 0))
    return above, store.product(1, [(base, -e) for base, e in term.powers if e < 0])


def divide(above: Term, below: Term) -> tuple[Term, Term] | None:
    """Quotient and remainder, by long division in a base whose highest power in `below` has a constant coefficient."""
    for part in below.args:
        variable = [(base, e) for base, e in part.powers if base.kind != NUMBER]
        if len(variable) == 1 and variable[0][0].kind != SUM and variable[0][1] > 0:
            base, degree = variable[0]
            if all(other is part or dict(other.powers).get(base, 0) < degree for other in below.args):
                return _long_division(above, below, part, base, degree)
    return None


def _long_division(rest: Term, below: Term, lead: Term, base: Term, degree: Number) -> tuple[Term, Term]:
    store = rest.store
    quotient: list[Term] = []
    while True:
        store.check_work()
        degrees = [dict(part.powers).get(base, 0) for part in rest.parts]
        if (highest := max(degrees)) < degree:
            return store.add(quotient), rest
        quotient.append(store.add([part / lead for part, own in zip(rest.parts, degrees) if own == highest]))
        rest = rest - multiply_expanded(quotient[-1], below)


def regrouped(product: Term) -> Term:
    """Multiplies out the sums that share an exponent, wherever that is shorter: (x - 1)*(x + 1) is x**2 - 1."""
    groups = defaultdict(list)
    for base, e in product.powers:
        groups[e if base.kind == SUM and type(e) is int else None].append((base, e))
    pairs = groups.pop(None, [])
    for e, group in groups.items():
        apart = product.store.multiply(base for base, _ in group)
        joined = multiply_out(apart)
        pairs.append((joined if joined.size < apart.size + (2 * len(group) - 2) * (e != 1) else apart, e))
    return product.store.product(product.coefficient, pairs)
