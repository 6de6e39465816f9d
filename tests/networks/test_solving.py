import mpmath
import pytest
import sympy as sp

from ufosym import parse
from ufosym.core.errors import LimitError, ParseError, UnsupportedError
from ufosym.networks import NoSolutionError, solve

x, y = sp.symbols("x y")

# The equation, its family, its main solution, and whether that is known to be all.
KNOWN = [
    ("f(x + y) = f(x) + f(y)", "Cauchy I", "C1*x", True),
    ("3*g(a) + 3*g(b) = 3*g(b + a)", "Cauchy I", "C1*x", True),
    ("f(x + y + z) - f(z) = f(x) + f(y)", "Cauchy I", "C1*x", True),
    ("f(x + y) = 2*f(x)*f(y)", "Cauchy II", "exp(C1*x)/2", True),
    ("f(x - y) = f(x)/f(y)", "Cauchy II", "exp(C1*x)", True),
    ("f((x + y)/2) = sqrt(f(x)*f(y))", "Cauchy II", "exp(C1*x + C2)", True),
    ("f(sqrt(x^2 + y^2)) = f(x)*f(y)", "Cauchy II", "exp(C1*x^2)", True),
    ("f(x + y) == f(x) + f(y)", "Cauchy I", "C1*x", True),
    ("f(x/y) + f(y) = f(x)", "Cauchy III", "C1*log(x)", True),
    ("f(x*y) = f(x)*f(y)", "Cauchy IV", "x^C1", True),
    ("f(x + y + x*y) = f(x) + f(y)", "Cauchy I", "C1*log(x + 1)", True),
    ("f(x + y) = g(x) + h(y)", "Pexider I", "C1*x + C2 + C3", True),
    ("f(x + y) = g(x)*h(y)", "Pexider II", "C2*C3*exp(C1*x)", True),
    ("f(x*y) = g(x) + h(y)", "Pexider III", "C1*log(x) + C2 + C3", True),
    ("f(x*y*z) = g(x)*h(y)*k(z)", "Pexider IV", "C2*C3*C4*x^C1", True),
    ("f(0.3*x + 0.7*y) = 0.3*f(x) + 0.7*f(y)", "Jensen", "C1*x + C2", True),
    ("g(u)*g(v) - g(u - v) = g(u + v)", "d'Alembert", "2*cos(C1*x)", True),
    ("F(x, z) = F(x, y) + F(y, z)", "Sincov", "phi(y) - phi(x)", True),
    ("F(x, y)*F(y, z) = F(x, z)", "Sincov", "phi(y)/phi(x)", True),
    ("F(x, F(y, z)) - F(F(x, y), z) = 0", "associativity", "phi_inv(phi(x) + phi(y))", True),
    ("F(G(x, y), z) = K(x, N(y, z))", "generalised associativity", "k(f(x) + r(y))", True),
    ("F(G(x, y), H(u, v)) = K(M(x, u), N(y, v))", "generalised bisymmetry", "k(f(x) + g(y))", True),
    ("T(s + t, x) = T(s, T(t, x))", "translation", "phi_inv(x + phi(y))", True),
    ("F(F(x, s), t) = F(x, s + t); F(x, 0) = x", "translation", "phi_inv(y + phi(x))", True),
    ("g(f(x)) = g(x) + 1", "Abel", "phi_inv(phi(x) + 1)", True),
    ("g(x/(1 + x)) = g(x) + 1", "Abel", "1/x + P(1/x)", True),
    ("f(a*x) = f(x) + 1", "Abel", "log(x)/log(a) + P(log(x)/log(a))", True),
    ("f(2*x) = 4*f(x)", "Schröder", "x^2*P(log(x)/log(2))", True),
    ("f(x + 1) = x*f(x); f(1) = 1", "linear recurrence", "gamma(x)", False),
    ("f(2*x) = f(x) + x", "Abel", "x + P(log(x)/log(2))", True),
    ("f(x + y)*f(y)^2 = exp(x + 3*y)", "multiplicative equation", "exp(x)", True),
    ("f(x)*g(y) = x*y + x", "sum of products", "C1*x", True),
    ("f(x + y) = f(x) + f(y) + 2*x*y", "linear equation", "x^2 + C1*x", True),
    ("f(x + y) + f(x - y) = 2*f(x) + 2*f(y)", "linear equation", "C1*x^2", True),
    ("f(x) + 2*f(1 - x) = x^2", "finite orbit", "(x^2 - 4*x + 2)/3", True),
    ("f(x) + f(1/(1 - x)) = x", "finite orbit", "(x^3 - x + 1)/(2*x*(x - 1))", True),
    ("f(x) = f(-x)", "finite orbit", "(phi(x) + phi(-x))/2", True),
    ("f(x*y) = x*f(y) + y*f(x)", "differential equation", "C1*x*log(x)", True),
    ("f(x + y) = f(x) + f(y) + f(x)*f(y)", "differential equation", "exp(C1*x) - 1", True),
    ("f(x + y) + f(x - y) = 2*f(x)*cos(y)", "differential equation", "C1*cos(x) + C2*sin(x)", True),
    ("f(x + y) = (f(x) + f(y))/(1 - f(x)*f(y))", "differential equation", "tan(C1*x)", False),
    ("f(x + y) = f(x) + f(y); f(x*y) = f(x)*f(y)", "Cauchy I", "x", True),
    ("f(x + y)*f(x - y) = f(x)^2 - f(y)^2", "undetermined coefficients", "C2*sin(C1*x)", False),
    ("f(x^y) = y*f(x)", "multiplicative equation", "C1*log(x)", True),
    ("f(x*y) = f(x) + f(y) + sin(x*y) - sin(x) - sin(y)", "linear equation", "C1*log(x) + sin(x)", True),
    ("f((x + y)/(1 - x*y)) = f(x) + f(y)", "Cauchy I", "C1*atan(x)", False),
    ("f(x + y) = f(x) + f(y) + abs(x + y) - abs(x) - abs(y)", "undetermined coefficients", "C1*x + abs(x)", False),
    ("f(x + y) = f(x)*f(y) - sin(x)*sin(y)", "Levi-Civita", "cos(x)", True),
    ("f(x + y) = (f(x) + f(y))/(1 + f(x)*f(y))", "differential equation", "tanh(C1*x)", False),
    ("f(x*y) = f(x) + f(y); f(e) = 1", "Cauchy III", "log(x)/log(e)", True),
    ("f(x + T) = f(x)", "Abel", "P(x/T)", True),
    ("f(x + 2) = x*f(x)", "linear recurrence", "2^(x/2)*gamma(x/2)*P(x/2)", True),
    ("f(x + 1) = f(x)^2", "Schröder", "exp(2^x*P(x))", False),
    ("F(x*u, y*v) = F(x, y)*F(u, v)", "Cauchy IV", "x^C1*y^C2", True),
    ("F((x + u)/2, (y + v)/2) = (F(x, y) + F(u, v))/2", "Jensen", "C1*x + C2*y + C3", True),
    ("F(x + y, z) = F(x, z) + F(y, z)", "Cauchy I", "x*phi(y)", True),
    ("F(x + y, t) = F(x, t) + F(y, t); F(x, s + t) = F(F(x, s), t)", "Cauchy I", "x*exp(C1*y)", True),
    ("F(t*x, t*y) = t^k*F(x, y)", "homogeneity", "x^k*phi(y/x)", True),
    ("F(x + t, y + t) = F(x, y) + t", "invariance", "x + phi(y - x)", True),
    ("F(x, y) + F(y, x) = 0", "finite orbit", "(phi(x, y) - phi(y, x))/2", True),
]


@pytest.mark.parametrize("equation, family, expected, complete", KNOWN)
def test_known_solutions(equation, family, expected, complete):
    solution = solve(equation)
    main = next(iter(solution.functions.values())).expr
    assert sp.cancel(main - parse(expected, functions=["phi", "phi_inv", "P", "k", "f", "g", "r"])) == 0
    assert (solution.family, solution.complete) == (family, complete)


def test_every_branch_of_a_sum_of_products_holds():
    solution = solve("f(x)*g(y) + h(x)*k(y) = p(x)*q(y)")
    assert solution.complete and len(solution.branches) == 8
    for branch in solution.branches:
        samples = dict(zip(branch.free_functions, ["sin(t)", "exp(t)", "t^3 + 1"]))
        chosen = branch.instance(**samples, **{c.name: k + 2 for k, c in enumerate(branch.constants)})
        f, g, h, k, p, q = (sp.lambdify(chosen[n].variables, chosen[n].expr, "mpmath") for n in "fghkpq")
        assert mpmath.almosteq(f(0.3) * g(1.1) + h(0.3) * k(1.1), p(0.3) * q(1.1), 1e-13, 1e-13)


def test_degenerate_branches_are_listed():
    assert {b["f"].expr for b in solve("f(x + y + z) = f(x)*f(y)*f(z)").branches} == {
        parse(text) for text in ("exp(C1*x)", "-exp(C1*x)", "0")
    }


@pytest.mark.parametrize(
    "equation, conditions, expected",
    [
        ("f(x + y) = f(x)*f(y)", "f(1) = 3", 3**x),
        ("f(x + y) = f(x) + f(y)", ["f(2) = 2"], x),
        ("f(x*y) = f(x)*f(y), f(2) = 8", (), x**3),
        ("f(x + y) + f(x - y) = 2*f(x)*f(y)", "f''(0) = -4", sp.cos(2 * x)),
        (sp.Eq(sp.Function("f")(x + 1), 2 * sp.Function("f")(x)), sp.Eq(sp.Function("f")(0), 1), 2**x),
    ],
)
def test_conditions_pin_the_constants(equation, conditions, expected):
    solution = solve(equation, conditions)
    assert [branch["f"].expr for branch in solution.branches] == [expected]


def test_a_recurrence_keeps_its_variable():
    fibonacci = solve("a(n) = a(n - 1) + a(n - 2); a(0) = 0; a(1) = 1")
    assert not fibonacci.constants and float(fibonacci.expr.subs("n", 12)) == pytest.approx(144)


def test_measured_conditions_give_decimals():
    found = solve("f(x + y) = g(x)*h(y); f(0.1) = 1.234567; f(2.7) = 9.87654; g(0) = 1")["f"]
    assert len(str(found.expr)) < 50 and float(found(2.7)) == pytest.approx(9.87654, rel=1e-14)


def test_a_condition_with_endless_solutions_is_not_complete():
    assert not solve("f(x + y) + f(x - y) = 2*f(x)*f(y)", "f(1) = 1/2").complete


@pytest.mark.parametrize(
    "equation",
    [
        "f(x + y) = f(x) + f(y) + x",
        "f(x) + f(1 - x) = x",
        "f(x) + g(y) = x*y",
        "f(x) = f(x) + 1",
        "f(x) = x + y",
        "f(x + y) = f(x)*f(y); f(1) = -3",
        "f(x + y) = f(x) + f(y); f(1) = 1; f(2) = 3",
        "F(x, z) = F(x, y) + F(y, z); F(1, 1) = 3",
    ],
)
def test_contradictions_are_proved(equation):
    with pytest.raises(NoSolutionError):
        solve(equation)


@pytest.mark.parametrize(
    "equation, error",
    [
        ("f(f(x)) = exp(x)", UnsupportedError),
        ("f(x^2) = x", UnsupportedError),
        ("f(x^2) = x^4 + 1; f(-1) = 7", UnsupportedError),
        ("f(x) > 1", UnsupportedError),
        ("f(x)^2 = -1", UnsupportedError),
        ("f(x)^2 = -1 - x^2", UnsupportedError),
        ("f(x + y) = f(x)*f(y) + max(x - 50, 0)", UnsupportedError),
        ("f(x*y) = f(x)*f(y) + floor(x)", UnsupportedError),
        ("exp(f(x + y)) = f(x) + tan(f(y))", UnsupportedError),
        ("f(x + y) = f(x) + f(y) + 1/0", UnsupportedError),
        ("f(x^2 + 1) = f(x) + 1", UnsupportedError),
        ("f(x*y) = f(x)*f(y); f(-1) = 1", UnsupportedError),
        ("f(x) = f(x, y)", UnsupportedError),
        ("x + y = 1", UnsupportedError),
        ("f(x + y) = f(x) + (x + y)^1000", LimitError),
        ("f(x + y + z) = f(x)^5*g(y)^4 + (f(z) + g(x) + x + y)^12", LimitError),
        ("f(x + y) = f(x)*f(y) + sin(20*x + 17*y)^9", LimitError),
        ("f(x + ) = 1", ParseError),
        ("f(x = 1", ParseError),
    ],
)
def test_what_is_out_of_reach_is_refused(equation, error):
    with pytest.raises(error):
        solve(equation)


def test_an_instance_of_associativity_is_associative():
    F = solve("F(F(x, y), z) = F(x, F(y, z))").instance(phi="exp(t)")["F"]
    assert F(x, y) == sp.log(sp.exp(x) + sp.exp(y))


def test_latex_shows_inverses_and_escapes_names():
    assert r"\phi^{-1}" in solve("F(F(x, y), z) = F(x, F(y, z))")._repr_latex_()
    text = solve("my_f(x + y) = my_f(x) + my_f(y) + `<b>$`")._repr_latex_()
    assert "<b>" not in text and "my_f" not in text and text.count("$") - text.count(r"\$") == 2


@pytest.mark.parametrize(
    "equation, member, constants",
    [
        ("f(x + y) = f(x)*g(y) + g(x)*f(y)", "C1*exp(C2*x)*sin(C3*x)", 3),
        ("f(x) + (1-x)*f(y/(1-x)) = f(y) + (1-y)*f(x/(1-y))", "-C1*(x*log(x) + (1 - x)*log(1 - x)) + C2*x", 2),
        ("f(x + y*f(x)) = f(x)*f(y)", "Max(1 + C1*x, 0)", 1),
        ("f(f(x)) = x", "phi_inv(-phi(x))", 0),
        ("f(x)^2 = x^2", "-x", 0),
        ("f(x)^2 = x^2", "abs(x)", 0),
        ("f(x - f(y)) = f(f(y)) + x*f(y) + f(x) - 1", "1 - x^2/2", 0),
        ("abs(f(x) - f(y)) = abs(x - y)", "C1 - x", 1),
        ("f(x^2 + y^2) = g(x)*h(y)", "C2*C3*exp(C1*x)", 3),
    ],
)
def test_the_solutions_of_the_textbooks_are_among_the_branches(equation, member, constants):
    branches = solve(equation).branches
    assert any(sp.expand(b["f"](x) - sp.sympify(member)) == 0 and len(b.constants) == constants for b in branches)


def test_the_cocycle_equation_has_an_arbitrary_function():
    solution, phi = solve("F(x + y, z) + F(x, y) = F(x, y + z) + F(y, z)"), sp.Function("phi")
    assert solution.complete and solution.expr == phi(x + y) - phi(x) - phi(y)
