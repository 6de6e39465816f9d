import csv
import itertools
import math
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import mpmath
import pytest
import sympy as sp

from ufosym import Routine, expand, parse, simplify
from ufosym.algebra import simplify_on_domain
from ufosym.core.errors import LimitError, ParseError, SettingError, UnsupportedError
from ufosym.core.trees import as_float, size
from ufosym.numerics.multiprecision import OutOfReach, context, value_at

x, y, z = sp.symbols("x y z")
ONE = sp.sin(x) ** 2 + sp.cos(x) ** 2
HARD_CASES = list(csv.DictReader(Path(__file__).with_name("simplify_cases.csv").read_text().splitlines()))


@pytest.mark.parametrize("row", HARD_CASES, ids=lambda row: row["name"])
def test_hard_case_is_as_short_as_its_target(row, assert_keeps_values):
    expr, target = parse(row["expression"], "sympy"), parse(row["target"], "sympy")
    ends = (item.split(":") for item in row["ranges"].split())
    box = {sp.Symbol(name): (float(low), float(high)) for name, low, high in ends}
    result = simplify(expr, box)
    if isinstance(expr, sp.Eq):
        assert result == target
    else:
        assert size(result) <= size(target)
        assert assert_keeps_values(expr, result, box, count=8)


@pytest.mark.parametrize(
    ("text", "ranges", "wanted"),
    [
        ("0.083*T/(v*(1 - 0.0427/v))", None, "0.083*T/(v - 0.0427)"),
        ("2.5*x/(1.25*y + 5.0)", None, "2.0*x/(y + 4.0)"),
        ("sqrt(x)*sqrt(y)", None, "sqrt(x)*sqrt(y)"),
        ("sqrt(x)*sqrt(y)", {"x": (0, 9)}, "sqrt(x*y)"),
        ("log(x) + log(y)", None, "log(x*y)"),
        ("atan(x/sqrt(1 - x^2))", None, "asin(x)"),
        ("floor(1000*sqrt(3)/(173205080756887729372 - 100000000000000000011*sqrt(3)))", None, "8540"),
        ("ceiling(-1000*sqrt(3)/(173205080756887729372 - 100000000000000000011*sqrt(3)))", None, "-8540"),
        ("(x^2 - 1)/(x - 1)", None, "x + 1"),
        ("(x^100000 - 1)/(x^50000 - 1)", None, "x^50000 + 1"),
        ("sqrt(x^2)", None, "Abs(x)"),
        ("sqrt(x^2)", {"x": (-2, 0)}, "-x"),
        ("asin(sin(x))", None, "asin(sin(x))"),
        ("atan(tan(x)) + pi", {"x": (2, 4)}, "x"),
        ("atan(x) + atan((1 - x)/(1 + x))", {"x": (0, 3)}, "pi/4"),
        ("4*atan(1/5) - atan(1/239)", None, "pi/4"),
        ("(7 + 5*sqrt(2))^(1/3)", None, "1 + sqrt(2)"),
        ("Abs(x^2 + x + 1) - x^2", None, "x + 1"),
        ("sin(0.123*x)/(1 + cos(0.123*x))", None, "tan(0.0615*x)"),
        ("archaversin(haversin(x))", {"x": (0.1, 3)}, "x"),
        ("cbrt(x)^3", None, "x"),
        ("1/cos(x)", None, "1/cos(x)"),
        ("Piecewise((exp(2*x), x >= 0), (exp(-2*x), True))", None, "exp(2*Abs(x))"),
        ("gamma(x + 1)*gamma(y + 2)/gamma(x + y + 3)", None, "beta(y + 2, x + 1)"),
        ("1/sqrt(1 - x^2/y^2) - x^2/(y^2*sqrt(1 - x^2/y^2))", None, "sqrt(1 - x^2/y^2)"),
        ("cos(pi/7)*cos(2*pi/7)*cos(4*pi/7)", None, "-1/8"),
        ("x*tan(pi/9)*tan(2*pi/9)*tan(4*pi/9)", None, "sqrt(3)*x"),
        (" + ".join(f"cos(x + {2 * k}*pi/5)" for k in range(5)), None, "0"),
        ("(1 + tan(x))/(1 - tan(x))", None, "tan(x + pi/4)"),
        ("(x^(2*y) - 1)/(x^y - 1)", None, "x^y + 1"),
        ("asin(3*x - 4*x^3)", {"x": (-0.4, 0.4)}, "3*asin(x)"),
        ("asin(3*x - 4*x^3)", {"x": (-0.4, 0.9)}, "asin(3*x - 4*x^3)"),
        ("asinh(2*x*sqrt(1 + x^2))", None, "2*asinh(x)"),
        ("atan(sinh(x)) - asin(tanh(x))", None, "0"),
        ("Abs(1 - x^2) + x^2", {"x": (0.1, 1)}, "1"),
        ("x^2 + 2*x*y + y^2 + u^2 - 2*u*v + v^2", None, "(x + y)^2 + (u - v)^2"),
        ("log(x + 1) = 0", None, "x = 0"),
        ("sqrt(x) = 3", None, "x = 9"),
        ("x^2 = 9", None, "x^2 = 9"),
        ("x/3 + 1/2 < 2", None, "x < 9/2"),
        ("(x > 1) & (x >= 2) & (y < 0)", None, "(x >= 2) & (y < 0)"),
        ("(x > 1) & (x < 0)", None, "False"),
        ("(log(x) > 0) | (log(x) < 1)", None, "(log(x) > 0) | (log(x) < 1)"),
        ("y*(0.5*x + 1.5)^1000000000", None, "y*(0.5*x + 1.5)^1000000000"),
    ],
)
def test_known_forms(text, ranges, wanted):
    assert str(simplify(text, ranges)) == str(parse(wanted))


@pytest.mark.parametrize("start", range(0, 240, 40))
def test_random_formulas_keep_their_values_and_never_grow(start, random_case, assert_keeps_values):
    for seed in range(start, start + 40):
        expr, box = random_case(seed, floats=seed % 4 == 0)
        result = simplify(expr, box)
        assert size(result) <= size(expr)
        if result != expr:
            assert_keeps_values(expr, result, box, count=10)


@pytest.mark.parametrize(
    "text",
    [
        "x + sqrt(1 - x)*sqrt(x - 2)",
        "sqrt(x)*sqrt(1/x)",
        "Abs(sqrt(x))^2 + Abs(log(x))^2 - log(x)^2",
        "cos(sqrt(x)) + Abs(x)",
        "exp((log(x) + log(y))/2)",
        "y*log(x) + Abs(x)",
        "sqrt(x^3)/sqrt(x)",
        "log(x^3) - 3*log(x) + log(y) - log(1/y)",
        "sinh(acosh(x)) + x",
        "x^y*(x - 1)^y",
    ],
)
def test_real_values_survive_complex_parts(text, assert_keeps_values):
    for operation in (simplify, expand):
        assert assert_keeps_values(parse(text), operation(text), count=60)


def test_complex_values_survive(assert_keeps_values):
    pole = sp.sqrt(x**2 - 1) - x
    for expr in (pole * sp.conjugate(pole), sp.re(pole) + pole, sp.im(sp.log(x)) * ONE, sp.arg(pole) + sp.Abs(pole)):
        assert assert_keeps_values(expr, simplify(expr))


def test_a_fitted_formula_may_use_its_domain():
    assert simplify_on_domain(sp.sqrt(x) * sp.sqrt(y)) == sp.sqrt(x * y)


def holds(relation, point):
    with context().workdps(50):
        if relation in (sp.true, sp.false):
            return bool(relation)
        gap = value_at(sp.Add(relation.lhs, -1 * relation.rhs, evaluate=False), point)
        return gap is not None and bool(relation.func(0 if abs(gap) < 1e-35 else int(mpmath.sign(gap)), 0))


@pytest.mark.parametrize("relation", [sp.Eq, sp.Lt, sp.Ge])
def test_relations_keep_exactly_their_solutions(relation):
    parts = [x, x - 1, x**2, 1 / x, sp.sqrt(x), sp.log(x), sp.exp(y), -2 - y**2, sp.Abs(y), y, sp.asin(x), 1 / (x - y)]
    for u, v in itertools.islice(itertools.permutations(parts, 2), 0, None, 3):
        for left, right in ((u * v, 0), (u + v, u), (u * v, u * y), (u**2, v**2), (sp.exp(u), sp.exp(v))):
            before = relation(left, right, evaluate=False)
            after = simplify(before)
            for values in itertools.product((-1, 0, 1, 2), repeat=2) if after != before else ():
                with suppress(OutOfReach):
                    point = dict(zip((x, y), values))
                    assert holds(before, point) == holds(after, point), (before, after, point)


def test_a_pole_may_go_only_where_it_hides_no_solution():
    assert simplify("(x - 2)/x = 0") == sp.Eq(x, 2)
    assert simplify("(x^2 - 1)/(x - 1) = 2").subs(x, 1) is not sp.true


def test_acot_keeps_its_value_at_zero():
    assert value_at(simplify("acot(7*(1 - x)/pi)"), {x: 1}) == pytest.approx(math.pi / 2)


def test_trees_that_stall_sympy_are_written_back():
    names = sp.symbols("a:200")
    assert set(simplify(sp.Max(ONE, *names, evaluate=False)).args) == {1, *names}
    nest = "tanh(sinh(abs(" * 8 + "{}" + ")))" * 8
    assert not simplify(nest.format("x*(sin(y)^2 + cos(y)^2)")).has(y)


def test_a_vast_factorial_is_not_computed():
    assert simplify(sp.factorial(10**9 * ONE)).args == (10**9,)


def test_no_overflow_is_brought_in():
    for text in ("exp(x)/(1 + exp(x))", "1/(1 + exp(-x))", "log(1 + exp(x)) + log(1 + exp(y))", "log(1 + exp(-x)) + x"):
        assert simplify(text) == parse(text)
    assert simplify("sqrt(x)*sqrt(y)", {"x": (1, 1e200), "y": (1, 1e200)}) == sp.sqrt(x) * sp.sqrt(y)


def test_floats_keep_their_digits():
    value = 0.1 + 0.2
    assert float(simplify(as_float(value) * x * ONE).coeff(x)) == value
    long = sp.Float("1.23456789012345678901234567890123", 33)
    assert simplify(long * x * ONE) == long * x


def test_assumptions_count_and_symbols_stay_the_callers():
    p = sp.Symbol("p", positive=True)
    assert simplify(sp.sqrt(p**2 + 2 * p + 1)) == p + 1
    assert simplify("sqrt(p^2 + 2*p + 1)", {p: (0, 9)}) == p + 1


def test_what_is_unknown_stays_intact():
    c, f = sp.Symbol("c", complex=True), sp.Function("f")
    a, b = sp.symbols("a b", commutative=False)
    matrix = sp.MatrixSymbol("A", 2, 2)
    branchy = sp.sqrt(c**2) + sp.log(sp.exp(c))
    for part in (sp.Integral(f(x), x), sp.Derivative(f(x), x), f(x), branchy, sp.I * sp.sqrt(x) * sp.sqrt(y)):
        assert simplify(part * ONE) == part
    for whole in (a * b - b * a, matrix**2 + matrix):
        assert simplify(whole) == whole


def test_models_routines_and_lists():
    assert simplify(SimpleNamespace(expr_=(x * ONE, y))) == (x, y)
    assert simplify(["x + x", 2]) == [2 * x, 2]
    assert simplify(Routine((x,), ((z, x * ONE),), (z**2 + 2 * z + 1,))) == Routine((x,), ((z, x),), ((z + 1) ** 2,))


def test_the_work_budget_ends_hopeless_searches():
    for expr in ((x + y + z + 1) ** 40 - (x + y + z) ** 40, (x**10**6 - 1) / (x - 1), sp.sin(10**6 * x) / sp.sin(x)):
        assert simplify(expr) == expr


def test_bad_input_is_refused():
    for ranges in ({"x": (2, 1)}, {"x": 3}, {"x": ("a", "b")}, [("x", 0, 1)], {1: (0, 1)}, {"x": (0, float("nan"))}):
        with pytest.raises(SettingError):
            simplify("x", ranges)
    with pytest.raises(SettingError, match="assumptions"):
        simplify(sp.Symbol("p", positive=True), {"p": (-2, -1)})
    with pytest.raises(UnsupportedError, match="Fit it first"):
        simplify(SimpleNamespace(fit=None))
    with pytest.raises(SettingError, match="rules"):
        simplify("x", rules=[1])
    shared = x
    for _ in range(40):
        shared = sp.Tuple(shared, shared)
    with pytest.raises(LimitError):
        simplify(shared)


def test_user_rules():
    f = sp.Function("f")
    assert simplify(z * f(x) + z * f(y) + 1, rules="f(a) + f(b) -> f(a*b)") == z * f(x * y) + 1
    assert simplify(f(x) - x, rules="f(a) -> a + 1") == 1
    assert simplify("m*g*h + m*k", rules="`m`*`g` -> `W`") == parse("W*h + m*k")
    guarded = ["f(a)^n -> n if a > 0 and integer(n)"]
    assert simplify(f(x) ** 3, {x: (1, 2)}, rules=guarded) == 3
    assert simplify(f(x) ** 3, rules=guarded) == f(x) ** 3
    assert simplify("sin(x)", rules="sin(a) -> sin(sin(a))") == sp.sin(x)
    with pytest.raises(ParseError):
        simplify("x", rules="sin(a) -> b")


def test_steps_lead_to_the_result(assert_keeps_values):
    expr = parse("(1 - cos(x)^2)/sin(x) + 2*log(sqrt(y)) + x*y + x*z")
    derivation = simplify(expr, steps=True)
    assert derivation.start == expr and derivation.result == simplify(expr)
    assert {"Pythagoras", "pull out common factors"} <= {step.rule for step in derivation}
    for step in derivation:
        assert assert_keeps_values(expr, step.expr, count=12)
    assert simplify("x", steps=True).result == x


def test_names_stay_text_in_latex():
    latex = simplify("`<b>$x`*sin(y)", rules=r"<i>\href$: sin(a) -> a", steps=True)._repr_latex_()
    assert "<" not in latex.replace("{<}", "") and r"\href" not in latex and latex.replace(r"\$", "").count("$") == 4


def test_simplifying_imports_neither_numba_nor_scikit_learn():
    code = "import sys, ufosym; ufosym.simplify('x + x'); assert not {'numba', 'sklearn'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
