import math
import random
import shutil
import subprocess

import numpy as np
import pytest
import sympy as sp

from ufosym import parse
from ufosym.core.errors import ParseError, SettingError
from ufosym.core.trees import as_float
from ufosym.functions.table import FUNCTIONS
from ufosym.numerics.evaluation import evaluate
from ufosym.numerics.multiprecision import value_at
from ufosym.syntax.dialects import DIALECTS

x, y, z, x0, x1, r = sp.symbols("x y z x0 x1 r")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-x^2", -(x**2)),
        ("2^3^2", 512),
        ("x**-2", x**-2),
        ("x - -y", x + y),
        ("E*I*S*N*gamma*lambda", sp.Mul(*sp.symbols("E I S N gamma lambda"))),
        ("x = 1", sp.Eq(x, 1)),
        ("x == 1", sp.Eq(x, 1)),
        ("2x", 2 * x),
        ("2x^2y", 2 * x**2 * y),
        ("xy", sp.Symbol("xy")),
        ("x0*x1", x0 * x1),
        ("(x)(y)^2", x * y**2),
        ("(2)(3)", 6),
        ("2sin(x)cos(y)", 2 * sp.sin(x) * sp.cos(y)),
        ("1/2x", 1 / (2 * x)),
        ("1/(2 x)", 1 / (2 * x)),
        ("2e", 2 * sp.Symbol("e")),
        ("2e3x", as_float(2000.0) * x),
        ("−x₀ × x² ÷ y⁻¹", -x0 * x**2 * y),
        ("2πr", 2 * sp.pi * r),
        ("π(x + 1)", sp.pi * (x + 1)),
        ("πίεση", sp.Symbol("πίεση")),
        ("½x·√y", x * sp.sqrt(y) / 2),
        ("\u00b5 - \u03bc", 0),
        ("`flow rate`/2", sp.Symbol("flow rate") / 2),
        ("cbrt(-8) + 3!", 4),
        ("Id(Sin(x))", sp.sin(x)),
        ("(x0aqx1)aqcos(x0)", x0 / sp.sqrt(1 + x1**2) / sp.sqrt(1 + sp.cos(x0) ** 2)),
        ("(x > 0)*x", sp.Piecewise((1, x > 0), (0, True)) * x),
        ("0 < x ≤ 1", sp.Lt(0, x) & (x <= 1)),
        ("abs(exp(x))", sp.Abs(sp.exp(x), evaluate=False)),
    ],
)
def test_reads(text, expected):
    assert parse(text) == expected


@pytest.mark.parametrize(
    ("dialect", "text", "expected"),
    [
        ("sympy", "log(E) + I^2", 0),
        ("pysr", "square(x₀) - -0.5 * cube(inv(#1))", 4 + 0.5 / 27),
        ("pysr", "greater(x0, 1) + cond(-x0, 5) + logical_or(x0, -1) + (x0 < 3)", 3),
        ("pysr", "round(x0 + 0.5) + round(x0 + 1.5)", 6),
        ("operon", "(((-0.5) * x0) ^ 2) + fmin(x0, 1)", 2),
        ("gplearn", "add(mul(x0, x0), 0.5)", 4.5),
        ("gplearn", "add(div(x0, sub(x0, 2.0005)), div(x0, 0.000))", 2),
        ("gplearn", "add(log(neg(x0)), sqrt(neg(x0)))", math.log(2) + math.sqrt(2)),
        ("gplearn", "add(inv(sub(x0, x0)), log(mul(x0, 0.0001)))", 0),
        ("gplearn", "div(1.0, div(log(div(x0, 8.0)), inv(x0)))", 1 / (2 * math.log(0.25))),
        ("excel", "=-x0^2", 4),
        ("excel", "=1-x0^2", -3),
        ("excel", "=2^3^2 + 2^-1", 64.5),
        ("excel", "=LOG(1000)+Ln(1)+LOG(8,2)+PI()*50%", 6 + math.pi / 2),
        ("excel", "=POWER(1,5;$X$0)", 2.25),
        ("excel", "=ATAN2(1,x0)", math.atan2(2, 1)),
        ("excel", "=IF(AND(x0<>1,[@x0]=2),ROUND(-1.25,1),0)+_xlfn.ACOT(-1)", -1.3 + 0.75 * math.pi),
        ("matlab", "-x0.^2 + 2^3^2 + 1./x0.*3; % note", 61.5),
        ("matlab", "@(x0) 2^-1^-2 + rem(-5, x0) + nthroot(-8, 3) + sind(30)", 1.5),
        ("matlab", "(x0 ~= 1) + ~x0 + (0 < x0 < 1.5) + sinc(x0)", 2),
        ("matlab", "(x0 < 0 && x0 < 1 | x0 > 1) + 2*(x0 > 0 || x0 < 0 && x0 < 1) + 4*(x0 > 0 | x0 < 0 & x0 < 1)", 6),
        ("matlab", "atan(inf) + exp(-Inf) + besselj(0, x0)", math.pi / 2 + 0.22389077914123567),
        ("pysr", "(-1.5 ^ x0) + (x0 * -2.0 ^ x0) - 3.0 ^ x0 + -(2.0 ^ x0) + -2**x0", 2.25 + 8 - 9 - 4 - 4),
        ("pysr", "1.0f-2 * x0 + exp(-Inf32)", 0.02),
        ("excel", "=IF(0<x0<3,1,0) + IF((x0>0)=1,2,0) + IF((x0<0)>9,4,0) + IF(TRUE>(x0<0),8,0)", 12),
        ("excel", "=IF(--(x0>0)=1,1,0) + IF(+(x0>0)=1,2,0) + IF(AND(x0>0)=TRUE(),4,0) + IF(1*IF(x0<0,1)=0,8,0)", 13),
        ("excel", "=BESSELJ(x0,0.9)", 0.22389077914123567),
        ("fortran", "int(x0 + 1.7)/2 + exp(0.0)/2 + nint(x0)**(-1) + abs(-7)/2 + abs(-7.)/2 + aint(x0)/4", 8.5),
        ("ufosym", "elliptic_k(0) + zeta(x0) + uppergamma(1, x0)", math.pi / 2 + math.pi**2 / 6 + math.exp(-2)),
        ("fortran", "-X0**2 + 2**3**2 + 1d-3 + 1.5_dp", 509.501),
        ("fortran", "1/2*x0 + x0*1/2 + (-7)/2 + 2**(-1) + dble(1)/2 + 7/(2*x0)", 0.25),
        ("fortran", "MERGE(DSQRT(4.D0), 0., x0.gt.1.and.x0/=3) & ! note\n + sign(3., -x0) + mod(-5., x0)", -2),
    ],
)
def test_dialects_keep_their_meaning(dialect, text, expected):
    assert float(parse(text, dialect, symbols=[x0]).subs({x0: 2, "#1": 3})) == pytest.approx(expected)


@pytest.mark.parametrize("dialect", ["ufosym", "sympy", "pysr", "operon", "gplearn", "matlab", "fortran"])
def test_infinity_and_nan_are_not_variables(dialect):
    assert [parse(word, dialect) for word in ("inf", "Inf", "NaN", "nan")] == [sp.oo, sp.oo, sp.nan, sp.nan]
    assert parse("inf", dialect, symbols=["inf"]) == sp.Symbol("inf")


def test_excel_refuses_to_compare_what_may_be_either_type():
    with pytest.raises(ParseError, match="a logical or a number"):
        parse("=IF(A1>0,1)=0", "excel")


def fortran_text(rng, depth):
    """Divisors and bases are kept from zero, and numbers small."""
    if not depth:
        return rng.choice(["x", "n", "3", "7", "49", "2.5d0", "(-5)", "int(x)", "nint(x)", "floor(x)", "cos(0d0)"])
    a, b, leaf = fortran_text(rng, depth - 1), fortran_text(rng, depth - 1), fortran_text(rng, 0)
    forms = [f"({a} + {b})", f"({a} - {b})", f"{a}*{leaf}", f"{a}/{leaf}", f"{a}/{leaf}*{b}", f"(-{a})", f"abs({a})"]
    return rng.choice([*forms, f"{a}*{leaf}**(-1)", f"{leaf}**2/{fortran_text(rng, 0)}", f"dble({a})"])


@pytest.mark.skipif(not shutil.which("gfortran"), reason="needs gfortran")
def test_fortran_text_has_the_value_that_gfortran_gives(tmp_path):
    rng = random.Random(0)
    texts = [fortran_text(rng, 1 + k % 3) for k in range(120)]
    lines = ["real(8) :: x = -3.7d0", "integer :: n = 49", *(f"print *, dble({text})" for text in texts), "end"]
    (tmp_path / "main.f90").write_text("\n".join(lines))
    subprocess.run(["gfortran", "-w", "-ffree-line-length-none", "main.f90"], cwd=tmp_path, check=True)
    printed = subprocess.check_output(tmp_path / "a.out").split()
    n = sp.Symbol("n", integer=True)
    values = evaluate([parse(text, "fortran", symbols=[n]) for text in texts], [x, n], np.array([[-3.7, 49]]))
    assert dict(zip(texts, values.ravel())) == pytest.approx(dict(zip(texts, map(float, printed))), abs=1e-9)


FORMULAS = [
    *(entry.form(x * y + 1) for entry in FUNCTIONS.values()),
    sp.Piecewise((x, (x > 0) & (y <= 1) | sp.Ne(x, y)), (sp.nan, ~((x < 2) & (z > 1))), (sp.oo, True)),
    sp.Eq(sp.Max(x, y, 1), sp.Heaviside(x) * sp.Mod(x, 3) + sp.atan2(y, x)),
    -z * (x + y) / (x - 1),
    sp.Mul(-1, x + y, 1 / z),
    1 / (x + y) / 2,
    as_float(0.1 + 0.2) * x ** as_float(1e-20),
    sp.exp(-sp.tanh(x / y)) * sp.sin(x - sp.cosh(2 * y)) / sp.sqrt(1 + sp.sinh(x + 1) ** 2),
]


@pytest.mark.parametrize("formula", FORMULAS, ids=str)
def test_reads_back_what_sympy_prints(formula):
    assert parse(str(formula)) == formula


def test_the_callers_symbols_win():
    t, rate, area, pi = sp.Symbol("t", positive=True), *map(sp.Symbol, ("flow rate (%)", "m²", "pi"))
    formula = t * rate**2 / area + pi
    assert parse(str(formula), symbols=[t, rate, "m²", "pi"]) == formula
    assert parse("f(x, 2)", functions=["f"]) == sp.Function("f")(x, 2)


@pytest.mark.parametrize(
    ("text", "column", "words"),
    [
        ("1 + sinn(x)", 5, "Did you mean 'sin'"),
        ("x(x + 1)", 1, r"write x\*"),
        ("add(X0, X1)", 1, "gplearn"),
        ("1,5", 2, "decimals"),
        ("1 000", 3, "operator is missing"),
        ("1d-3", 2, "fortran"),
        ("sin x", 1, r"sin\(x\)"),
        ("sin²(x)", 1, "power"),
        ("1/2 m v^2", 5, "divisor"),
        ("x and y", 3, "not an operator"),
        ("(x + 1", 7, "ends too soon"),
        ("", 1, "ends too soon"),
        ("sin(x, y)", 1, "1 argument"),
        ("sin((x, y))", 1, "Piecewise"),
        ("1e999", 1, "range of a double"),
        ("__import__('os')", 12, "Unexpected"),
    ],
)
def test_errors_point_at_the_cause(text, column, words):
    with pytest.raises(ParseError, match=words) as caught:
        parse(text)
    assert caught.value.column == column


def test_names_may_come_as_one_text():
    assert parse("pi*f(x)", symbols="pi, x", functions="f g") == sp.Symbol("pi") * sp.Function("f")(x)
    with pytest.raises(ParseError, match="no function called 'ab'"):
        parse("ab(x)", functions="abc")
    with pytest.raises(SettingError, match="symbols must be names"):
        parse("x", symbols=[3])


def test_unknown_dialect():
    with pytest.raises(SettingError, match="'matlab'"):
        parse("x", "matlap")


BOMBS = [
    "9**9**9",
    "9.0^9^9",
    "exp(10^9*log(9))",
    "exp(10^9*log(9*x))",
    "exp(y*(10^9*log(9) + log(x)))",
    "exp(log(9*x)/10^9)^(10^18)",
    "(2*x)^(10^9)",
    "(1 + 1/10^900)^(10^9)",
    "(9^sqrt(2))^(10^9*sqrt(2))",
    "floor(exp(exp(exp(9))))",
    "factorial(10^9)",
    "factorial2(10^9)",
    "x" + "⁹" * 2000,
    "1" * 2000,
    "*".join(["10^900"] * 3),
    "+".join(f"1/(10^900 + {k})" for k in range(100)),
    "sin(" * 5000 + "x" + ")" * 5000,
    "-" * 50000 + "x",
    "x^" * 5000 + "x",
    "cbrt(1+" * 40 + "x" + ")" * 40,
    "x+" * 150000 + "x",
]


@pytest.mark.parametrize("text", BOMBS, ids=lambda text: text[:30])
def test_bombs_are_refused(text):
    with pytest.raises(ParseError, match="digits|deeper|nodes|longer"):
        parse(text)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("gamma(x + 1000000)", math.gamma(3)),
        ("exp(-x - 999996)", math.e),
        ("2^(x + 1000000)", 8),
        ("loggamma(1000000)", math.lgamma(1e6)),
        ("binomial(1000, x + 1000000)", math.comb(1000, 3)),
    ],
)
def test_large_constants_that_need_no_large_number_are_read(text, value):
    assert float(value_at(parse(text), {x: -999997})) == pytest.approx(value)


@pytest.mark.parametrize("name", ["tanh", "cosh", "abs", "sqrt", "floor", "hinge", "sin", "acos", "sec", "log"])
@pytest.mark.parametrize("core", ["x", "3"])
def test_deep_nests_that_stall_sympy_are_read(name, core):
    tree = parse("exp(" + f"{name}(1/3 + 1/2*" * 30 + core + ")" * 31)
    assert tree.free_symbols == ({x} if core == "x" else set())


def random_formula(rng, names, depth):
    if depth == 0 or rng.random() < 0.1:
        return rng.choice(["x", "y", "0", "1", "2", "-1", "9", "0.5", "1e300", "pi", "(10^9)", "(1/3)", "(10^400)"])
    a, b = (random_formula(rng, names, depth - 1) for _ in range(2))
    if rng.random() < 0.5:
        return f"({a}{rng.choice([*'+-*/+-*/^^<', '>='])}{b})"
    name, call = rng.choice(names)
    return f"{name}({', '.join([a, b, 'x'][: call.fewest])})"


@pytest.mark.parametrize("dialect", DIALECTS)
def test_any_text_gives_a_tree_or_a_parse_error(dialect):
    rng, names, trees = random.Random(dialect), list(DIALECTS[dialect].calls.items()), 0
    for _ in range(60):
        text = random_formula(rng, names, 3)
        at = rng.randrange(len(text))
        for variant in (text, text[:at] + rng.choice("()=,;.²π!%`~&|$[ \n\0é√") + text[at + rng.randrange(2) :]):
            try:
                trees += isinstance(parse(variant, dialect), sp.Basic)
            except ParseError as error:
                assert "^" in str(error)
    assert trees > 10


@pytest.mark.parametrize("dialect", ["ufosym", "matlab", "pysr"])
def test_small_values_keep_their_digits(dialect):
    texts = ["log1p(x)", "expm1(x)", "log1p(1e-17)", "expm1(1e-17)", "expm1(2*x) - expm1(x)", "hypot(x^12, 0)/x^11"]
    values = evaluate([parse(text, dialect) for text in texts], [x], np.array([[1e-17]]))
    assert values.ravel() == pytest.approx([1e-17] * len(texts), rel=1e-14, abs=0)
