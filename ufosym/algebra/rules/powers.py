"""Rules for roots, powers, exponentials and logarithms."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal
from fractions import Fraction

import sympy as sp

from ufosym.algebra.normal.expansions import expand_log, expand_power
from ufosym.algebra.normal.polynomials import multiply_out, primitive, regrouped, scale_of
from ufosym.algebra.normal.rational import factored
from ufosym.algebra.normal.transcendental import expand_logarithms, expand_roots
from ufosym.algebra.rules.rule import exchanged, replaced, rule
from ufosym.algebra.rules.sums import best_scale, fraction_forms
from ufosym.algebra.terms import kinds
from ufosym.algebra.terms.conversion import Reader, write
from ufosym.algebra.terms.facts import is_integer, is_nonnegative, is_nonzero, is_positive, is_real, weak_sign
from ufosym.algebra.terms.kinds import NUMBER, PRODUCT, SUM
from ufosym.algebra.terms.numbers import HALF, as_decimal, bits, content, is_float, over, tidy
from ufosym.algebra.terms.probes import typical_values
from ufosym.algebra.terms.term import Term, looks_negative
from ufosym.algebra.terms.traversal import change_calls, surface_calls
from ufosym.core.building import MPMATH_LOCK


@rule(sp.Mul, needs=kinds.ROOT)
def take_factors_out_of_roots(term: Term) -> Iterator[Term]:
    for base, e in term.powers:
        if type(e) is int or base.kind != PRODUCT:
            continue
        if len(term.powers) > 1 or base.surface & kinds.EXP or any(power != 1 for _, power in base.powers):
            yield replaced(term, [base], expand_power(base, term.store.number(e)))


@rule(sp.Mul, needs=kinds.ROOT)
def merge_roots(term: Term) -> Iterator[Term]:
    """sqrt(a)*sqrt(b) is sqrt(a*b) unless both are complex: sqrt(-1)*sqrt(-1) is -1."""
    groups = defaultdict(list)
    for base, e in term.powers:
        if type(e) is not int:
            groups[abs(e)].append((base, 1 if e > 0 else -1))
    for e, roots in groups.items():
        members = [(base, direction) for base, direction in roots if is_real(base**e)]
        # A base that may be negative must stay as it is, so the others go below the bar if it is there.
        may_invert = all(direction < 0 or is_nonzero(base) for base, direction in members)
        doubtful = [root for root in roots if root not in members and (root[1] > 0 or may_invert)][:1]
        members += doubtful
        if len(members) > 1:
            side = max(direction for _, direction in doubtful or members)
            radicand = term.store.product(1, [(base, direction * side) for base, direction in members])
            if not (
                radicand.deep & kinds.ASSUMED and radicand.kind == PRODUCT and not radicand.repeats
            ):  # sympy would split it.
                yield replaced(term, dict(members), radicand ** (e * side))


@rule(sp.Mul, needs=kinds.ROOT, avoids=kinds.FITTED, uphill=True)
def factor_under_roots(term: Term) -> Iterator[Term]:
    roots = [base for base, e in term.powers if type(e) is not int and base.kind in (SUM, PRODUCT)]
    if roots and (term.repeats or any(base.surface & (kinds.DENOMINATOR | kinds.EXP) for base in roots)):
        opened = expand_roots(term)
        yield opened
        yield regrouped(factored(opened))


@rule(sp.Add, needs=kinds.ROOT, avoids=kinds.FITTED, uphill=True)
def match_roots_across_terms(term: Term) -> Iterator[Term]:
    roots = [base for part in term.args for base, e in part.powers if type(e) is not int]
    if term.repeats and len(set(roots)) > 1 and any(base.kind != NUMBER for base in roots):
        yield multiply_out(term.store.add([expand_roots(part) for part in term.args]))


def _quadratic_root(total: Term, n: int) -> Term | None:
    """The n-th root of a + b*sqrt(c) in the form p + q*sqrt(c), guessed from its value and then checked exactly."""
    a, surd = sorted(total.args, key=lambda part: part.kind != NUMBER)
    if a.kind != NUMBER or len(surd.powers) != 1 or surd.powers[0][0].kind != NUMBER or surd.powers[0][1] != HALF:
        return None
    value, mirrored, unit = (typical_values(u)[0] for u in (total, a - surd, surd.rest))
    if not (value > 0 and math.isfinite(value + mirrored)):
        return None
    root, other = value ** (1 / n), math.copysign(abs(mirrored) ** (1 / n), mirrored)
    p, q = (tidy(Fraction(v).limit_denominator(1000)) for v in ((root + other) / 2, (root - other) / (2 * unit)))
    guess = surd.rest * q + p
    return guess if multiply_out(guess**n) is total else None


def _denested(total: Term, n: int) -> Term | None:
    """The n-th root of a sum that holds roots, as a sum of simpler roots."""
    if total.kind != SUM or not total.surface & kinds.ROOT or total.size > 30:
        return None
    if total.kernels:
        return _denested_square_root(total) if n == 2 and is_real(total**HALF) else None
    if n == 2 and total.deep == kinds.ROOT | kinds.CONSTANT and all(bits(part.coefficient) < 64 for part in total.args):
        total.store.work += 3000
        with MPMATH_LOCK:
            return Reader(total.store)(sp.sqrtdenest(sp.sqrt(write(total))))
    return _quadratic_root(total, n) if len(total.args) == 2 and n in (3, 5) else None


def _denested_square_root(total: Term) -> Term | None:
    """sqrt(a + r) splits in two when a**2 - r**2 is a square."""
    surds = [part for part in total.args if part.surface & kinds.ROOT]
    a = exchanged(total, surds)
    if len(surds) != 1 or not weak_sign(surds[0]) or not (weak_sign(surds[0]) < 0 or is_nonnegative(a)):
        return None
    square = factored(a**2 - surds[0] ** 2)
    scale = total.store.number(square.coefficient) ** HALF
    if scale.kind != NUMBER or any(e % 2 for _, e in square.powers):
        return None
    d = multiply_out(total.store.product(scale.coefficient, [(base, e // 2) for base, e in square.powers]))
    first, second = ((a + d) * HALF) ** HALF, ((a - d) * HALF) ** HALF
    return first + second if weak_sign(surds[0]) > 0 else (first - second).apply(sp.Abs)


@rule(sp.Add, sp.Mul, needs=kinds.ROOT, avoids=kinds.FLOAT, uphill=True)
def denest_roots(term: Term) -> Iterator[Term]:
    parts = []
    for part in term.parts:
        roots = {base: (_denested(base, e.denominator), e.numerator) for base, e in part.powers if type(e) is not int}
        found = {base: root**n for base, (root, n) in roots.items() if root is not None}
        parts.append(replaced(part, found, *found.values()) if found else part)
    if (denested := term.store.add(parts)) is not term:
        yield denested
        yield multiply_out(denested)


def _conjugate(total: Term) -> Term | None:
    """The sum with one square root negated."""
    for root in [base for part in total.parts for base, e in part.powers if e == HALF][:1]:
        return total.store.add([-part if (root, HALF) in part.powers else part for part in total.parts])
    return None


@rule(sp.Mul, needs=kinds.ROOT, avoids=kinds.FITTED, uphill=True)
def rationalise_denominators(term: Term) -> Iterator[Term]:
    for base, e in term.powers:
        if base.kind == SUM and type(e) is int and -3 <= e < 0 and len(base.args) <= 4 and term.repeats:
            above, below = term.store.one, base
            for _ in range(3):
                conjugate = _conjugate(below) if below.kind == SUM else None
                if conjugate is None:
                    break
                product = multiply_out(below * conjugate)
                if not (is_nonzero(product) or is_nonzero(conjugate)):
                    break
                above, below = multiply_out(above * conjugate), product
                yield from fraction_forms(replaced(term, [base], (below / above) ** e))


def _is_real_power(call: Term) -> bool:
    """Whether a**b has a base that is not negative and a real exponent, so that (a**b)**c is a**(b*c)."""
    return is_nonnegative(call.args[0]) and is_real(call.args[1])


def _symbolic_powers(term: Term) -> list[tuple[Term, Term, Term]]:
    """Each factor that is a power with a symbolic exponent, as the call, its base and the whole exponent."""
    calls = [(call, e) for call, e in term.powers if call.head is sp.Pow]
    return [(c, c.args[0], c.args[1] * e) for c, e in calls if type(e) is int or _is_real_power(c)]


@rule(sp.Mul, needs=kinds.POWER)
def merge_powers_of_one_base(term: Term) -> Iterator[Term]:
    store, groups = term.store, defaultdict(list)
    for call, base, exponent in _symbolic_powers(term):
        groups[base].append((call, exponent))
    for base, members in groups.items():
        exponent = store.add([exponent for _, exponent in members])
        calls = [call for call, _ in members]
        yield replaced(term, calls, base**exponent)
        plain = dict(term.powers).get(base)
        if plain is not None:
            yield replaced(term, [*calls, base], base ** (exponent + plain))
        elif base.kind == NUMBER and base.coefficient > 0:
            shift = next((part for part in exponent.parts if part.kind == NUMBER), store.zero)
            yield replaced(term, calls, base ** (exponent - shift), base**shift)


@rule(sp.Mul, needs=kinds.POWER)
def merge_powers_with_one_exponent(term: Term) -> Iterator[Term]:
    groups = defaultdict(list)
    for call, base, exponent in _symbolic_powers(term):
        side = -1 if looks_negative(exponent) and is_nonzero(base) else 1
        if is_real(call) or is_nonnegative(base):
            groups[exponent * side].append((call, base**side))
    for exponent, members in groups.items():
        base = term.store.multiply([base for _, base in members])
        if len(members) > 1 and not base.deep & kinds.ASSUMED:
            yield replaced(term, dict(members), base**exponent)


@rule(sp.Pow)
def merge_nested_powers(term: Term) -> Iterator[Term]:
    """Needs a guard: (x**2)**y is Abs(x)**(2*y), not x**(2*y)."""
    base, exponent = term.args
    if base.head is sp.Pow and (_is_real_power(base) or is_integer(exponent)):
        yield base.args[0] ** (base.args[1] * exponent)
    if base.head is sp.exp and is_real(base.args[0]):
        yield (base.args[0] * exponent).apply(sp.exp)
    if base.kind == PRODUCT:
        yield expand_power(base, exponent)
    if base.kind == NUMBER and base.coefficient > 0 and exponent.kind == PRODUCT:
        scale = exponent.coefficient if is_float(exponent.coefficient) else abs(exponent.coefficient)
        if (inner := base**scale).kind == NUMBER:
            yield inner ** (exponent * over(1, scale))
    if exponent.surface & kinds.LOG and is_positive(base):
        yield (exponent * base.apply(sp.log)).apply(sp.exp)


@rule(sp.Add, sp.Mul, needs=kinds.POWER, avoids=kinds.FITTED, uphill=True)
def write_in_powers_of_one_power(term: Term) -> Iterator[Term]:
    """Where x**n is defined, x**(2*n) is its square and x**-n its reciprocal, whatever the sign of x."""
    calls = [call for call in surface_calls(term) if call.head is sp.Pow]
    lowered = {}
    for call, unit in itertools.permutations(sorted(calls, key=lambda call: call.cost), 2) if len(calls) < 9 else ():
        (base, exponent), (other, step) = call.args, unit.args
        n = over(scale_of(exponent), scale_of(step))
        is_multiple = base is other and type(n) is int and abs(n) <= 8 and step * n is exponent
        if is_multiple and unit not in lowered and (n != -1 or looks_negative(exponent)):
            lowered[call] = unit**n
    if lowered:
        yield from fraction_forms(change_calls(term, lambda call: lowered.get(call, call)))


@rule(sp.exp, uphill=True)
def write_as_a_power(term: Term) -> Iterator[Term]:
    u, store = term.args[0], term.store
    if not u.surface & kinds.LOG or u.size > 100:
        return
    for exponent in dict.fromkeys((u, multiply_out(u))):
        powers, others = [], []
        for part in exponent.parts:
            logs = [base for base, e in part.powers if base.head is sp.log and e == 1]
            if len(logs) == 1:
                powers.append(logs[0].args[0] ** (part / logs[0]))
            else:
                others.append(part)
        yield store.multiply([*powers, store.add(others).apply(sp.exp)])


def _can_open(call: Term) -> bool:
    return call.head is sp.log and (call.args[0].kind in (NUMBER, PRODUCT) or call.args[0].head in (sp.exp, sp.Pow))


@rule(sp.log, sp.Mul, needs=kinds.LOG)
def expand_a_logarithm(term: Term) -> Iterator[Term]:
    calls = [(base, e) for base, e in term.powers if _can_open(base) and type(e) is int]
    for base, e in calls:
        u = base.args[0]
        if len(u.powers) == 1 and u.coefficient == 1 or u.surface & (kinds.EXP | kinds.POWER) or u.kind == NUMBER:
            yield replaced(term, [base], expand_log(u) ** e)
    if len(calls) > 1 and not term.deep & kinds.FITTED:
        yield replaced(term, dict(calls), *(primitive(expand_log(base.args[0])) ** e for base, e in calls))


@rule(sp.Mul, needs=kinds.LOG, avoids=kinds.FLOAT, real=kinds.LOG)
def move_a_coefficient_into_a_logarithm(term: Term) -> Iterator[Term]:
    c = term.coefficient
    for base, e in term.powers if c != 1 and bits(c) < 6 else ():
        if base.head is sp.log and e == 1 and base.args[0].kind in (NUMBER, PRODUCT) and not base.deep & kinds.FLOAT:
            power = base.args[0] ** c
            if power.kind != NUMBER or bits(power.coefficient) < 12:
                yield replaced(term.rest, [base], power.apply(sp.log))


def _logarithms(total: Term) -> Iterator[tuple[Term, Term]]:
    """The terms that are linear in a logarithm, each with that logarithm."""
    for part in total.args:
        yield from ((part, base) for base, e in part.powers if base.head is sp.log and e == 1)


@rule(sp.Add, needs=kinds.LOG)
def combine_logarithms(term: Term) -> Iterator[Term]:
    store, groups = term.store, defaultdict(list)
    for part, call in _logarithms(term):
        if not is_real(call):  # log(a) + log(b) and log(a*b) differ by 2*pi*I where a and b are negative.
            continue
        others = tuple(pair for pair in part.powers if pair[0] is not call)
        groups[others, abs(part.coefficient)].append((part, call))
        if not is_float(part.coefficient):
            groups[others, None].append((part, call))
    for (others, size), members in groups.items():
        if len(members) < 2:
            continue
        unit = size or content(part.coefficient for part, _ in members)
        unit = -unit if all(part.coefficient < 0 for part, _ in members) else unit
        pairs = [(call.args[0], over(part.coefficient, unit)) for part, call in members]
        if all(abs(n) <= 8 for _, n in pairs):
            merged = store.monomial(unit, others) * store.product(1, pairs).apply(sp.log)
            yield exchanged(term, [part for part, _ in members], merged)


@rule(sp.Add, needs=kinds.LOG)
def merge_floats_across_logarithms(term: Term) -> Iterator[Term]:
    """a*log(b*x) + c has one constant too many."""
    store = term.store
    logs = (
        [(part, call) for part, call in _logarithms(term) if len(part.powers) == 1] if term.deep & kinds.FLOAT else []
    )
    constant = next((part for part in term.args if part.kind == NUMBER), None)
    freed = []
    for part, call in logs:
        u = call.args[0]
        inner = u.args[0] if u.head is sp.Abs else u
        scale = abs(best_scale(inner, inner is not u, True)[1] if inner.kind == SUM else inner.coefficient)
        if scale != 1 and (is_float(scale) or (constant and is_float(constant.coefficient))):
            scaled = inner * over(1, scale)
            rest = (scaled if inner is u else scaled.apply(sp.Abs)).apply(sp.log)
            freed.append((part, (rest + store.number(tidy(as_decimal(scale).ln()))) * part.coefficient))
        if constant is not None and is_float(constant.coefficient):
            shift = as_decimal(over(constant.coefficient, part.coefficient))
            if abs(shift) < Decimal(30) and (u.kind == SUM or u.coefficient != 1):
                yield exchanged(term, [part, constant], (u * tidy(shift.exp())).apply(sp.log) * part.coefficient)
    if freed and (constant is not None or len(freed) > 1):
        yield exchanged(term, [part for part, _ in freed], *(new for _, new in freed))


_LOGARITHMIC = kinds.LOG | kinds.INVERSE_HYPERBOLIC | kinds.POWER


@rule(sp.Add, sp.Mul, needs=_LOGARITHMIC | kinds.EXP, avoids=kinds.FITTED, uphill=True)
def expand_logarithms_and_powers(term: Term) -> Iterator[Term]:
    calls = [call for call in surface_calls(term) if call.surface & (_LOGARITHMIC | kinds.EXP)]
    is_promising = len(calls) > 1 or any(call.head is sp.exp and call.deep & kinds.INVERSE_HYPERBOLIC for call in calls)
    if is_promising and not any(call.deep & kinds.FITTED for call in calls):
        opened = change_calls(term, expand_logarithms)
        if opened is not term:
            yield opened
            yield from fraction_forms(opened) if opened.repeats or opened.surface & kinds.EXP else ()
