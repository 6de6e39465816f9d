import numpy as np
import pandas as pd
import pytest
import sympy as sp
from pytest import approx
from scipy.integrate import solve_ivp
from scipy.optimize import curve_fit

from ufosym import Constraints, ODERegressor, Pool
from ufosym.core.errors import DataError, SettingError
from ufosym.dynamics import discovery
from ufosym.dynamics.noise import TrajectoryNoise
from ufosym.dynamics.shooting import Shot, flow_of
from ufosym.dynamics.trajectories import Trajectories
from ufosym.dynamics.typed import fit_system
from ufosym.fitting.likelihoods import Noise

T = np.linspace(0, 10, 120)


def solved(rates, start, t, names=None, noise=0.0, relative=0.0, seed=0):
    X = solve_ivp(lambda time, x: rates(time, *x), (t[0], t[-1]), start, "DOP853", t, rtol=1e-11, atol=1e-13).y.T
    errors = np.random.default_rng(seed).standard_normal(X.shape)
    X = X + errors * (noise + relative * X)
    return X if names is None else pd.DataFrame(X[:, : len(names)], columns=names)


def predation(t, prey, fox):
    return 1.1 * prey - 0.4 * prey * fox, 0.1 * prey * fox - 0.4 * fox


def lorenz(t, x, y, z):
    return 10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z


def pendulum(t, angle, speed):
    return speed, -2.3 * np.sin(angle) - 0.15 * speed


def epidemic(t, s, i):
    return -0.83 * s * i, 0.83 * s * i - 0.31 * i


def weights(expr):
    """Each term, as text, with its weight."""
    return {str(term): float(weight) for term, weight in expr.as_coefficients_dict().items()}


def found(t, X, inputs=None, **settings):
    return ODERegressor(**{"effort": 0.2, "n_jobs": 1, "random_state": 0} | settings).fit(t, X, inputs)


def test_chaos_without_noise_gives_the_exact_system():
    x, y, z = sp.symbols("x y z")
    model = found(T, solved(lorenz, [2, 1, 20], T, ["x", "y", "z"]), effort=1)
    assert model.expr_ == (10 * y - 10 * x, 28 * x - x * z - y, x * y - 8 * z / 3)
    assert set(model.noise_.values()) == {"none: the equation is exact"}


def test_uneven_shuffled_times_and_missing_values():
    rng = np.random.default_rng(1)
    t = np.sort(rng.uniform(0, 30, 200))
    X = solved(predation, [10, 5], t, ["prey", "fox"], relative=0.03).mask(rng.random((200, 2)) < 0.2)
    order = rng.permutation(200)
    model = found(t[order], X.iloc[order])
    assert weights(model.expr_[0]) == approx({"prey": 1.1, "fox*prey": -0.4}, rel=0.03)
    assert weights(model.expr_[1]) == approx({"fox": -0.4, "fox*prey": 0.1}, rel=0.03)
    assert model.noise_["prey"].startswith("proportional")


def test_a_shared_rate_has_one_constant_across_several_trajectories():
    starts, times = [[3, 0.1], [1, 0.5]], [T, T[:70] + 5]
    model = found(times, [solved(epidemic, start, t, ["s", "i"], noise=0.01) for start, t in zip(starts, times)])
    assert sorted(np.abs(list(model.params_.values()))) == approx([0.31, 0.83], rel=0.02)
    assert weights(model.expr_[0])["i*s"] == -weights(model.expr_[1])["i*s"]
    assert model.starts_ == approx(np.array(starts), abs=0.02)


def test_a_position_alone_gives_a_second_order_equation():
    model = found(T, solved(pendulum, [2.5, 0], T, ["angle"], noise=0.03), order=2)
    assert str(model.expr_[0]) == "angle_dot"
    assert weights(model.expr_[1]) == approx({"sin(angle)": -2.3, "angle_dot": -0.15}, rel=0.05)
    assert model.equations_[0].lhs == sp.Function("angle")(model.time_).diff(model.time_, 2)


def test_dsolve_accepts_the_equations():
    model = found(T, pd.DataFrame({"x": np.cos(T), "v": -np.sin(T)}))
    x, v = sp.Function("x"), sp.Function("v")
    assert sp.dsolve(model.equations_, ics={x(0): 1, v(0): 0})[0].rhs == sp.cos(model.time_)


@pytest.mark.parametrize("heat", [lambda t: np.sin(1.3 * t) ** 2, lambda t: 1.0 * (t >= T[30]) - 2.0 * (t >= T[70])])
def test_smooth_and_stepped_inputs(heat):
    X = solved(lambda t, x: [1.7 * heat(t) - 0.6 * x], [1.0], T, ["x"], noise=0.01)
    model = found(T, X, pd.DataFrame({"heat": heat(T)}))
    assert weights(model.expr_[0]) == approx({"heat": 1.7, "x": -0.6}, rel=0.03)
    assert model.predict(T, heat(T)) == approx(X.to_numpy(), abs=0.05)


def test_time_is_used_only_on_request():
    X = solved(lambda t, x: [0.3 * t - 0.8 * x], [4.0], T)
    assert weights(found(T, X, explicit_time=True).expr_[0]) == approx({"t": 0.3, "x0": -0.8})
    assert sp.Symbol("t") not in found(T, X, effort=0.02).symbols_


def test_a_guess_supplies_a_term_that_is_not_listed():
    X = solved(lambda t, x: [1.5 * np.exp(-0.7 * x**2) - 0.2 * x], [-1.0], T)
    model = found(T, X, guesses=["a*exp(-b*x0**2) - c*x0"], effort=0.05)
    assert float(model.expr_[0].subs("x0", -3)) == approx(1.5 * np.exp(-6.3) + 0.6, rel=1e-6)


def test_a_guess_may_call_the_pools_own_function():
    X = solved(lambda t, x: [1 - 0.7 * np.log1p(np.exp(x))], [-4.0], T)
    model = found(T, X, pool=Pool([{"softplus": "log(1 + exp(u))"}]), guesses="a*softplus(x0) + b", effort=0.02)
    assert weights(model.expr_[0]) == approx({"1": 1, "log(exp(x0) + 1)": -0.7})


def test_the_pool_and_constraints_hold():
    X = solved(pendulum, [2.5, 0], T, ["angle", "speed"], noise=0.03)
    assert not sp.Tuple(*found(T, X, pool=Pool([]), effort=0.1).expr_).atoms(sp.Function)
    model = found(T, X, constraints={"angle": Constraints(required=["angle"])}, effort=0.1)
    assert model.expr_[0].has(sp.Symbol("angle"))
    decay = found(T, 3 * np.exp(-0.52 * T), pool=Pool([], w=[-1, -0.5, 0.5, 1], b=[1]), effort=0.05)
    assert set(weights(decay.expr_[0]).values()) <= {-1, -0.5, 0.5, 1}


def test_units_hold():
    pytest.importorskip("pint")
    X = solved(lambda t, x, v: (v, -(v**2) / x), [1.0, 2.0], T, ["x", "v"], relative=0.01)
    model = found(T, X, units={"t": "s", "x": "m", "v": "m/s"}, effort=0.1)
    assert [weights(expr) for expr in model.expr_] == [approx({"v": 1}, rel=0.02), approx({"v**2/x": -1}, rel=0.02)]


def test_a_long_record_is_fitted_whole():
    t = np.linspace(0, 300, 3000)
    model = found(t, solved(predation, [10, 5], t, ["prey", "fox"], relative=0.05), effort=0.2)
    assert weights(model.expr_[0]) == approx({"prey": 1.1, "fox*prey": -0.4}, rel=0.005)


@pytest.mark.parametrize("scale, pace", [(1e-9, 1e4), (1e8, 1e-6)])
def test_the_units_of_the_data_do_not_matter(scale, pace):
    model = found(T * pace, scale * solved(epidemic, [3, 0.1], T, relative=0.02))
    assert weights(model.expr_[1]) == approx({"x0*x1": 0.83 / scale / pace, "x1": -0.31 / pace}, rel=0.03, abs=0)


def test_a_guess_is_preferred_where_noise_hides_the_difference():
    X = solved(lambda t, x: [0.32 * x * np.log(8 / x)], [2.0], T, relative=0.05)
    assert not found(T, X, effort=0.05).expr_[0].has(sp.log)
    assert found(T, X, guesses=["a*x0 + b*x0*log(x0)"], effort=0.05).expr_[0].has(sp.log)


def test_one_wrong_value_in_exact_data_is_named():
    X = solved(epidemic, [3, 0.1], T)
    X[40, 1] *= 3
    model = found(T, X)
    assert weights(model.expr_[1]) == approx({"x0*x1": 0.83, "x1": -0.31}, rel=1e-6)
    assert model.noise_["x1"].endswith(f"outliers at t = {T[40]:g}")


def test_the_errors_of_a_rough_integrator_are_not_fitted():
    t = np.linspace(0, 30, 150)
    model = found(t, solve_ivp(lambda t, x: predation(t, *x), (0, 30), [10, 5], t_eval=t).y.T, effort=0.1)
    assert weights(model.expr_[1]) == approx({"x1": -0.4, "x0*x1": 0.1}, rel=0.01)


def test_a_system_that_blows_up_is_passed_over(monkeypatch):
    x, y = sp.Symbol("x0"), solved(lambda t, x: [0.2 * x], [1.0], T, relative=0.02)
    data = Trajectories.of([x], [], [(T, y, np.zeros((len(T), 0)))])
    systems = [fit_system([rate], [], data, {}, {}) for rate in (x**2 / 5, x / 5)]
    monkeypatch.setattr(discovery._Discovery, "ranked", lambda *_: iter(systems))
    assert found(T, y).expr_ == (x / 5,)


def test_a_row_of_the_front_can_be_selected():
    model = found(T, solved(epidemic, [3, 0.1], T, noise=0.02))
    chosen, other = model.expr_, model.select(1).expr_
    assert other == tuple(model.front_["expr"][1]) != chosen
    values = {sp.Symbol(name): value for name, value in model.params_.items()}
    assert weights(model.form_[1].subs(values)) == approx(weights(other[1]))


def test_a_constant_state_has_no_rate():
    assert found(T, np.column_stack([np.exp(-T), 0 * T + 3, 0 * T])).expr_[1:] == (0, 0)
    assert found(T, np.ones((len(T), 2))).expr_ == (0, 0)


@pytest.mark.parametrize(
    "t, X, message",
    [
        (T, np.ones((5, 2)), "a row for each"),
        (np.zeros(9), np.ones(9), "occurs twice"),
        (T[:3], np.ones(3), "at least 5"),
        (T, T + np.inf, "infinite"),
        (T * np.nan, T, "missing in row 0"),
        (T, pd.DataFrame({"t": T}), "Rename"),
        (T, pd.DataFrame({"x": ["a"] * len(T)}), "real numbers"),
        (pd.date_range("2020", periods=9), np.ones(9), "dates"),
        ([T, T], [T], "1 trajectories"),
        (T, np.ones((len(T), 30)), "at most 24"),
    ],
)
def test_bad_data_are_refused(t, X, message):
    with pytest.raises(DataError, match=message):
        found(t, X)


@pytest.mark.parametrize(
    "settings", [{"order": 3}, {"guesses": {"y": "a*y"}}, {"start": {"a": 1}}, {"units": {"x0": "m"}}]
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(SettingError):
        found(T, np.exp(-T), **settings)


def test_values_and_errors_match_a_fit_of_the_closed_solution():
    def logistic(t, K, r, start):
        return K / (1 + (K / start - 1) * np.exp(-r * t))

    y = logistic(T, 740, 0.9, 12) + np.random.default_rng(0).normal(0, 15, len(T))
    values, covariance = curve_fit(logistic, T, y, [700, 1, 10])
    model = ODERegressor("r*x0*(1 - x0/K)").fit(T, y)
    assert list(model.params_.values()) == approx(values[:2], rel=1e-3)
    assert list(model.stderr_.values()) == approx(np.sqrt(covariance.diagonal()[:2]), rel=0.03)


def test_a_long_chaotic_record():
    t = np.linspace(0, 40, 1000)
    X = solved(lorenz, [2, 1, 20], t, ["x", "y", "z"], noise=1.0)
    model = ODERegressor({"z": "x*y - b*z", "x": "s*(y - x)", "y": "x*(r - z) - y"}).fit(t, X)
    for name, truth in {"s": 10, "r": 28, "b": 8 / 3}.items():
        assert abs(model.params_[name] - truth) < 4 * model.stderr_[name] < 0.02 * truth


def test_standard_errors_cover_the_truth():
    t, misses = np.linspace(0, 25, 80), []
    for seed in range(8):
        X = solved(predation, [10, 5], t, relative=0.05, seed=seed)
        model = ODERegressor(["a*x0 - b*x0*x1", "c*x0*x1 - d*x1"]).fit(t, X)
        misses += [(model.params_[k] - truth) / model.stderr_[k] for k, truth in zip("abcd", (1.1, 0.4, 0.1, 0.4))]
    assert 0.6 < np.sqrt(np.mean(np.square(misses))) < 1.5


def test_second_order_with_a_bound():
    X = solved(pendulum, [2.5, 0], T, ["q"], noise=0.02)
    assert ODERegressor("-g*sin(q) - c*q_dot", order=2).fit(T, X).params_ == approx({"g": 2.3, "c": 0.15}, rel=0.02)
    assert ODERegressor("-g*sin(q) - c*q_dot", order=2, bounds={"c": (0, 0.1)}).fit(T, X).params_["c"] == 0.1


def test_a_forcing_frequency_needs_no_start():
    X = solved(lambda t, x: [2 * np.cos(3.1 * t) - 0.5 * x], [1.0], T, noise=0.02)
    params = ODERegressor("A*cos(w*t) - k*x0", random_state=0).fit(T, X).params_
    assert (params["A"], abs(params["w"]), params["k"]) == approx((2, 3.1, 0.5), rel=0.03)


def test_a_state_that_was_never_measured():
    X = solved(epidemic, [3, 0.02], T, ["s", "i"], relative=0.02).assign(s=np.nan)
    model = ODERegressor({"s": "-b*s*i", "i": "b*s*i - g*i"}, random_state=0).fit(T, X)
    assert (*model.params_.values(), model.starts_[0, 0]) == approx((0.83, 0.31, 3), rel=0.03)


def test_redundant_parameters_have_no_standard_error():
    model = ODERegressor("-a*b*x0").fit(T, solved(lambda t, x: [-0.3 * x], [1.0], T, noise=0.01))
    assert model.stderr_ == {"a": np.inf, "b": np.inf}


@pytest.mark.parametrize("equations", [["a*x0", "b*x0"], {"y": "a*y"}, "a*x1", "a*x0_dot"])
def test_equations_that_do_not_suit_the_columns(equations):
    with pytest.raises(SettingError):
        ODERegressor(equations).fit(T, np.exp(-T))


@pytest.mark.parametrize("rate, value", [("k*x0", 4500.0), ("x0/k", 1e200)])
def test_a_candidate_that_overflows_gets_no_score(rate, value):
    x, k = sp.symbols("x0 k")
    data = Trajectories.of([x], [], [(T, np.exp(-T)[:, None], np.zeros((len(T), 0)))])
    noise = TrajectoryNoise(data, np.ones(data.y.shape), (Noise(),), *np.full((2, 1), 0.1))
    with np.errstate(all="ignore"):
        assert Shot.at(flow_of([sp.sympify(rate)], [k], data, 10**5), np.array([value]), data.y, noise) is None


def test_masked_values_count_as_missing():
    X = np.ma.masked_array(np.where(T // 1 == 3, -999.0, np.exp(-0.37 * T)), T // 1 == 3)
    assert ODERegressor("-k*x0").fit(T, X).params_["k"] == approx(0.37)


def test_a_handful_of_times():
    assert weights(found(T[:6], np.exp(-0.37 * T[:6]), effort=0.02).expr_[0]) == approx({"x0": -0.37})
