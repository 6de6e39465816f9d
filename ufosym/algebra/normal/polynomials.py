"""Terms as polynomials and rational functions of their atoms, calls and roots."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from fractions import Fraction

import sympy as sp
from sympy.polys.densebasic import dmp_from_dict, dmp_to_dict
from sympy.polys.factortools import dmp_factor_list
from sympy.polys.sqfreetools import dmp_sqf_list

from ufosym.algebra.terms import kinds
from ufosym.algebra.terms.kinds import NUMBER, PRODUCT, SUM
from ufosym.algebra.terms.numbers import Number, bits, content, is_float, over, plus, tidy
from ufosym.algebra.terms.store import Store, Term, leading
from ufosym.algebra.terms.traversal import memoized

# sympy's factoring takes exponential time in the worst case, so it gets small polynomials only.
_MOST_FACTORED_TERMS, _MOST_GENERATORS, _MOST_COEFFICIENT_BITS = 70, 6, 130
_MOST_DEGREE, _MOST_SQUARE_FREE_DEGREE, _MOST_DENSE_CELLS = 16, 70, 1500
_MOST_DIVISIONS = 30


def is_expandable(term: Term) -> bool:
    """Whether multiplying out would change a product."""
    return term.kind == PRODUCT and any(base.kind == SUM and e >= 1 and not is_float(e) for base, e in term.powers)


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
    closed, opened = [], []
    for base, e in term.powers:
        whole = int(e) if base.kind == SUM and e >= 1 and not is_float(e) else 0
        closed.append((base, plus(e, -whole)))
        opened += [_expanded_power(multiply_out(base), whole)] if whole else []
    result = store.product(term.coefficient, closed)
    for factor in opened:
        result = multiply_expanded(result, factor)
    return result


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


@memoized
def together(term: Term) -> Term:
    """One fraction: a product of powers of sums that are multiplied out. Its poles are among the term's own."""
    store = term.store
    if term.kind == PRODUCT:
        pairs = [(together(b) if type(e) is int else b, e) for b, e in term.powers]
        return unscaled_product(store, term.coefficient, pairs)
    if term.kind != SUM:
        return term
    parts = [piece for part in term.args for piece in together(part).parts]
    below: dict[Term, Number] = {}
    for part in parts:
        below |= {base: max(-e, below.get(base, 0)) for base, e in part.powers if e < 0}
    above = store.add([multiply_out(store.product(part.coefficient, [*part.powers, *below.items()])) for part in parts])
    # A root that got squared may have set free the denominators under it.
    above = together(above) if above.surface & kinds.DENOMINATOR and _has_denominator(above) else primitive(above)
    return unscaled_product(store, 1, [(above, 1), *((base, -e) for base, e in below.items())])


def _has_denominator(total: Term) -> bool:
    total.store.check_work()
    return any(e < 0 for part in total.parts for _, e in part.powers)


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


def _exponents(part: Term) -> dict[tuple[Term, bool], Fraction]:
    """A monomial's exponents by generator. exp(2*x + y) is exp(x)**2*exp(y); the flag marks such generators."""
    found: dict[tuple[Term, bool], Fraction] = {}
    for base, e in part.powers:
        if base.head is sp.exp:
            found |= {(piece.rest, True): Fraction(piece.coefficient) for piece in base.args[0].parts}
        else:
            found[base, False] = Fraction(e)
    return found


@memoized
def factor(total: Term) -> Term:
    """A sum that is multiplied out, as a product of sums that are irreducible as far as the limits allow."""
    store = total.store
    if total.kind != SUM or len(total.args) > _MOST_FACTORED_TERMS or total.surface & kinds.FITTED:
        return total
    rows = [_exponents(part) for part in total.args]
    generators = list(dict.fromkeys(generator for row in rows for generator in row))
    columns = [[row.get(generator, Fraction(0)) for row in rows] for generator in generators]
    lows = [min(column) for column in columns]
    units = [Fraction(1, math.lcm(*(e.denominator for e in column))) for column in columns]
    degrees = [[int((e - low) / unit) for e in column] for column, low, unit in zip(columns, lows, units)]
    if any(sum(column) == 1 for column in degrees) or len(generators) > _MOST_GENERATORS:
        return total  # A generator that occurs once, to the first power, rules out a split.
    scale = content(Fraction(part.coefficient) for part in total.args)
    coefficients = [int(Fraction(part.coefficient) / scale) for part in total.args]
    found = _factor_integers(dict(zip(zip(*degrees), coefficients)), total)
    if found is None:
        return total

    def monomial(coefficient: Number, exponents: list[Fraction]) -> Term:
        pairs = [
            ((b * tidy(e)).apply(sp.exp), 1) if grows else (b, tidy(e))
            for (b, grows), e in zip(generators, exponents)
            if e
        ]
        return store.product(coefficient, pairs)

    def polynomial(cells: dict) -> Term:
        return store.add([monomial(int(c), [k * unit for k, unit in zip(key, units)]) for key, c in cells.items()])

    constant, factors = found
    pairs = [(monomial(scale, lows), 1), *((primitive(polynomial(f)), n) for f, n in factors)]
    return unscaled_product(store, constant, pairs)


def _factor_integers(cells: dict[tuple[int, ...], int], total: Term) -> tuple[int, list[tuple[dict, int]]] | None:
    highest = [max(column) for column in zip(*cells)]
    dense, level = math.prod(degree + 1 for degree in highest), len(highest) - 1
    if len(cells) < len(total.args) or max(highest) > _MOST_SQUARE_FREE_DEGREE or dense > _MOST_DENSE_CELLS:
        return None
    if max(map(bits, cells.values())) > _MOST_COEFFICIENT_BITS:
        return None
    total.store.check_work()
    total.store.work += 200 + 20 * dense * len(highest)
    split = dmp_factor_list if max(map(sum, cells)) <= _MOST_DEGREE else dmp_sqf_list
    constant, factors = split(dmp_from_dict({key: sp.ZZ(c) for key, c in cells.items()}, level, sp.ZZ), level, sp.ZZ)
    if len(factors) == 1 and factors[0][1] == 1:
        return None
    return int(constant), [(dmp_to_dict(f, level), int(n)) for f, n in factors]


def factor_product(product: Term) -> Term:
    pairs = [(factor(b) if type(e) is int else b, e) for b, e in product.powers]
    return unscaled_product(product.store, product.coefficient, pairs)


def cancel(fraction: Term) -> Term:
    """Divides the sums above the bar by those below it, wherever that leaves no remainder."""
    for _ in range(_MOST_DIVISIONS):
        lower = next(_exact_divisions(fraction), fraction)
        if lower is fraction:
            break
        fraction = lower
    return fraction


def _exact_divisions(fraction: Term) -> Iterator[Term]:
    store = fraction.store
    sums = [(base, e) for base, e in fraction.powers if base.kind == SUM and not base.surface & kinds.DENOMINATOR]
    for (a, n), (b, k) in itertools.permutations(sums, 2):
        division = divide(a, b) if type(n) is int and (n > 0) != (k > 0) and not is_float(k) else None
        if division and division[1] is store.zero and division[0] is not store.zero:
            yield store.product(1, [(fraction, 1), (a, -n), (b, n), (primitive(division[0]), n)])


@memoized
def factored(term: Term) -> Term:
    """One fraction in lowest terms, with both sides factored."""
    return cancel(factor_product(cancel(together(term))))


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
