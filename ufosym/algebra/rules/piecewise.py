"""Rules for functions that come in pieces: Abs, sign, Min, Max, floor and Piecewise."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator

import sympy as sp

from ufosym.algebra.normal.polynomials import common_powers, divided, multiply_out, scale_of
from ufosym.algebra.normal.rational import factored
from ufosym.algebra.rules.rule import exchanged, replaced, rule
from ufosym.algebra.terms import kinds
from ufosym.algebra.terms.facts import bounds, is_defined, is_integer, is_nonzero, is_real, truth, weak_sign
from ufosym.algebra.terms.kinds import EVEN, NUMBER, ODD, PRODUCT, SUM
from ufosym.algebra.terms.numbers import HALF, Number, over, plus, times
from ufosym.algebra.terms.term import Term
from ufosym.algebra.terms.traversal import change_calls, lone_base, substitute, surface_calls, transform
from ufosym.numerics.intervals import SIGNS_THAT_SATISFY


@rule(sp.Abs, real=kinds.SIGNED)
def drop_abs_by_sign(term: Term) -> Iterator[Term]:
    u = term.args[0]
    if weak_sign(u):
        yield u * weak_sign(u)
    elif u.kind == PRODUCT:
        known = [(b, e) if type(e) is not int or e % 2 == 0 else (b * weak_sign(b), e) for b, e in u.powers]
        unknown = [pair for pair, (base, _) in zip(u.powers, known) if base is term.store.zero]
        known = [pair for pair in known if pair[0] is not term.store.zero]
        yield term.store.product(1, [*known, (term.store.product(1, unknown).apply(sp.Abs), 1)])
        yield _merge_absolute_values(term)


@rule(sp.sign, sp.Heaviside, real=kinds.SIGNED)
def decide_a_sign(term: Term) -> Iterator[Term]:
    store, u = term.store, term.args[0]
    if weak_sign(u) and is_nonzero(u):
        yield store.number(weak_sign(u) if term.head is sp.sign else int(weak_sign(u) > 0))
    elif term.head is sp.sign and u.head is sp.sign:
        yield u
    elif term.head is sp.sign and u.kind == PRODUCT:
        sign, kept = 1, []
        for base, e in u.powers:
            direction = weak_sign(base) if type(e) is int and e % 2 else 1
            if direction and (e < 0 or is_nonzero(base)):
                sign *= direction
            else:
                kept.append((base, 2 if e % 2 == 0 else 1))
        yield store.product(sign, kept).apply(sp.sign) if kept else store.number(sign)


def _signed_power(u: Term, size: Number, odd: bool, nonzero: bool) -> Term:
    """Abs(u)**size, times sign(u) if `odd`. Unless `nonzero`, it must be 0 where u is."""
    if size == 0:
        return u.apply(sp.sign) ** (1 if odd else 0 if nonzero else 2)
    if type(size) is int and size % 2 == odd:
        return u**size
    magnitude = u.apply(sp.Abs)
    forms = [u.apply(sp.sign) * magnitude**size if odd else magnitude**size]
    forms += [u * magnitude ** plus(size, -1)] if odd and size > 1 else []
    return min(forms, key=lambda form: form.cost)


def _merge_absolute_values(term: Term) -> Term:
    """Gathers u, Abs(u) and sign(u) for each u."""
    store, sign = term.store, 1
    found: dict[Term, list] = defaultdict(list)  # Each use of u: its power of the size, of the sign, and in all.
    for base, e in term.powers:
        if base.head is sp.Abs:
            for u, k in base.args[0].powers:
                found[u].append((times(k, e), 0, times(k, e)))
        elif base.head is sp.sign and type(e) is int and all(k == 1 for _, k in base.args[0].powers):
            for u, _ in base.args[0].powers:
                found[u].append((0, e, e))
    kept = []
    for base, e in term.powers:
        mirrored = -base if base.kind == SUM and base not in found else base
        if base.head is sp.Abs or (
            base.head is sp.sign and type(e) is int and all(k == 1 for _, k in base.args[0].powers)
        ):
            continue
        if mirrored in found and type(e) is int:
            found[mirrored].append((e, e, e))
            sign *= -1 if mirrored is not base and e % 2 else 1
        else:
            kept.append((base, e))
    for u, uses in found.items():
        size = store.add([store.number(use[0]) for use in uses]).coefficient
        nonzero = any(use[2] < 0 for use in uses) or is_nonzero(u)
        kept.append((_signed_power(u, size, sum(use[1] for use in uses) % 2 == 1, nonzero), 1))
    return store.product(times(term.coefficient, sign), kept)


@rule(sp.Mul, needs=kinds.SIGNED, real=kinds.SIGNED)
def merge_abs_and_sign(term: Term) -> Iterator[Term]:
    signed = [(base, e) for base, e in term.powers if base.head in (sp.Abs, sp.sign)]
    if not signed or (len(term.powers) == 1 and signed[0][1] == 1):
        return
    if (
        len(signed) > 1
        or signed[0][1] != 1
        or any(base in dict(signed[0][0].args[0].powers) or base.kind == SUM for base, _ in term.powers)
    ):
        yield _merge_absolute_values(term)
    plain = [(base.args[0], e) for base, e in signed if base.head is sp.Abs and abs(e) == 1]
    if len(plain) > 1:
        gone = [base for base, e in signed if base.head is sp.Abs and abs(e) == 1]
        yield replaced(term, gone, term.store.product(1, plain).apply(sp.Abs))


@rule(sp.Mul, needs=kinds.SIGNED, real=kinds.SIGNED)
def move_a_sign_into_an_odd_function(term: Term) -> Iterator[Term]:
    for sign, e in term.powers:
        for call, k in term.powers if sign.head is sp.sign and e == 1 else ():
            if call.head in ODD and k == 1 and call is not sign and call.args[0].rest is sign.args[0]:
                yield replaced(
                    term, [sign, call], (sign.args[0].apply(sp.Abs) * call.args[0].coefficient).apply(call.head)
                )


@rule(*sorted(EVEN - {sp.Abs}, key=str))
def drop_abs_inside_an_even_function(term: Term) -> Iterator[Term]:
    u = term.args[0]
    if u.surface & kinds.SIGNED and u.kind != SUM:
        pairs = [
            (base.args[0] if base.head is sp.Abs and type(e) is int and is_real(base.args[0]) else base, e)
            for base, e in u.powers
        ]
        yield term.store.product(u.coefficient, pairs).apply(term.head)


def _extreme_as_abs(call: Term) -> Term:
    if call.head not in (sp.Max, sp.Min) or len(call.args) != 2:
        return call
    a, b = call.args
    return (a + b + (a - b).apply(sp.Abs) * (1 if call.head is sp.Max else -1)) * HALF


def _is_at_least(a: Term, b: Term) -> bool:
    base = lone_base(a)
    covers = base is not None and base.head is sp.Abs and a.coefficient > 0 and b.powers == base.args[0].powers
    return (covers and a.coefficient >= abs(b.coefficient)) or weak_sign(a - b) > 0


@rule(sp.Max, sp.Min, real=kinds.EXTREME)
def drop_arguments_that_never_win(term: Term) -> Iterator[Term]:
    store, side = term.store, 1 if term.head is sp.Max else -1
    args = [inner for arg in term.args for inner in (arg.args if arg.head is term.head else (arg,))]
    multiples = defaultdict(list)
    for arg in args:
        if arg.kind != NUMBER:
            multiples[arg * over(1, scale_of(arg))].append(scale_of(arg))
    for direction, scales in multiples.items():  # A multiple of u lies between a smaller and a larger one.
        between = [scale for scale in [*scales, 0] if min(scales) < scale < max(scales)]
        args = [arg for arg in args if arg not in {direction * scale for scale in between}]
    for a, b in itertools.permutations(list(args), 2) if len(args) <= 12 else ():
        if a in args and b in args and a is not b and _is_at_least(a * side, b * side):
            args.remove(b)
    reduced = store.call(term.head, *args)
    yield reduced
    if len(args) == 2 and args[0] is -args[1]:
        yield args[0].apply(sp.Abs) * side


@rule(sp.Max, sp.Min)
def take_out_what_arguments_share(term: Term) -> Iterator[Term]:
    store, args = term.store, term.args
    opposite = sp.Min if term.head is sp.Max else sp.Max
    shared = store.add([part for part in args[0].parts if all(part in arg.parts for arg in args)])
    yield shared + store.call(term.head, *(arg - shared for arg in args))
    others = [arg for arg in args if arg is not store.zero]
    common = [(base, e) for base, e in common_powers(others) if base.kind != SUM and weak_sign(base) > 0]
    scale = others[0].coefficient if len({arg.coefficient for arg in others}) == 1 else 1
    if common or scale != 1:
        inner = store.call(term.head if scale > 0 else opposite, *(divided(arg, scale, common) for arg in args))
        yield store.product(scale, [*common, (inner, 1)])


@rule(sp.Add, sp.Mul, needs=kinds.EXTREME | kinds.SIGNED, uphill=True, real=kinds.EXTREME | kinds.SIGNED)
def trade_min_and_max_for_abs(term: Term) -> Iterator[Term]:
    calls = [call for call in surface_calls(term) if call.surface & (kinds.EXTREME | kinds.SIGNED)]
    if term.surface & kinds.EXTREME and (len(calls) > 1 or not term.deep & kinds.FITTED):
        term = change_calls(term, _extreme_as_abs)
        yield term
    for part in term.args if term.kind == SUM and not term.deep & kinds.FITTED else ():
        base = lone_base(part)
        if base is not None and base.head is sp.Abs:
            rest, swing = exchanged(term, [part]), base.args[0] * part.coefficient
            if rest.kernels & swing.kernels:
                yield term.store.call(sp.Max if part.coefficient > 0 else sp.Min, rest + swing, rest - swing)


@rule(sp.floor, sp.ceiling)
def round_by_range(term: Term) -> Iterator[Term]:
    u, step = term.args[0], math.floor if term.head is sp.floor else math.ceil
    low, high, _ = bounds(u)
    if math.isfinite(high - low) and step(low) == step(high):
        yield term.store.number(step(low))
    whole = term.store.add([part for part in u.parts if is_integer(part)])
    yield whole if whole is u else whole + (u - whole).apply(term.head)


def _branches(term: Term) -> list[tuple[Term, Term]]:
    return list(zip(term.args[::2], term.args[1::2]))


def _piecewise(branches: list[tuple[Term, Term]]) -> Term:
    if branches[0][1].head is sp.true:
        return branches[0][0]
    return branches[0][0].store.call(sp.Piecewise, *itertools.chain(*branches))


@rule(sp.Piecewise)
def drop_branches_that_never_apply(term: Term) -> Iterator[Term]:
    always, kept = term.store.atom(sp.true, kinds.SYMBOL), []
    for value, condition in _branches(term):
        holds = truth(condition)
        if holds is not False:
            kept.append((value, always if holds else condition))
        if holds:
            break
    while len(kept) > 1 and kept[-1][1] is always and kept[-2][0] is kept[-1][0]:
        del kept[-2]
    if kept:
        yield _piecewise(kept)


def _with_sign(value: Term, gap: Term, sign: int) -> Term:
    """The value where `gap` has a given sign."""
    mirrored = -gap

    def change(node: Term) -> Term:
        if node.head in (sp.Abs, sp.sign) and node.args[0] in (gap, mirrored):
            own = sign if node.args[0] is gap else -sign
            return node.args[0] * own if node.head is sp.Abs else node.store.number(own)
        return node

    return transform(value, change)


def _at_zero(value: Term, gap: Term) -> Term:
    """The value where `gap` is 0, if that fixes a symbol."""
    for part in gap.parts:
        symbol = lone_base(part)
        if symbol is not None and symbol.kind == kinds.ATOM and symbol.deep & kinds.SYMBOL:
            root = (part - gap) * over(1, part.coefficient)
            return multiply_out(substitute(value, symbol, root))
    return _with_sign(value, gap, 0)


def _values_by_sign(term: Term) -> tuple[Term, dict[int, Term]] | None:
    """If every condition compares the same two things: their difference, and the value for each of its signs."""
    gap = None
    values: dict[int, Term] = {}
    for value, condition in _branches(term):
        signs = {-1, 0, 1}
        if condition.head is not sp.true:
            if condition.head not in SIGNS_THAT_SATISFY:
                return None
            own = condition.args[0] - condition.args[1]
            gap = gap or own
            if own is not gap and own is not -gap:
                return None
            signs = {sign if own is gap else -sign for sign in SIGNS_THAT_SATISFY[condition.head]}
        values = dict.fromkeys(signs, value) | values
    return (gap, values) if gap and len(values) == 3 else None


def _joined(below: Term, above: Term, gap: Term, depth: int = 0) -> Iterator[Term]:
    """Formulas in Abs(gap) or sign(gap) that equal `below` where gap is negative and `above` where it is positive."""
    store = gap.store
    if below is above:
        yield below
        return
    if is_defined(below) and is_defined(above):
        middle, swing = (above + below) * HALF, (above - below) * HALF
        slope = factored(swing / gap)
        if slope.kind == NUMBER:
            yield store.call(sp.Max if slope.coefficient > 0 else sp.Min, below, above)
        if is_defined(slope):
            yield middle + slope * gap.apply(sp.Abs)
        yield middle + swing * gap.apply(sp.sign)
    old, new = (
        [c for c in below.children if c not in above.children],
        [c for c in above.children if c not in below.children],
    )
    if len(old) == len(new) == 1 and depth < 8 and below.head is not sp.Piecewise:

        def swapped(child: Term) -> Term:
            return store.rebuild(below, tuple(child if c is old[0] else c for c in below.children))

        if swapped(new[0]) is above:
            yield from map(swapped, _joined(old[0], new[0], gap, depth + 1))


@rule(sp.Piecewise, uphill=True, real=kinds.OTHER)
def join_branches(term: Term) -> Iterator[Term]:
    found = _values_by_sign(term)
    if found is None:
        return
    gap, values = found
    below, above = _with_sign(values[-1], gap, -1), _with_sign(values[1], gap, 1)
    offers = list(_joined(below, above, gap))
    if below is above:
        offers.append(
            replaced(below, [gap.apply(sp.sin)], gap, gap.apply(sp.sinc))
            if (gap.apply(sp.sin), 1) in below.powers
            else below
        )
    for offer in offers:
        try:
            if _at_zero(offer - values[0], gap) is term.store.zero and (
                is_defined(offer) or values[0] in (values[-1], values[1])
            ):
                yield offer
        except ZeroDivisionError:
            continue
