import numpy as np
import pandas as pd
import pytest
import sympy as sp

from ufosym import UFORegressor, parse
from ufosym.core.errors import SettingError
from ufosym.priors.units import Units, _read_unit

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(RNG.uniform(1, 5, (150, 4)), columns=["m", "v", "t", "x"])
M, V, T, X = TABLE.to_numpy().T
NOISE = RNG.standard_normal(150)
UNITS = {"m": "kg", "v": "m/s", "t": "s", "x": "m", "y": "J"}


def fit(table, y, units, effort=0.02):
    return UFORegressor(units=units, effort=effort, n_jobs=1, random_state=0).fit(table, y)


@pytest.mark.parametrize(
    ("text", "consistent"),
    [
        ("m*v^2*sin(v*t/x) + m*x^2/t^2", True),
        ("m*Max(0, v - x/t)*Abs(v)", True),
        ("m*sqrt(v^4 + (x/t)^4)", True),
        ("m*v^2*exp(t)", False),
        ("m*v^2.01", False),
        ("m*v*(v + 1)", False),
        ("m*v^2*2^t", False),
    ],
)
def test_consistency(text, consistent):
    assert Units(UNITS, sp.symbols("m v t x"), ["y"], "y").dimensions(parse(text)) is consistent


def test_groups_find_a_law():
    assert fit(TABLE, M * V**2 * np.exp(-V * T / X) / 2, UNITS).expr_ == parse("m*v^2*exp(-v*t/x)/2")


def test_every_formula_on_the_front_follows_a_change_of_units():
    model = fit(TABLE, M * V**2 + 3 * X + NOISE, UNITS)
    kilogram, metre, second = 2.0, 3.0, 7.0
    rescaled = TABLE * [kilogram, metre / second, second, metre]
    for row in range(len(model.front_)):
        expected = model.select(row).predict(TABLE) * kilogram * metre**2 / second**2
        assert model.predict(rescaled) == pytest.approx(expected)


def test_prefixes_and_degrees_are_converted():
    table = pd.DataFrame({"r": X, "angle": 17 * T})
    height = pd.Series(1000 * X * np.sin(np.radians(17 * T)), name="h")
    assert fit(table, height, {"r": "km", "angle": "degree", "h": "m"}).expr_ == parse("1000*r*sin(pi*angle/180)")


def test_a_leading_constant_makes_up_what_the_columns_lack():
    model = fit(TABLE[["m", "x"]], 6.674e-11 * M / X**2, {"m": "kg", "x": "m", "y": "m/s^2"})
    assert float(model.expr_ / parse("m/x^2")) == pytest.approx(6.674e-11, rel=1e-12, abs=0)


def test_named_constants_and_celsius():
    table, y = pd.DataFrame({"T": 20 * T}), 3e5 * np.exp(-4000 / (20 * T + 273.15))
    model = fit(table, y, {"T": "degC", "y": "1/s", "rate": "1/s", "theta": "K"}, effort=0.1)
    assert model.predict(table) == pytest.approx(y, rel=1e-9) and model.expr_.free_symbols == {sp.Symbol("T")}


@pytest.mark.parametrize(
    ("units", "words"),
    [
        ({"M": "kg", "v": "", "t": "", "x": "", "y": ""}, "column 'm'.*Did you mean 'M'"),
        ({"m": "kg", "v": "", "t": "", "x": ""}, "the target 'y'"),
        (UNITS | {"x": "meeter"}, "'meeter'"),
        (UNITS | {"x": "m^9^9^9"}, "too large a power"),
        (UNITS | {"x": "dBm"}, "logarithmic"),
    ],
)
def test_refusals(units, words):
    with pytest.raises(SettingError, match=words):
        fit(TABLE, M, units)


@pytest.mark.parametrize(
    ("typeset", "plain"),
    [
        ("k\u2126", "kiloohm"),
        ("k\u03a9·m", "kiloohm*m"),
        ("\u212a", "kelvin"),
        ("℃", "degC"),
        ("ºF", "degF"),
        ("µm²", "micrometer^2"),
        ("m^−1", "1/m"),
        ("m s−1", "m/s"),
        ("kg m-3", "kg/m^3"),
        ("kg∕m³", "kg/m^3"),
    ],
)
def test_a_typeset_unit_is_the_plain_one(typeset, plain):
    assert _read_unit("x", typeset) == _read_unit("x", plain)
