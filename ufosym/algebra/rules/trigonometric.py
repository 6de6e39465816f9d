"""Rules for trigonometric and hyperbolic functions. identities.py has those that a line of text can state."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal
from fractions import Fraction

import sympy as sp

from ufosym.algebra.normal.expansions import expand_angle, expand_power, from_sin_cos, sin_cos, sin_cos_of_sum
from ufosym.algebra.normal.folding import folded_normal_form, may_reduce
from ufosym.algebra.normal.polynomials import regrouped
from ufosym.algebra.normal.rational import factored
from ufosym.algebra.normal.transcendental import exponential_forms, vanishes
from ufosym.algebra.rules.rule import exchanged, replaced, rule
from ufosym.algebra.terms import kinds
from ufosym.algebra.terms.kinds import CALL, NUMBER, SUM
from ufosym.algebra.terms.numbers import HALF, Number, is_float, tidy
from ufosym.algebra.terms.probes import typical_values
from ufosym.algebra.terms.term import Term
from ufosym.algebra.terms.traversal import lone_base, memoized, surface_calls
from ufosym.core.building import MPMATH_LOCK
from ufosym.numerics.multiprecision import context

TRIG_OR_HYPERBOLIC = kinds.TRIG | kinds.HYPERBOLIC
_MOST_GUESSED_ANGLES = 2  # A guess combines two angles at most. Sums of more are left to the normal form.
_GUESSES = {False: (math.sin, math.cos, math.tan), True: (math.sinh, math.cosh, math.tanh)}


def _family(hyperbolic: bool) -> tuple:
    return kinds.HYPERBOLIC_HEADS if hyperbolic else kinds.TRIG_HEADS


def _spellings(angle: Term, hyperbolic: bool, up: int, down: int) -> Iterator[Term]:
    """Ways to write sin**up * cos**down that have no new pole."""
    sine, cosine, tangent, cosecant, secant, cotangent = _family(hyperbolic)
    ratios = {0}
    if down < 0 or hyperbolic:
        ratios |= {k for k in (up, -down) if k > 0}
    if up < 0:
        ratios |= {k for k in (up, -down) if k < 0}
    for k in sorted(ratios):
        ratio = angle.apply(tangent if k > 0 else cotangent) ** abs(k)
        options = []
        for head, inverse, e in ((sine, cosecant, up - k), (cosine, secant, down + k)):
            forms = [angle.apply(head) ** e, *([angle.apply(inverse) ** -e] if e < 0 else [])]
            options.append(min(forms, key=lambda form: form.cost))
        if up - k >= 0 or up < 0:
            yield angle.store.multiply([ratio, *options])
    if up and up == down:
        yield ((angle * 2).apply(sine) * HALF) ** up


@rule(sp.Mul, needs=TRIG_OR_HYPERBOLIC)
def merge_functions_of_one_angle(term: Term) -> Iterator[Term]:
    groups = defaultdict(list)
    for base, e in term.powers:
        if base.kind == CALL and base.surface & TRIG_OR_HYPERBOLIC and type(e) is int:
            groups[base.args[0], base.head in kinds.HYPERBOLIC_HEADS].append((base, e))
    for (angle, hyperbolic), factors in groups.items():
        if len(factors) > 1 or factors[0][1] < 0:
            shapes = [(kinds.SINE_AND_COSINE_POWERS[base.head], e) for base, e in factors]
            up, down = (sum(shape[side] * e for shape, e in shapes) for side in (0, 1))
            for spelling in _spellings(angle, hyperbolic, up, down):
                yield replaced(term, dict(factors), spelling)


@rule(sp.Mul, needs=kinds.ROOT)
def halve_the_angle_under_a_root(term: Term) -> Iterator[Term]:
    """1 + cos(u) and its kin are squares."""
    for base, e in term.powers if term.surface & TRIG_OR_HYPERBOLIC else ():
        if type(e) is not int and base.kind == SUM and len(base.args) == 2:
            constant, wave = sorted(base.args, key=lambda part: part.kind != NUMBER)
            call, c = lone_base(wave), constant.coefficient
            if constant.kind != NUMBER or call is None or abs(wave.coefficient) != abs(c):
                continue
            if call.head is sp.sin:
                sine, cosine = sin_cos(call.args[0] * HALF, False)
                square = (sine + cosine * (1 if wave.coefficient == c else -1)) ** 2
                yield replaced(term, [base], expand_power(square * c, term.store.number(e)))
            elif call.head in (sp.cos, sp.cosh):
                hyperbolic, same_sign = call.head is sp.cosh, wave.coefficient == c
                square = (call.args[0] * HALF).apply(_family(hyperbolic)[same_sign]) ** 2
                yield replaced(
                    term,
                    [base],
                    expand_power(square * 2 * (wave.coefficient if hyperbolic else c), term.store.number(e)),
                )


@rule(*kinds.TRIG_HEADS)
def shift_by_quarter_turns(term: Term) -> Iterator[Term]:
    angle = term.args[0]
    for part in angle.parts if angle.kind == SUM and angle.surface & kinds.CONSTANT else ():
        if lone_base(part) is term.store.pi and not is_float(part.coefficient):
            shift = term.store.pi * tidy(Fraction(round(2 * part.coefficient), 2))
            sine, cosine = sin_cos_of_sum([sin_cos(angle - shift, False), sin_cos(shift, False)], False)
            yield from_sin_cos(term.head, sine, cosine)


@rule(*kinds.TRIG_HEADS, *kinds.HYPERBOLIC_HEADS, uphill=True)
def function_of_an_inverse(term: Term) -> Iterator[Term]:
    angle, hyperbolic = term.args[0], term.head in kinds.HYPERBOLIC_HEADS
    if (
        not angle.surface & ((kinds.INVERSE_HYPERBOLIC | kinds.LOG) if hyperbolic else kinds.INVERSE)
        or angle.surface & kinds.FLOAT
    ):
        return
    if hyperbolic and angle.surface & kinds.LOG:
        up, down = angle.apply(sp.exp), (-angle).apply(sp.exp)
        opened = from_sin_cos(term.head, (up - down) * HALF, (up + down) * HALF)
    elif all(abs(part.coefficient) <= 6 for part in angle.parts) and len(angle.parts) <= 3:
        opened = expand_angle(term)
    else:
        return
    yield opened
    if not opened.surface & kinds.FITTED:
        yield regrouped(factored(opened))


@rule(sp.Add, needs=kinds.TRIG)
def merge_sinusoids_of_one_frequency(term: Term) -> Iterator[Term]:
    """With float amplitudes, a*sin(u) + b*cos(u + c) is one shifted sine."""
    store, groups = term.store, defaultdict(list)
    for part in term.args if term.deep & kinds.FLOAT else ():
        base = lone_base(part)
        if base is not None and base.head in (sp.sin, sp.cos):
            groups[frozenset(piece.powers for piece in base.args[0].parts if piece.powers)].append((part, base))
    for members in groups.values():
        phased = defaultdict(list)
        for part, base in members if len(members) > 1 else ():
            phase = next((piece.coefficient for piece in base.args[0].parts if piece.kind == NUMBER), 0)
            phased[base.args[0] - phase].append((part, base.head is sp.cos, phase))
        for angle, waves in phased.items():
            if len(waves) > 1 and any(is_float(part.coefficient) or is_float(phase) for part, _, phase in waves):
                with MPMATH_LOCK, (mp := context()).workdps(36):
                    total = sum(mp.mpf(str(p.coefficient)) * mp.expj(mp.mpf(str(c))) * 1j**k for p, k, c in waves)
                    amplitude, shift = (store.number(tidy(Decimal(str(v)))) for v in mp.polar(total))
                yield exchanged(term, [part for part, _, _ in waves], amplitude * (angle + shift).apply(sp.sin))


@memoized
def _call_count(term: Term) -> int:
    """How often trigonometric, hyperbolic and exponential calls occur on the surface, outside roots."""
    if term.kind == CALL:
        return bool(term.surface & (TRIG_OR_HYPERBOLIC | kinds.EXP))
    if term.kind == SUM:
        return sum(map(_call_count, term.args))
    return sum(_call_count(base) for base, e in term.powers if type(e) is int and base is not term)


def _related_calls(term: Term, flags: int) -> list[Term]:
    """The calls with `flags`, if any occurs twice or two angles share a term. Otherwise no identity applies."""
    calls = [call for call in surface_calls(term) if call.surface & flags]
    if _call_count(term) < 2 or len(calls) > 12:
        return []
    directions = [part.powers for call in calls for part in call.args[0].parts if not part.surface & kinds.FITTED]
    angles = {call.args[0] for call in calls}
    is_related = len(set(directions)) < len(directions) or len(angles) < len(calls) or term.repeats
    return calls if is_related else []


def _is_pure(term: Term, flags: int) -> bool:
    """Whether the term is a rational function of calls with `flags` alone."""
    return not term.surface & ~(flags | kinds.NESTED | kinds.DENOMINATOR | kinds.GROWS)


def _simple_fraction(value: float) -> Number | None:
    fraction = Fraction(value).limit_denominator(1000)
    return tidy(fraction) if abs(fraction - value) < 1e-8 * (1 + abs(value)) else None


def _candidate_angles(calls: list[Term]) -> list[Term]:
    angles = list(dict.fromkeys(call.args[0] for call in calls))[:4]
    mixed = [form for a, b in itertools.combinations(angles, 2) for form in (a + b, a - b)]
    found = [angle * k for angle in angles + mixed for k in (1, HALF)] + [angle * k for angle in angles for k in (2, 3)]
    if calls[0].surface & kinds.TRIG:
        found += [angle + angle.store.pi * Fraction(k, 4) for angle in found[:2] for k in (1, -1)]
    return list(dict.fromkeys(angle for angle in found if angle.deep & kinds.SYMBOL))


def _matching_forms(term: Term, calls: list[Term], hyperbolic: bool) -> Iterator[Term]:
    """The forms a*f(angle)**n + b whose values match the term's at a few points."""
    wanted = typical_values(term)
    if not all(map(math.isfinite, wanted)):
        return
    if max(wanted) - min(wanted) < 1e-9 * (1 + abs(wanted[0])):
        constant = _simple_fraction(wanted[0])
        yield from () if constant is None else (term.store.number(constant),)
        return
    for angle in _candidate_angles(calls):
        at = typical_values(angle)
        for (index, function), n in itertools.product(enumerate(_GUESSES[hyperbolic]), (1, -1, 2, -2)):
            try:
                first, second, *others = (function(u) ** n for u in at)
                slope = (wanted[0] - wanted[1]) / (first - second)
            except (ArithmeticError, ValueError):
                continue
            if all(math.isclose(slope * (g - first), w - wanted[0], rel_tol=1e-7) for g, w in zip(others, wanted[2:])):
                a, b = _simple_fraction(slope), _simple_fraction(wanted[0] - slope * first)
                if a and b is not None:  # 1/tan has poles that cot lacks.
                    head, e = (_family(hyperbolic)[5], -n) if index == 2 and n < 0 else (_family(hyperbolic)[index], n)
                    yield angle.apply(head) ** e * a + b


@rule(sp.Add, sp.Mul, needs=TRIG_OR_HYPERBOLIC | kinds.EXP, uphill=True)
def recognise_one_function(term: Term) -> Iterator[Term]:
    """Guesses from values that the waves in a term amount to one function of one angle, and proves it."""
    store = term.store
    for hyperbolic, flags in ((False, kinds.TRIG), (True, kinds.HYPERBOLIC | kinds.EXP)):
        if not term.surface & flags:
            continue
        if term.kind == SUM:
            pure = store.add([part for part in term.args if _is_pure(part, flags)])
        else:
            pure = store.product(1, [(b, e) for b, e in term.powers if type(e) is int and _is_pure(b, flags)])
        calls = list(surface_calls(pure))
        if (
            pure.kind == CALL
            or not calls
            or (_call_count(pure) < 2 and (pure.deep & kinds.FITTED or not pure.surface & TRIG_OR_HYPERBOLIC))
        ):
            continue
        if pure.deep & kinds.FITTED and not _related_calls(pure, flags):
            continue
        if len({call.args[0] for call in calls if call.args[0].kind == kinds.ATOM}) > _MOST_GUESSED_ANGLES:
            continue
        guesses = sorted(_matching_forms(pure, calls, hyperbolic), key=lambda guess: guess.cost)[:3]
        for guess in guesses:
            if guess.cost < pure.cost + 2 and guess is not pure and vanishes(pure - guess):
                yield term - pure + guess if term.kind == SUM else replaced(term, dict(pure.powers), guess)


@rule(sp.Add, sp.Mul, needs=kinds.CONSTANT, avoids=kinds.FLOAT | kinds.NONREAL, uphill=True)
def recognise_a_constant(term: Term) -> Iterator[Term]:
    """Guesses that waves at fractions of pi amount to a fraction or its root, as cos(pi/5)*cos(2*pi/5) does."""
    store = term.store
    if term.kind == SUM:
        constant = store.add([part for part in term.args if not part.deep & kinds.SYMBOL])
    else:
        constant = store.product(1, [pair for pair in term.powers if not pair[0].deep & kinds.SYMBOL])
    if (
        not constant.surface & kinds.TRIG
        or constant.kind == CALL
        or not abs(value := typical_values(constant)[0]) < 1e3
    ):
        return
    square = _simple_fraction(value**2)
    guess = _simple_fraction(value)
    if guess is not None or square is not None:
        short = store.number(square) ** HALF * (-1 if value < 0 else 1) if guess is None else store.number(guess)
        if vanishes(constant - short):
            yield term - constant + short if term.kind == SUM else replaced(term, dict(constant.powers), short)


@rule(sp.Add, sp.Mul, needs=kinds.HYPERBOLIC | kinds.EXP, avoids=kinds.FITTED | kinds.NONREAL, uphill=True)
def write_in_exponentials(term: Term) -> Iterator[Term]:
    if not term.deep & kinds.NONREAL and _related_calls(term, kinds.HYPERBOLIC | kinds.EXP):
        yield from exponential_forms(term)


@rule(sp.Add, sp.Mul, needs=TRIG_OR_HYPERBOLIC | kinds.NONREAL, uphill=True)
def reduce_to_normal_form(term: Term) -> Iterator[Term]:
    is_related = _related_calls(term, TRIG_OR_HYPERBOLIC | kinds.EXP) or (term.deep & kinds.NONREAL and term.repeats)
    if is_related and (term.kind == SUM or term.surface & kinds.NESTED) and may_reduce(term):
        yield folded_normal_form(term)
