import numpy as np
import pytest
import sympy as sp

from ufosym import fuzzy
from ufosym.core.errors import DataError, SettingError
from ufosym.fuzzy import check_lyapunov, common_lyapunov, equilibria
from ufosym.numerics.evaluation import evaluate

x, y = sp.symbols("x y")
PENDULUM = {x: y, y: -sp.sin(x) - y / 2}


def test_a_recurrent_network_against_a_loop():
    rng = np.random.default_rng(0)
    W, U, b, C, X = (rng.normal(size=shape) for shape in ((3, 3), (3, 2), 3, (1, 3), (6, 2)))
    state, truth = np.zeros(3), []
    for row in X:
        state = np.tanh(W @ state + U @ row + b)
        truth.append(C @ state + 2)
    network = fuzzy.recurrent_network(W, U, b, output_weights=C, output_bias=[2])
    np.testing.assert_allclose(network.simulate(X), truth, atol=1e-13)
    with pytest.raises(DataError, match="input_weights"):
        fuzzy.recurrent_network(W, U.T)


@pytest.mark.parametrize("activation", ["sign", "satlins"])
def test_a_hopfield_network_recalls_and_its_energy_falls(activation):
    patterns = np.random.default_rng(1).choice([-1, 1], (2, 20))
    weights, noisy = 2 * fuzzy.hebb(patterns), patterns[0] * np.repeat([-1, 1], [3, 17])
    network = fuzzy.hopfield_network(weights, activation=activation)
    path = np.vstack([noisy, network.trajectory(10, noisy)])
    assert path[-1].tolist() == patterns[0].tolist()
    energy = evaluate(fuzzy.hopfield_energy(weights, activation=activation), network.states, path)
    assert (np.diff(energy) <= 1e-12).all() and energy[-1] < energy[0]


def test_only_synchronous_updates_cycle():
    for synchronous, truth in ((True, [[-1, 1], [1, -1]]), (False, [[-1, -1], [-1, -1]])):
        network = fuzzy.hopfield_network([[0, 1], [1, 0]], activation="sign", synchronous=synchronous)
        assert network.trajectory(2, [1, -1]).tolist() == truth


def summary(*arguments, **options):
    return [(rest.point.round(6).tolist(), rest.stability) for rest in equilibria(*arguments, **options)]


def test_equilibria_and_their_eigenvalues():
    pi = round(np.pi, 6)
    assert summary(PENDULUM, (-4, 4)) == [([-pi, 0], "unstable"), ([0, 0], "stable"), ([pi, 0], "unstable")]
    assert np.sort(equilibria(PENDULUM, (-1, 1))[0].eigenvalues) == pytest.approx(np.sort(np.roots([1, 0.5, 1])))
    logistic = summary({"x": "r*x*(1 - x)"}, (0, 1), inputs={"r": 2.5}, discrete=True)
    assert logistic == [([0], "unstable"), ([0.6], "stable")]
    memory = fuzzy.hopfield_network([[0, 2], [2, 0]])
    assert summary(memory, (-1, 1)) == [([-1, -1], "stable"), ([0, 0], "unstable"), ([1, 1], "stable")]
    assert summary({"x": "1e-9*(2e6 - x)"}, (0, 1e7)) == [([2e6], "stable")]


@pytest.mark.parametrize("rate", ["x^2", "-x^3", "(x - 0.3)^2", "Max(-x, x/2)", "-sign(x) - x"])
def test_eigenvalues_do_not_speak_at_a_border_or_a_kink(rate):
    assert [rest.stability for rest in equilibria({"x": rate}, (-1, 1.5))] == ["undecided"]


def test_a_small_rate_is_not_an_equilibrium():
    assert equilibria({"x": "exp(-x^2)"}, (-40, 40)) == equilibria({"x": "x^2 + 1e-10"}, (-1, 1)) == []


@pytest.mark.parametrize(
    "candidate, system, ranges, options, asymptotic",
    [
        ("1.5*x^2 + x*y + y^2", {"x": "y", "y": "-x - y"}, (-9, 9), {}, True),
        ("1.5*x^2 - x*y + y^2", {"x": "-y", "y": "x + (x^2 - 1)*y"}, (-0.7, 0.7), {}, True),
        ("1 - cos(x) + y^2/2", PENDULUM, (-3, 3), {}, False),
        ("x^2 + y^2", {"x": "y", "y": "-x"}, (-1, 2), {}, False),
        ("x^2 + y^2", {"x": "y", "y": "-x - (1 - x^2)*y"}, (-0.9, 0.9), {}, False),
        ("x^4 + y^2", {"x": "-x^3 + x^4", "y": "-y"}, (-0.9, 0.8), {}, True),
        ("(x - 1)^2", {"x": "x*(1 - x)"}, (0.1, 3), {"equilibrium": [1]}, True),
        ("(x - 0.6)^2", {"x": "2.5*x*(1 - x)"}, (0.45, 0.7), {"equilibrium": {"x": 0.6}, "discrete": True}, True),
        ("h0^2 + h1^2", fuzzy.recurrent_network([[0.5, 0.3], [-0.2, 0.4]]), (-1, 1), {}, True),
        ("x0^2 + x1^2", fuzzy.hopfield_network([[0, 0.5], [0.5, 0]]), (-3, 3), {}, True),
        ("x^2", {"x": "-sin(x)"}, (0, 3), {}, True),
    ],
)
def test_proofs(candidate, system, ranges, options, asymptotic):
    verdict = check_lyapunov(candidate, system, ranges, **options)
    assert (verdict.status, verdict.asymptotic) == ("proved", asymptotic)


@pytest.mark.parametrize(
    "candidate, system",
    [
        (x**2, {x: -x + x**2}),
        (x**2, {x: x / 10**12 - x**3}),
        (x**2, {x: -x + 3 * x * sp.exp(-(10**12) * (x - sp.Rational(7, 9)) ** 2)}),
        (x**2, {x: -x, y: y}),
        (x**2 + y**2, {x: -x + 3 * y, y: -y}),
        (x**2 - y**4, {x: -x, y: y}),
    ],
)
def test_a_refuting_point_does_refute(candidate, system):
    verdict = check_lyapunov(candidate, system, (-2, 2))
    assert verdict.status == "refuted" and not verdict
    at = dict(zip(system, map(sp.Rational, verdict.point)))
    change = sum(candidate.diff(state) * rate for state, rate in system.items())
    assert any(verdict.point) and (candidate.subs(at) <= 0 or change.subs(at) > 0)


@pytest.mark.parametrize(
    "candidate, system, options",
    [
        (x**2, {x: x / 10**40 - x**3}, {}),
        (x**2, {x: sp.Rational(1, 10**30) - x}, {}),
        (x**2, {x: -x / (x - 1) ** 2}, {}),
        (x**2, {x: sp.Piecewise((x, sp.Eq(x, sp.Rational(1, 3))), (-x, True))}, {}),
        (x**2 * (x - 5) ** 2, {x: sp.Piecewise((0, sp.Eq(x, 0)), (5, True))}, {"discrete": True}),
    ],
)
def test_what_is_false_is_never_proved(candidate, system, options):
    assert not check_lyapunov(candidate, system, (-2, 2), max_boxes=300, **options)


def test_bad_checks():
    for candidate, system, ranges in (("x^2", {"x": "1 - x"}, (-2, 2)), ("a*x^2", {"x": "-x"}, (-1, 1))):
        with pytest.raises(SettingError):
            check_lyapunov(candidate, system, ranges)
    with pytest.raises(SettingError, match="finite range"):
        equilibria(PENDULUM, {x: (0, 1)})


@pytest.mark.parametrize("seed", range(5))
def test_a_planted_common_matrix_is_found(seed):
    rng = np.random.default_rng(seed)
    change = rng.normal(size=(4, 4)) * 10.0 ** rng.integers(-3, 4, 4)
    contractions = [0.995 * A / np.linalg.norm(A, 2) for A in rng.normal(size=(4, 4, 4))]
    matrices = np.linalg.inv(change) @ contractions @ change
    result = common_lyapunov(matrices)
    assert result.status == "proved"
    root = np.linalg.cholesky(result.P).T
    assert max(np.linalg.norm(root @ A @ np.linalg.inv(root), 2) for A in matrices) < 1


def test_stable_rules_can_make_an_unstable_system():
    matrices = [[[1, -0.5], [1, 0]], [[-1, -0.5], [1, 0]]]  # Tanaka and Sugeno's example: their product grows.
    assert abs(np.linalg.eigvals(np.matmul(*matrices))).max() > 1
    assert common_lyapunov(matrices).status == common_lyapunov([np.eye(2)]).status == "refuted"
    assert common_lyapunov(matrices[:1])
    low = fuzzy.trapezoid(y, -np.inf, -np.inf, -1, 1)
    system = fuzzy.takagi_sugeno_system((x, y), (low, 1 - low), matrices, initial=(1, 0.5))
    assert system.trajectory(1)[0] == pytest.approx([-0.75, 1])


def test_volterras_function_is_proved():
    prey = {"x": "x*(1 - y)", "y": "y*(x - 1)"}
    verdict = fuzzy.check_lyapunov("x - log(x) + y - log(y)", prey, (0.2, 3), equilibrium=[1, 1])
    assert (verdict.status, verdict.asymptotic, verdict.change) == ("proved", False, 0)
