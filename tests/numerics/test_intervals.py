"""An enclosure must hold mpmath's value at every point of its box, and may claim `defined` only if each has one."""

import math
import random

import mpmath
import pytest
import sympy as sp

from ufosym import parse
from ufosym.functions.table import FUNCTIONS
from ufosym.numerics.intervals import enclose, holds_on_box
from ufosym.numerics.multiprecision import OutOfReach, value_at

x, y = sp.symbols("x y")
ENDS = (
    -800,
    -30,
    -math.pi,
    -2,
    -math.pi / 2,
    -1,
    -0.3,
    -1e-170,
    0,
    1e-170,
    0.1,
    0.5,
    1,
    math.pi / 2,
    2,
    3,
    7,
    200,
    800,
)
OTHERS = (
    *(
        "x + y",
        "x*y",
        "x/y",
        "x^y",
        "x^2",
        "x^3",
        "x^(-2)",
        "x^(1/3)",
        "x^(-3/2)",
        "x^0.375",
        "2^x",
        "x - 1/3",
    ),
    *("atan2(x, y)", "Mod(x, y)", "Max(x, y, 1)", "Min(x, y)", "gamma(x)", "loggamma(x)", "erfc(x)", "frac(x)"),
    *("Heaviside(x)", "Piecewise((log(x), x > y), (y, True))", "Piecewise((1, x < 0), (2, x > 1))", "1/(x*y)"),
)
FORMULAS = [entry.form(x) for entry in FUNCTIONS.values()] + [parse(text) for text in OTHERS] + [0.1 * x]


@pytest.mark.parametrize("expr", FORMULAS, ids=str)
def test_enclosures_hold_every_value(expr):
    rng, checked = random.Random(0), 0
    for _ in range(50):
        first = rng.randrange(len(ENDS))
        box = {x: (ENDS[first], ENDS[min(first + rng.choice((0, 1, 1, 2, 6)), len(ENDS) - 1)])}
        box[y] = tuple(sorted(rng.choices(ENDS, k=2)))
        found = enclose(expr, box)
        for _ in range(4):
            point = {s: rng.choice((a, b, rng.uniform(a, b), min(max(0, a), b))) for s, (a, b) in box.items()}
            with mpmath.workprec(1300 if 1e-170 in map(abs, point.values()) else 120):
                try:
                    value = value_at(expr, point)
                except OutOfReach:
                    continue
                if value is None:
                    assert not found.defined, (box, point)
                    continue
                checked += 1
                if not 0 < abs(value) < 1e-300:  # An underflow rounds to zero, so that signs survive.
                    assert found.low <= value <= found.high, (box, point, found)
    assert checked > 10


def test_assumptions_give_ranges():
    assert enclose(sp.log(sp.Symbol("p", positive=True)), {}).defined
    assert not enclose(sp.log(x), {}).defined


def test_splitting_tightens_bounds():
    expr, box = x**2 - x + 1, {x: (0.0, 2.0)}
    assert enclose(expr, box).low < 0
    assert holds_on_box(lambda enclosure: enclosure(expr).low > 0, box)
    assert not holds_on_box(lambda enclosure: enclosure(expr).low > 0.8, box)


@pytest.mark.parametrize(
    ("text", "ends"),
    [
        ("1 - x^2", (0.1, 1)),
        ("2 - sqrt(x)", (0.3, 4)),
        ("1 - exp(-x)", (0, 7)),
        ("1 - 2/x", (2, 3)),
        ("6 - 3*x", (0.1, 2)),
    ],
)
def test_exact_ends_are_not_widened(text, ends):
    assert enclose(parse(text), {x: ends}).low == 0
