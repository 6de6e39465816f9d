import itertools
import random

import pytest
import sympy as sp

from ufosym.numerics.multiprecision import OutOfReach, context, value_at

STOPS = (-3, -2, -1, -0.5, 0, 0.25, 0.5, 1, 2, 3)


def _value(expr, point, digits, values):
    with context().workdps(digits):
        value = value_at(expr, point, complex_values=values != "real parts")
    return None if values == "real" and value is not None and abs(value.imag) > 1e-30 else value


def _points(symbols, box, count):
    rng = random.Random(1)
    choices = []
    for symbol in symbols:
        low, high = box.get(symbol, (-4, 4))
        inside = [u for u in (*STOPS, low, high) if low <= u <= high]
        choices.append(inside + [rng.uniform(low, high) for _ in range(4)] + [low + (high - low) * 0.57])
    grid = list(itertools.islice(itertools.product(*choices), 4000))
    return [dict(zip(symbols, values)) for values in rng.sample(grid, min(count, len(grid)))]


def _assert_keeps_values(before, after, box=None, count=30, note="", values=None):
    """mpmath's verdict at negative, zero, fractional and random values. Returns how many points could be compared.

    `values` says which count: all "complex" ones, the "real" ones, or those with "real parts" throughout.
    """
    values = values or ("complex" if before.has(sp.I, sp.re, sp.im, sp.conjugate, sp.arg) else "real")
    compared = 0
    tolerance = 1e-11 if before.has(sp.Float) or after.has(sp.Float) else 1e-18
    for point in _points(sorted(before.free_symbols | after.free_symbols, key=str), box or {}, count):
        try:
            want = _value(before, point, 45, values)
            if want is None or abs(want) > 1e15:
                continue
            compared += 1
            got = _value(after, point, 45, values)
            if got is not None and abs(got - want) <= tolerance * (1 + abs(want)):
                continue
            # On the very edge of a domain or a step, rounding decides. A true fault shows at every precision.
            trials = [(_value(before, point, n, values), _value(after, point, n, values)) for n in range(50, 260, 13)]
        except OutOfReach:
            continue
        is_fault = all(
            a is not None and abs(a - want) < 1e-9 and (b is None or abs(a - b) > tolerance * (1 + abs(a)))
            for a, b in trials
        )
        assert not is_fault, f"{note}: {before} became {after} on {box}, and at {point} {want} became {got}"
    return compared


@pytest.fixture(scope="session")
def assert_keeps_values():
    return _assert_keeps_values


LEAVES = ("x", "y", "x", "2*x", "-x", "x/2", "1", "2", "3", "-1", "1/2", "pi/2", "x^2", "x + y", "x - 1")
FUNCTIONS = (
    *("sin", "cos", "tan", "cot", "sec", "csc", "sinh", "cosh", "tanh", "coth", "exp", "log", "sqrt", "abs", "sign"),
    *("asin", "acos", "atan", "acot", "asec", "acsc", "asinh", "acosh", "atanh", "asech", "acsch", "acoth"),
    *("cbrt", "hinge", "floor", "sinc", "gamma", "versin", "sqrt", "abs", "log", "exp", "sin", "cos"),
)
SHAPES = ("({}) + ({})", "({}) - ({})", "({})*({})", "({})*({})", "({})/({})", "({})/({})", "Max({}, {})", "({})^({})")


def _random_text(rng, depth, made, functions):
    """Reuses its own parts and few functions, so that rules have something to match."""
    if made and rng.random() < 0.3:
        return rng.choice(made)
    if depth == 0:
        return rng.choice(LEAVES)
    roll = rng.random()
    if roll < 0.35:
        text = f"{rng.choice(functions)}({_random_text(rng, depth - 1, made, functions)})"
    elif roll < 0.5:
        text = f"({_random_text(rng, depth - 1, made, functions)})^({rng.choice(('2', '3', '-1', '-2', '1/2', '3/2'))})"
    else:
        text = rng.choice(SHAPES).format(*(_random_text(rng, depth - 1, made, functions) for _ in range(2)))
    made.append(text)
    return text


@pytest.fixture(scope="session")
def random_case():
    from ufosym import parse
    from ufosym.core.errors import ParseError

    def make(seed, floats=False):
        rng = random.Random(seed)
        while True:
            text = _random_text(rng, rng.choice((2, 3, 3, 4)), [], rng.sample(FUNCTIONS, 3))
            if floats:
                text = "".join(f"({rng.choice((0.5, 1.25, -2.5, 0.375))}*{c})" if c == "y" else c for c in text)
            try:
                expr = parse(text.replace("(3)", "(2.625)") if floats else text)
            except (ParseError, TypeError, ValueError, RecursionError):
                continue
            if expr.free_symbols and not expr.has(sp.I, sp.zoo, sp.nan, sp.oo, -sp.oo, sp.re, sp.im, sp.arg):
                choices = ((0, 2), (0.25, 0.75), (-3, -0.5), (1, 3), (-1, 1))
                return expr, {s: rng.choice(choices) for s in sorted(expr.free_symbols, key=str) if rng.random() < 0.5}

    return make
