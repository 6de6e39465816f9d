import math

import numpy as np
import pandas as pd
import pytest
import sympy as sp
from sklearn.linear_model import LinearRegression
from sklearn.utils.estimator_checks import check_estimator

import ufosym
from ufosym import fuzzy
from ufosym.core.errors import DataError, LimitError, ParseError, SettingError
from ufosym.fuzzy import Mamdani, Sugeno, TakagiSugenoRegressor, gaussian, trapezoid, triangle
from ufosym.numerics.evaluation import evaluate

temp, load, fan = sp.symbols("temp load fan")
SETS = {
    temp: {"cold": triangle(temp, 0, 0, 25), "hot": triangle(temp, 15, 40, 40)},
    load: {"low": triangle(load, 0, 0, 1), "high": triangle(load, 0, 1, 1)},
    fan: {"slow": triangle(fan, 0, 0, 60), "fast": trapezoid(fan, 30, 80, 100, 100), "steady": gaussian(fan, 50, 12)},
}
RULES = """
    IF temp IS very hot AND load IS low THEN fan IS fast  # A comment.
    if temp is cold or not (load is high and temp is not somewhat cold) then fan is slow with 0.5;
    IF load IS high THEN fan IS steady IF temp IS hot THEN fan IS very slow
"""
RANGES = {fan: (0, 100)}
X = np.random.default_rng(0).uniform(0, [40, 1], (40, 2))


def by_hand(points):
    cold, hot, high = np.interp(X[:, 0], [0, 25], [1, 0]), np.interp(X[:, 0], [15, 40], [0, 1]), X[:, 1]
    second = np.maximum(cold, 1 - np.minimum(high, 1 - np.sqrt(cold))) / 2
    slow, fast = np.interp(points, [0, 60], [1, 0]), np.interp(points, [30, 80], [0, 1])
    sets = np.array([fast, slow, np.exp(-((points - 50) ** 2) / 288), slow**2])
    return np.column_stack([np.minimum(hot**2, 1 - high), second, high, hot]), sets


def centroid(heights, points):
    return np.trapezoid(heights * points, points) / np.trapezoid(heights, points)


@pytest.mark.parametrize(
    "implication, aggregation",
    [("min", "max"), ("min", "sum"), ("product", "max"), ("product", "sum"), ("lukasiewicz", "min")],
)
def test_against_dense_inference(implication, aggregation):
    implied = {"min": np.minimum, "product": np.multiply, "lukasiewicz": lambda a, b: np.minimum(1, 1 - a + b)}
    for kind, points in (("continuous", np.linspace(0, 100, 5001)), ("discrete", np.linspace(0, 100, 101))):
        strengths, sets = by_hand(points)
        heights = getattr(np, aggregation)(implied[implication](strengths[:, :, None], sets), axis=1)
        system = Mamdani(RULES, SETS, RANGES, grid=101, implication=implication, aggregation=aggregation, centroid=kind)
        np.testing.assert_allclose(system.firing(X), strengths, atol=1e-14)
        if kind == "discrete":
            np.testing.assert_allclose(system.predict(X), heights @ points / heights.sum(axis=1), atol=1e-11)
        else:
            np.testing.assert_allclose(system.predict(X), centroid(heights, points), atol=0.03)


@pytest.mark.parametrize("seed", range(4))
def test_the_centroid_of_random_sets_at_strengths_of_any_size(seed):
    rng, inputs, dense = np.random.default_rng(seed), sp.symbols("w:4"), np.linspace(0, 100, 40_001)
    shapes = [trapezoid(fan, *sorted(rng.choice(101, 4, replace=False).tolist())) for _ in range(3)]
    shapes.append(fuzzy.complement(shapes[0]) if seed % 2 else gaussian(fan, 40, 9))
    sets = {w: {"on": w} for w in inputs} | {fan: {f"s{k}": shape for k, shape in enumerate(shapes)}}
    system = Mamdani("".join(f"IF w{k} IS on THEN fan IS s{k};" for k in range(4)), sets, RANGES, grid=101)
    strengths = rng.random((20, 4)) * 10.0 ** rng.integers(-6, 1, (20, 1))
    curves = [np.interp(dense, dense[::400], curve) for curve in evaluate(shapes, [fan], dense[::400, None]).T]
    truth = [centroid(np.minimum(row[:, None], curves).max(axis=0), dense) for row in strengths]
    np.testing.assert_allclose(system.predict(strengths), truth, atol=0.02)


def test_the_sampled_centroid_joins_the_grid_and_the_cuts():
    rules = "IF temp IS cold THEN fan IS slow IF load IS high THEN fan IS fast"
    system = Mamdani(rules, SETS, RANGES, grid=11, centroid="sampled")
    for (slow, fast), got in zip(system.firing(X), system.predict(X)):
        nodes, dense = np.union1d(np.linspace(0, 100, 11), [60 - 60 * slow, 30 + 50 * fast]), np.linspace(0, 100, 20001)
        heights = np.maximum(np.interp(nodes, [0, 60], [1, 0]).clip(0, slow), np.clip((nodes - 30) / 50, 0, fast))
        assert got == pytest.approx(centroid(np.interp(dense, nodes, heights), dense), abs=1e-4)


@pytest.mark.parametrize("implication", ["min", "product", "lukasiewicz"])
def test_an_input_that_fires_no_rule(implication):
    rules, rows = "IF temp IS hot THEN fan IS fast", [[15, 0], [np.nan, 0]]
    for default, expected in ((None, 50), (7, 7), ({"fan": math.nan}, math.nan)):
        system = Mamdani(rules, SETS, RANGES, grid=11, implication=implication, default=default)
        np.testing.assert_equal(system.predict(rows), [expected, math.nan])


def test_inputs_by_name_within_their_ranges_and_several_outputs():
    sets = SETS | {"vent": {"open": triangle(sp.Symbol("vent"), 0, 1, 2)}}
    system = Mamdani(
        "IF temp IS hot THEN fan IS slow AND vent IS open", sets, {**RANGES, "vent": (0, 4), temp: (0, 40)}
    )
    assert system.outputs_ == ("fan", "vent") and system.symbols_ == (temp, load)
    np.testing.assert_allclose(system.predict(pd.DataFrame({"load": [0], "temp": [99]})), [[20, 1]], atol=0.01)
    with pytest.raises(DataError, match="'load' is missing"):
        system.predict({"temp": 1})


def test_it_exports():
    system = Mamdani(RULES, SETS, RANGES, grid=11)
    assert "double f(double temp, double load)" in ufosym.to_c(system)
    np.testing.assert_allclose(ufosym.lambdify(system)(*X.T), system.predict(X))


@pytest.mark.parametrize(
    "rules, words",
    [
        ("IF tmp IS hot THEN fan IS fast", "Did you mean 'temp'"),
        ("IF temp IS hott THEN fan IS fast", "Did you mean 'hot'"),
        ("IF temp IS vary hot THEN fan IS fast", "Did you mean 'very'"),
        ("IF temp IS hot THEN fan IS fast WITH 2", "between 0 and 1"),
        ("IF fan IS slow THEN fan IS fast", "no rule can test"),
        ("IF temp IS hot", "ends too soon"),
        ("", "ends too soon"),
        ("IF " + "NOT " * 5000 + "temp IS hot THEN fan IS fast", "nests deeper"),
        ("IF temp IS hot THEN y = speed", "'speed' is not an input"),
        ("IF temp IS hot THEN y = __import__(1)", "no function called"),
    ],
    ids=lambda text: text[:20],
)
def test_bad_rules_are_pointed_at(rules, words):
    with pytest.raises(ParseError, match=words):
        Mamdani(rules, SETS, RANGES)


def test_bad_settings():
    for ranges, options in (({}, {}), ({fan: (200, 300)}, {}), (RANGES | {"tmp": (0, 1)}, {}), (RANGES, {"grid": 1})):
        with pytest.raises(SettingError):
            Mamdani(RULES, SETS, ranges, **options)
    with pytest.raises(LimitError):
        Mamdani(RULES, SETS, RANGES, grid=10**9)


def test_sugeno_weighs_its_formulas():
    rules = "IF load IS low THEN y = Max(temp, 2) WITH 0.5\nIF load IS high THEN y = sqrt(temp)"
    system = Sugeno(rules, {temp: {}, load: SETS[load]})
    np.testing.assert_allclose(system.predict([[9, 0.5], [-1, 0], [1, 5]]), [5, 2, math.nan])


def test_learned_rules_are_the_model():
    frame = pd.DataFrame(np.random.default_rng(0).uniform(-1, 1, (400, 2)), columns=["air flow", "if"])
    y = (abs(frame["air flow"]) + np.maximum(frame["if"], 0)).rename("drop")
    model = TakagiSugenoRegressor(max_rules=4).fit(frame[:300], y[:300])
    assert model.score(frame[300:], y[300:]) > 0.98 and "THEN drop =" in model.rules_
    read_back = Sugeno(model.format_rules(17), model.sets_)
    np.testing.assert_allclose(read_back.predict(frame), model.predict(frame), atol=1e-12)
    np.testing.assert_allclose(read_back.firing(frame * 1e9).sum(axis=1), 1)


def test_linear_data_need_one_rule():
    y = X @ [2, -3] + 1
    model = TakagiSugenoRegressor().fit(X, y)
    assert model.rules_ == "IF x0 IS anything THEN y = 1 + 2*x0 - 3*x1"
    np.testing.assert_allclose(model.predict(X), LinearRegression().fit(X, y).predict(X))


def test_it_is_a_scikit_learn_estimator():
    repeats = {"check_sample_weight_equivalence_on_dense_data": "Repeating a row changes the count of rows."}
    check_estimator(TakagiSugenoRegressor(max_rules=2), expected_failed_checks=repeats, on_skip=None)


def test_narrow_sets_and_vertical_edges_need_no_grid():
    sets = {load: SETS[load], fan: {"slow": triangle(fan, 11, 11.1, 11.5), "fast": trapezoid(fan, 70.3, 70.3, 71, 71)}}
    system = Mamdani(["IF load IS low THEN fan IS slow", "IF load IS high THEN fan IS fast"], sets, RANGES)
    assert system.predict([[0], [1]]) == pytest.approx([11.2, 70.65], abs=1e-3)


def test_a_coarse_grid_is_joined_by_chords():
    default, chords = (Mamdani(RULES, SETS, RANGES, grid=21, centroid=kind) for kind in (None, "sampled"))
    assert np.array_equal(default.predict(X), chords.predict(X))


def test_other_spellings_of_rules_and_sets():
    sets = {"load": {"low": "1 - load", "high": triangle("load", 0, 1, 1)}, fan: SETS[fan]}
    system = Mamdani(
        "RULE 1: If (load is low), then (fan is slow).\nRULE 2: if load is high then fan is fast.", sets, RANGES
    )
    assert system.predict([[0]]) == pytest.approx([20])
