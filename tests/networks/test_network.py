from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import sympy as sp
from sklearn.base import clone

from ufosym import load, save
from ufosym.core.errors import DataError, LimitError, ParseError, UnsupportedError
from ufosym.networks import FunctionalNetwork

DIAGNOSIS = "u = G(x, y); v = N(y, z); w = M(x, z); d = F(u, z); d = K(x, v); d = L(y, w)"
REDUCTIONS = {
    DIAGNOSIS: "d = k(p(x) + q(y) + r(z))",
    "d = A(B(C(x, y), z), w) = D(x, E(y, H(z, w)))": "d = k(p(x) + q(y) + r(z) + s(w))",
    "d = A(B(a, b), C(c, e), f) = D(E(a, c), G(b, e), f)": "d = T(p(a) + q(b) + r(c) + s(e), f)",
    "d = A(B(C(D(a, b), c), e), f) = E(a, F(b, G(c, H(e, f))))": "d = k(p(a) + p1(f) + q(b) + r(c) + s(e))",
    "d = F(G(x, y, t), z) = K(x, t, N(y, z))": "d = k(p(x, t) + q(y) + r(z))",
    "a = A(i, j); d = F(G(a, y), z) = K(a, N(y, z)); e = H(d, w)": "e = H(k(p(A(i, j)) + q(y) + r(z)), w)",
    "u = G(x, y); d = F(u, z) = K(x, N(y, z)); e = H(u, w)": "d = k(p(x) + q(y) + r(z))\ne = H1(p(x) + q(y), w)",
    "d = F(F(x, y), z) = F(x, F(y, z))": "d = phi_inv(phi(x) + phi(y) + phi(z))",
    "d = F(G(x, y), z) = D(x, y, z)": "d = F(G(x, y), z)",
}


def random_neurons(arities, rng):
    neurons = {}
    for name, arity in arities.items():
        u = sp.symbols(f"u:{arity}")
        inner = sum(rng.uniform(0.3, 1) * each for each in u) + (sp.sin(sp.prod(u)) / 5 if arity > 1 else 0)
        neurons[name.removesuffix("_inv")] = sp.Lambda(u, rng.uniform(0.5, 2) * sp.asinh(inner + rng.normal()))
    return neurons


@pytest.mark.parametrize("text, expected", REDUCTIONS.items())
def test_the_reduced_network_equals_every_route_of_the_original(text, expected):
    rng, network = np.random.default_rng(0), FunctionalNetwork(text)
    reduced = network.reduce()
    assert str(reduced) == expected and reduced.steps
    links = {call.name for f in reduced.original_neurons().values() for call in f.atoms(sp.Function)}
    neurons = random_neurons(dict.fromkeys(sorted(links), 1) | reduced.neurons, rng)
    routes = network.formulas(reduced.original_neurons(neurons))
    point = {unit: rng.normal() for unit in network.input_units}
    own = {name: neurons[name.removesuffix("_inv")] for name in reduced.neurons if not name.endswith("_inv")}
    for unit, (formula,) in reduced.formulas(own).items():
        for route in routes[unit]:
            assert float(route.subs(point)) == pytest.approx(float(formula.subs(point)), abs=1e-12)


SOLVED = {
    "s = x + y; d = f(s); d = g(x)*h(y)": "d = C2*exp(C1*(x + y))",
    "d = f(x^2 + y^2) = g(x)*h(y)": "d = C2*exp(C1*(x**2 + y**2))",
    "d = f(x*y) = g(x) + h(y)": "d = C1*log(x*y) + C2",
    "d = F(x, z) = G(x, y) + H(y, z)": "d = chi(z) + phi(x)",
    "d = F(x + y, z) = G(x, y + z)": "d = phi(x + y + z)",
    "d = F(t*x, t*y) = g(t)*F(x, y)": "d = (t*x)**C1*phi(y/x)",
    "d = F(G(x, y), z) = M(x, z) + N(y, z)": "d = (p(x) + q(y))*r(z) + s(z)",
    "d = f(x + y) = F(f(x), f(y))": "d = f(x + y)",
    "d = F(x + y, t) = F(x, t) + F(y, t); e = F(x, s + t) = F(F(x, s), t)": (
        "d = (x + y)*exp(C1*t)\ne = x*exp(C1*(s + t))"
    ),
}


@pytest.mark.parametrize("text, expected", SOLVED.items())
def test_coincidences_go_to_the_solver(text, expected):
    rng, network = np.random.default_rng(0), FunctionalNetwork(text)
    reduced = network.reduce()
    assert str(reduced) == expected and reduced.complete and str(reduced.original) == str(network)
    given = random_neurons(reduced.neurons, rng) | {name: rng.uniform(0.5, 1) for name in reduced.parameters or ()}
    routes = network.formulas(reduced.original_neurons(given))
    point = {unit: rng.uniform(0.5, 2) for unit in network.input_units}
    for unit, (formula,) in reduced.formulas(given).items():
        assert [float(route.subs(point)) for route in routes[unit]] == pytest.approx([float(formula.subs(point))] * 2)


def test_constant_solutions_alone_do_not_reduce_a_network():
    assert FunctionalNetwork("d = f(x + y^2*x) = g(x*y + sin(y))").reduce().functional_equations()


def test_a_notebook_shows_the_network_before_and_after():
    page = FunctionalNetwork("d = f(`<b>` + y) = g(`<b>`)*h(y)").reduce()._repr_mimebundle_()["text/html"]
    assert page.count("<svg") == 2 and "Assuming" in page and "<b>" not in page


def test_fit_chooses_among_the_families_of_solutions(tmp_path):
    X = np.random.default_rng(0).uniform(0.2, 1.5, (60, 2))
    network = FunctionalNetwork("d = f(x + y) + f(x - y) = 2*f(x)*f(y)")
    save(network.reduce(), tmp_path / "reduced.json")
    reduced = load(tmp_path / "reduced.json")
    assert [str(each) for each in reduced.alternatives] == ["d = 2*cosh(C1*x)*cosh(C1*y)"]
    for law in (np.cos, np.cosh):
        f = network.fit(X, 2 * law(1.3 * X).prod(axis=1)).neurons_["f"]
        assert float(f(3)) == pytest.approx(law(3.9))


@pytest.mark.parametrize(
    "text, law",
    [
        (DIAGNOSIS, "sqrt(y)*exp(-x**2)/z"),
        ("d = F(F(x, y), z) = F(x, F(y, z))", "1/(1/x + 1/y + 1/z)"),
        ("d = F(x + y, z) = G(x, z)*H(y, z)", "z*exp((x + y)/z)"),
    ],
)
def test_the_search_learns_neurons_as_laws(text, law):
    X, law = np.random.default_rng(0).uniform(0.3, 1.5, (150, 3)), sp.lambdify(sp.symbols("x y z"), law)
    network = FunctionalNetwork(text, family="search").fit(X, law(*X.T))
    (formula,) = network.reduce().formulas(network.neurons_)["d"]
    assert float(formula.subs({"x": 2, "y": 3, "z": 4})) == pytest.approx(law(2, 3, 4), rel=1e-9)  # Far from the data.
    assert all(sp.count_ops(neuron.expr) <= 3 for neuron in network.neurons_.values())


def test_units_and_an_unsolved_coincidence():
    network = FunctionalNetwork("h = K(a, b, c); g = L(e, f)\ni = M(h, d)  # As N's first output.\ni, j = N(h, g)")
    assert (str(network.intermediate_units), str(network.output_units)) == ("(h, g)", "(i, j)")
    assert len(network.functional_equations()) == len(network.reduce().functional_equations()) == 1
    labels = [node.text for node in ElementTree.fromstring(network._repr_svg_()).iter() if node.tag.endswith("text")]
    assert sorted(labels) == sorted("abcdefghijKLMN")


def test_names_stay_text_in_the_drawing():
    drawing = FunctionalNetwork("d = F(`<script>&`, 2*y)")._repr_svg_()
    assert "<script>&" in [node.text for node in ElementTree.fromstring(drawing).iter()]


@pytest.mark.parametrize(
    "text, error",
    [
        ("u = F(v); v = G(u)", UnsupportedError),
        ("d = F(x); e = F(x, y)", UnsupportedError),
        ("d = F(x,", ParseError),
        ("F(x)", UnsupportedError),
        ("; ".join(f"u{k + 1} = F{k}(u{k}, G{k}(u{k}))" for k in range(40)), LimitError),
    ],
)
def test_bad_networks(text, error):
    with pytest.raises(error):
        FunctionalNetwork(text)


@pytest.mark.parametrize(
    "text, law",
    [
        (DIAGNOSIS, lambda x, y, z: np.sqrt(x + y**2 + 2 * z)),
        (DIAGNOSIS, lambda x, y, z: (x + y**2 - 2 * z) ** 2),
        ("d = F(G(x, y), z)", lambda x, y, z: (x * y + x) * z + z**2),
        ("d = F(F(x, y), z) = F(x, F(y, z))", lambda x, y, z: np.sqrt(x**2 + y**2 + z**2)),
        ("d = p(x)*q(y) + r(z)", lambda x, y, z: (1 + x) * y**2 - z**3),
    ],
)
def test_fit_learns_the_neurons(text, law):
    train, test = np.random.default_rng(0).uniform(0.2, 1.5, (2, 150, 3))
    network = clone(FunctionalNetwork(text)).fit(train, law(*train.T))
    assert network.predict(test) == pytest.approx(law(*test.T), abs=1e-6)
    (formula,) = network.reduce().formulas(network.neurons_)["d"]
    assert float(formula.subs(dict(zip("xyz", test[0])))) == pytest.approx(law(*test[0]), abs=1e-6)


def test_columns_and_outputs_are_matched_by_name():
    table = pd.DataFrame(np.random.default_rng(0).uniform(size=(80, 3)), columns=["z", "y", "x"])
    targets = pd.DataFrame({"j": table.x * table.y + table.z, "i": table.x * table.y * table.z})
    network = FunctionalNetwork("u = G(x, y); i, j = N(u, z)", degree=2).fit(table, targets)
    assert network.predict(table) == pytest.approx(targets[["i", "j"]].to_numpy(), abs=1e-6)
    with pytest.raises(DataError, match="no column for x"):
        network.fit(table[["y", "z"]], targets)
