"""Rules for sums, products and fractions: common factors, scales, multiplying out, factoring and cancelling."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator
from fractions import Fraction

import sympy as sp

from ufosym.algebra.normal.folding import collected_by_derivatives, has_derivatives
from ufosym.algebra.normal.nesting import signed_product
from ufosym.algebra.normal.polynomials import (
    common_powers,
    divide,
    divided,
    is_expandable,
    multiply_out,
    regrouped,
    scale_of,
    split_fraction,
)
from ufosym.algebra.normal.rational import factored
from ufosym.algebra.rules.rule import exchanged, replaced, rule
from ufosym.algebra.terms import kinds
from ufosym.algebra.terms.conversion import numeric_value
from ufosym.algebra.terms.facts import is_nonnegative, is_real
from ufosym.algebra.terms.kinds import NUMBER, PRODUCT, SUM
from ufosym.algebra.terms.numbers import Number, content, is_float, over, plus, raised, times
from ufosym.algebra.terms.term import Term
from ufosym.algebra.terms.traversal import memoized, surface_calls

_MOST_MONOMIALS = 300
_LONG_SUM = 100  # Past this, small gains are taken together, as one at a time would take quadratic time.


@rule(sp.Add, sp.Mul, needs=kinds.CONSTANT)
def merge_floats_with_constants(term: Term) -> Iterator[Term]:
    store = term.store
    if not term.surface & kinds.FLOAT:
        return
    if term.kind == SUM:
        constants = [part for part in term.args if not part.deep & (kinds.SYMBOL | kinds.NONREAL)]
        if len(constants) > 1 and any(part.surface & kinds.FLOAT for part in constants):
            yield exchanged(term, constants, store.number(numeric_value(store.add(constants))))
    elif is_float(term.coefficient):
        powers = tuple(pair for pair in term.powers if not pair[0].deep & (kinds.SYMBOL | kinds.NONREAL))
        if powers:
            yield replaced(term, dict(powers), store.number(numeric_value(store.monomial(1, powers))))


def _saving(part: Term, common: dict[Term, Number]) -> int:
    """The nodes that a term loses with the common factor."""
    left = [(base, e if base not in common else plus(e, -common[base])) for base, e in part.powers]
    sizes = [base.size + 2 * (e != 1) for base, e in left if e] + [1] * (part.coefficient != 1)
    return part.size - max(1, sum(sizes) + (len(sizes) > 1))


def _factor_groups(term: Term) -> list[tuple[float, tuple[Term, ...], list[tuple[Term, Number]]]]:
    """The sets of terms that share a factor, with an estimate of the nodes saved, best first."""
    sharing = defaultdict(list)
    for part in term.args:
        for base, e in part.powers:
            sharing[base, e > 0, None].append(part)
            if e != 1:
                sharing[base, e > 0, e].append(part)
    groups = []
    for members in dict.fromkeys(tuple(members) for members in sharing.values() if len(members) > 1):
        term.store.work += len(members)
        common = common_powers(members)
        exponents = dict(common)
        gain = (
            sum([_saving(part, exponents) for part in members]) - sum([b.size + 2 * (e != 1) for b, e in common]) - 2.0
        )
        gain += len(members) == len(term.args)
        sizes = {abs(part.coefficient) for part in members}
        if 1 not in sizes:  # A coefficient can follow the factor out.
            gain += len(members) - 1 if len(sizes) == 1 else 0.5 * any(map(is_float, sizes))
        groups.append((gain, members, common))
    return sorted(groups, key=lambda group: -group[0])


def _pulled_out(members: tuple[Term, ...], common: list[tuple[Term, Number]]) -> Term:
    store = members[0].store
    return store.product(1, [*common, (divided(store.add(members), 1, common), 1)])


@rule(sp.Add)
def pull_out_common_factors(term: Term) -> Iterator[Term]:
    if not term.repeats:
        return
    groups = _factor_groups(term)
    used: set[Term] = set()
    products = []
    for gain, members, common in groups:
        if gain > 0 and used.isdisjoint(members) and (gain > 3 or not used or len(term.args) > _LONG_SUM):
            used.update(members)
            products.append(_pulled_out(members, common))
    if products:
        yield _alone_or_summed(exchanged(term, used, *products))
    if not term.surface & kinds.FITTED and len(term.args) <= 6:
        for gain, members, common in groups[:3]:
            if gain >= 0 or (gain >= -1 and term.surface & kinds.NESTED):
                yield _alone_or_summed(exchanged(term, members, _pulled_out(members, common)))


def _alone_or_summed(term: Term) -> Term:
    """A lone product is judged with its scale in the best place, as one inside a sum would be."""
    return min([term, *move_scales.rewrite(term)], key=lambda offer: offer.cost) if term.kind == PRODUCT else term


@rule(sp.Add, needs=kinds.NESTED)
def gather_terms_into_a_shared_sum(term: Term) -> Iterator[Term]:
    """x + 1 + y*(x + 1) is (x + 1)*(y + 1)."""
    if not term.repeats:
        return
    loose = {part.powers: part for part in term.args}
    for part in term.args:
        for base, e in part.powers:
            if base.kind == SUM and e > 0 and all(piece.powers in loose for piece in base.args):
                members = [loose[piece.powers] for piece in base.args]
                ratio = over(members[0].coefficient, base.args[0].coefficient)
                if e >= 1 and term.store.add(members) is base * ratio:
                    yield exchanged(term, [*members, part], base * (part / base + ratio))


def _coefficient_weight(part: Term) -> int:
    """The nodes that a coefficient other than 1 adds to a term."""
    return 0 if not part.powers else 2 if len(part.powers) == 1 else 1


def best_scale(total: Term, any_sign: bool, has_floats: bool) -> tuple[float, Number, int]:
    """The nodes saved by the best divisor of a sum, that divisor, and the nodes that any other divisor would add."""
    weights: dict[Number, float] = defaultdict(float)
    for part in total.args:
        weights[part.coefficient] += _coefficient_weight(part) + 0.25 * is_float(part.coefficient)
    added = int(weights.pop(1, 0))
    if not has_floats and not any(map(is_float, weights)):  # Exact coefficients stay whole.
        unit = content(part.coefficient for part in total.args)
        weights = {c: weights.get(c, 0) + 0.1 * (c != -1) for c in (unit, -unit) if c != 1}
    best = max((c for c in weights if any_sign or c > 0), key=weights.__getitem__, default=1)
    saving = weights.get(best, 0) - added
    return (saving, best, added) if saving > 0 else (0, 1, added)


@rule(sp.Mul, needs=kinds.NESTED | kinds.SIGNED)
def move_scales(term: Term) -> Iterator[Term]:
    """Takes a coefficient out of each sum of a product, and perhaps puts the product's own into one of them."""
    store, has_floats = term.store, is_float(term.coefficient)
    sums = []
    for base, e in term.powers:
        total = base.args[0] if base.head is sp.Abs else base
        if total.kind == SUM:
            sums.append((base, e, total, *best_scale(total, type(e) is int or base is not total, has_floats)))
    if not sums:
        return
    if term.coefficient == -1:
        yield signed_product(store, 1, [(term, 1)])
    own_weight = _coefficient_weight(term) + 0.25 * has_floats
    saved = sum([entry[3] for entry in sums])

    def rescaled(keeper: Term | None) -> Term:
        pairs = []
        for base, e, total, _, scale, _ in sums:
            if scale != 1 and base is not keeper:
                inner, outer = total * over(1, scale), store.number(scale if base is total else abs(scale))
                pairs += [(base, -e), (inner if base is total else inner.apply(sp.Abs), e), (outer, e)]
        return store.product(term.coefficient, [*term.powers, *pairs])

    if saved > (0 if term.coefficient != 1 else own_weight - 0.5):
        yield rescaled(None)
    base, e, total, saving, _, added = min(sums, key=lambda entry: entry[3] + entry[5] + (type(entry[1]) is not int))
    if (
        saved - saving + own_weight * (term.coefficient != 1) - added
        > max(0, saved - own_weight * (term.coefficient == 1)) - 0.2
    ):
        yield from _absorbed(rescaled(base), base, e, total)


def _absorbed(term: Term, base: Term, e: Number, total: Term) -> Iterator[Term]:
    if term.kind != PRODUCT or term.coefficient == 1 or (base, e) not in term.powers:
        return
    sign = -1 if term.coefficient < 0 else 1
    root = term.store.number(abs(term.coefficient)) ** over(1, e)
    if root.kind == NUMBER and type(root.coefficient) is not Fraction:
        flips = sign < 0 and type(e) is int and e % 2 == 1 and base is total
        inner = total * (-root.coefficient if flips else root.coefficient)
        if base is total and (flips or sign > 0):
            yield replaced(term.rest, [base], inner**e)


@rule(sp.Mul, needs=kinds.NESTED)
def merge_proportional_sums(term: Term) -> Iterator[Term]:
    sums = [(base, e) for base, e in term.powers if base.kind == SUM] if term.repeats else []
    for base, e in sums:
        for other, _ in sums if type(e) is int else ():
            if other is not base and other.kernels == base.kernels and len(other.args) == len(base.args):
                ratio = over(scale_of(base), scale_of(other))
                if other * ratio is base:
                    yield term.store.product(
                        times(term.coefficient, raised(ratio, e)), [*term.powers, (base, -e), (other, e)]
                    )
                    return


@rule(sp.Mul, needs=kinds.NESTED)
def clear_inner_fractions(term: Term) -> Iterator[Term]:
    """Moves a factor into a sum that divides by it: v*(1 - b/v) is v - b."""
    if not term.repeats and not term.surface & kinds.EXP:
        return
    sums = [(total, e) for total, e in term.powers if total.kind == SUM and not is_float(e)]
    for (total, e), (base, outer) in itertools.product(sums, term.powers):
        term.store.check_work()
        term.store.work += 1
        if base is total or is_float(outer):
            continue
        inner = [k for part in total.args for b, k in part.powers if b is base and (times(k, e) > 0) != (outer > 0)]
        if base.head is sp.exp and total.surface & kinds.EXP:
            inner = [over(-1, e)]
        for k in dict.fromkeys(inner):
            is_even = k % 2 == 0 and times(k, e) % 2 == 0
            keeps_sign = type(e) is int or ((type(outer) is not int or is_even) and is_real(base**outer))
            adds_pole = k > 0 and outer > 0 and base.head is not sp.exp
            if not adds_pole and (keeps_sign or is_nonnegative(base)):
                moved = [(total, -e), (divided(total, 1, [(base, k)]), e), (base, times(k, e))]
                yield term.store.product(term.coefficient, [*term.powers, *moved])


@memoized
def _monomials(term: Term) -> tuple[frozenset[int], int]:
    """Hashes of the monomials that multiplying out would give, and their count before like ones merge."""
    if term.kind == SUM:
        found = [_monomials(part) for part in term.args]
        return frozenset().union(*[hashes for hashes, _ in found]), sum([count for _, count in found])
    hashes, count = frozenset([0]), 1
    for base, e in term.powers:
        if base.kind == SUM and type(e) is int and e > 0:
            own, own_count = _monomials(base)
            for _ in range(min(e, _MOST_MONOMIALS)):
                if len(hashes) * len(own) > 10 * _MOST_MONOMIALS:
                    raise OverflowError
                hashes = frozenset([a + b for a in hashes for b in own])
            count *= own_count if e == 1 else len(hashes)
        else:
            shift = int(hash((base.serial, 1)) // 720720 * 720720 * (e if type(e) is int else Fraction(e)))
            hashes = frozenset([a + shift for a in hashes])
    return hashes, count


@rule(sp.Add, sp.Mul, needs=kinds.NESTED, uphill=True)
def multiply_out_like_terms(term: Term) -> Iterator[Term]:
    if not term.repeats or not any(map(is_expandable, term.parts)):
        return
    found = [_monomials(part) for part in term.parts]
    uses = Counter([key for hashes, _ in found for key in hashes])
    merging = [
        (part, hashes)
        for part, (hashes, count) in zip(term.parts, found)
        if count > len(hashes) or any(uses[key] > 1 for key in hashes)
    ]
    left = len(frozenset().union(*[hashes for _, hashes in merging]))
    affordable = (
        3 * left < sum([part.size for part, _ in merging]) if term.surface & kinds.FITTED else left < _MOST_MONOMIALS
    )
    if merging and affordable:
        yield exchanged(term, [part for part, _ in merging], *[multiply_out(part) for part, _ in merging])


def fraction_forms(term: Term) -> Iterator[Term]:
    """The ways to write a term as one fraction in lowest terms."""
    fraction = factored(term)
    yield fraction
    yield regrouped(fraction)
    above, below = split_fraction(fraction)
    if is_expandable(above) or is_expandable(below):
        yield multiply_out(above) / below
        yield multiply_out(above) / multiply_out(below)
    division = divide(multiply_out(above), below) if below.kind == SUM else None
    if division and division[0] is not term.store.zero:
        yield division[0] + division[1] / below
    elif below.kind != SUM and below is not term.store.one and not below.surface & kinds.NESTED:
        yield multiply_out(fraction)


@rule(sp.Add, sp.Mul, avoids=kinds.FITTED, uphill=True)
def factor_and_cancel(term: Term) -> Iterator[Term]:
    exponentials = term.surface & kinds.EXP and sum(call.head is sp.exp for call in surface_calls(term)) > 1
    # With no repeated part, only numbers can cancel, as in 1 - 1/(x + 1).
    is_small = term.leaves < 4 if term.kind == PRODUCT else term.leaves < 2 and not term.surface & kinds.EXP
    is_compound = is_small and term.surface & kinds.NESTED and term.surface & kinds.DENOMINATOR
    if term.surface & kinds.FLOAT and term.size > 40:
        return
    if (term.repeats or exponentials or is_compound) and (term.kind == SUM or term.surface & kinds.NESTED):
        yield from fraction_forms(term)


@rule(sp.Add, avoids=kinds.FITTED, uphill=True)
def complete_a_power(term: Term) -> Iterator[Term]:
    """x**2 + 2*x + y is (x + 1)**2 + y - 1: factors the terms in one base, or in two, and leaves the others."""
    if not term.repeats or term.size > 80 or term.surface & kinds.DENOMINATOR:
        return
    total = multiply_out(term)
    if not 3 <= len(total.parts) <= 16:
        return
    tops: dict[Term, Term] = {}
    for part in sorted((part for part in total.args if len(part.powers) == 1), key=lambda part: part.powers[0][1]):
        if type(part.powers[0][1]) is int and part.powers[0][1] > 1:
            tops[part.powers[0][0]] = part
    for base, top in tops.items():
        n = top.powers[0][1]
        next_down = [part / base ** (n - 1) for part in total.args if dict(part.powers).get(base) == n - 1]
        if next_down and n <= 12:
            shift = total.store.add(next_down) / times(n, top.coefficient)
            power = (base + shift) ** n * top.coefficient
            rest = total - multiply_out(power)
            if len(rest.parts) < len(total.args) - 1:
                yield power + rest
                yield power + factored(rest)
    constant = [part for part in total.args if part.kind == NUMBER]
    if constant and len(total.args) > 3:
        yield factored(exchanged(total, constant)) + constant[0]


@rule(sp.Add, sp.Mul, needs=kinds.ASSUMED, avoids=kinds.FITTED, uphill=True)
def collect_by_derivatives(term: Term) -> Iterator[Term]:
    if term.repeats and term.surface & kinds.NESTED and has_derivatives(term):
        yield collected_by_derivatives(term)
