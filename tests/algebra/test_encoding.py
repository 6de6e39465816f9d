import itertools

import mpmath as mp
import numpy as np
import pytest
import sympy as sp

from ufosym import encode, parse
from ufosym.algebra.encoding_identities import _EVERYWHERE, _WHERE_DEFINED, HOLES, identities
from ufosym.core.errors import LimitError, SettingError, UnsupportedError
from ufosym.core.trees import size
from ufosym.numerics.evaluation import evaluate

x, y = sp.symbols("x y")
VALUES = [sp.Float(text, 40) for text in ("-7.3", "-1.6", "-0.4", "0.15", "0.7", "1.2", "4.5")] + [sp.S.Zero]


def real_value(node, point):
    """By sympy on mpmath's numbers. Any part that is not real raises."""
    if isinstance(node, sp.Piecewise):
        return real_value(next(value for value, condition in node.args if condition.subs(point)), point)
    value = point.get(node, node) if node.is_Atom else node.func(*(real_value(part, point) for part in node.args))
    value = value if value.is_Rational else value.evalf(40)
    if not (value.is_Number and value.is_finite):
        raise ArithmeticError
    return value


@pytest.mark.parametrize(
    "identity",
    [each for shape in _EVERYWHERE | _WHERE_DEFINED for each in identities(shape)],
    ids=lambda identity: str(identity.right)[:40],
)
def test_an_identity_holds_wherever_its_right_side_is_real(identity):
    left, checked = parse(identity.left), 0
    pairs = itertools.product(VALUES, VALUES[::2]) if HOLES[1] in left.free_symbols else zip(VALUES, VALUES)
    for pair in pairs:
        values = []
        for side in (left, identity.right):
            try:
                values.append(real_value(side, dict(zip(HOLES, pair))))
            except (ArithmeticError, ValueError):
                values.append(None)
        wanted, got = values
        if wanted is not None and identity.everywhere:
            assert got is not None, pair
        if got is not None and (wanted is not None or 0 not in pair):
            assert abs(got - wanted) < 1e-25 * (1 + abs(wanted)), pair
            checked += 1
    assert checked >= 2


@pytest.mark.parametrize(
    ("text", "ranges"),
    [
        ("1/x", {x: (0.2, 0.8)}),
        ("x*exp(-y^2/2) + sin(x*y)^2 + 1", {x: (1, 3), y: (-2, 2)}),
        ("6.674e-11*x/y^2", {x: (1e22, 1e30), y: (1e6, 1e11)}),
        ("x^2 + y^2 + 1", None),
    ],
)
def test_keeps_the_values_at_about_the_size(text, ranges):
    formula = parse(text)
    long = encode(formula, size=150, ranges=ranges, random_state=1)
    assert 135 <= size(long) <= 165
    assert not long.has(formula) or formula.is_Pow
    assert parse(str(long)) == long == long.func(*long.args)
    ends = np.array([(ranges or {}).get(symbol, (-9, 9)) for symbol in (x, y)], dtype=float)
    X = np.random.default_rng(0).uniform(*ends.T, (300, 2))
    truth = [float(sp.lambdify((x, y), formula, "mpmath")(*map(mp.mpf, row))) for row in X[:30]]
    assert evaluate(long, (x, y), X[:30]) == pytest.approx(truth, rel=1e-9, abs=0)
    assert evaluate(long, (x, y), X) == pytest.approx(evaluate(formula, (x, y), X), rel=1e-9, abs=0)


def test_each_seed_gives_its_own_form_every_time():
    forms = [encode("x*y + 1", 60, {"x": (1, 2), "y": (1, 2)}, seed) for seed in (0, 1, 2, 0)]
    assert len(set(forms)) == 3 and forms[0] == forms[3]


def test_small_sizes_give_short_forms():
    short = encode(1 / x, 3, {x: (0.2, 0.8)}, 0)
    assert short != 1 / x and size(short) == 3 and float(short.subs(x, 0.5)) == pytest.approx(2)


def test_equations_and_the_callers_symbols_survive():
    t = sp.Symbol("t", positive=True)
    long = encode(sp.Eq(y, sp.sqrt(t) + 1), 50, random_state=0)
    assert long.free_symbols == {y, t} and float((long.lhs - long.rhs).subs({y: 5, t: 4})) == pytest.approx(2)


@pytest.mark.parametrize(
    ("error", "arguments"),
    [
        (SettingError, ("x", 0)),
        (LimitError, ("x", 10**6)),
        (SettingError, ("log(x)", 50, {"x": (-2, -1)})),
        (SettingError, ("x", 50, None, "seed")),
        (UnsupportedError, (sp.Function("f")(x),)),
    ],
)
def test_bad_input(error, arguments):
    with pytest.raises(error):
        encode(*arguments)


@pytest.mark.parametrize("seed", range(3))
def test_open_ranges_keep_their_values_far_out(seed):
    formula, X = parse("x + y*tanh(x/5 - 401)"), np.array([[2010.0, 900.0], [-5e4, 3.0], [750.0, -2e5]])
    assert evaluate(encode(formula, 80, None, seed), (x, y), X) == pytest.approx(evaluate(formula, (x, y), X), rel=1e-8)


@pytest.mark.parametrize("formula", [x + sp.sqrt(1 - x) * sp.sqrt(x - 2), sp.exp(sp.I * x) + x])
def test_values_may_pass_through_complex_ones(formula):
    long = encode(formula, 60, {x: (1.1, 1.9)}, 0)
    assert size(long) > 50 and complex(long.subs(x, 1.5)) == pytest.approx(complex(formula.subs(x, 1.5)))
