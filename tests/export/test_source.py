import ctypes
import math
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import sympy as sp

from ufosym import to_c, to_fortran, to_python
from ufosym.core.errors import SettingError, UnsupportedError, VerificationError
from ufosym.core.routine import Routine
from ufosym.export.source import helpers

x, y, h = sp.symbols("x y h")


@pytest.fixture(params=["c", "f90"])
def compiled(request, build):
    """Both languages behind C's calling convention."""

    def compiled(*arguments, **options):
        if request.param == "c":
            return build(to_c(*arguments, **options), "c")
        source = to_fortran(*arguments, bind_c=True, **options)
        assert max(len(line.encode()) for line in source.split("\n")) <= 132
        return build(source, "f90")

    return compiled


def call(function, *numbers, real=ctypes.c_double):
    function.restype = real
    return function(*map(real, numbers))


def pointer(array):
    return array.ctypes.data_as(ctypes.c_void_p)


def test_any_symbol_name(compiled):
    names = ["T", "t", "f", "F_module", "int", "real", "pow", "sin", "sinf", "gamma", "NAN", "M_PI", "M_PI_", "θ", "Θ"]
    names += ["a b", "a_b", "a" * 70, "a" * 71, "*/", "/*", "??/", "a\\", "x\n#error", "_", "2", "t1", "out", "n", "i"]
    names += ["real64", "f_max", "real_max", "温度" * 40, "class", "lambda", "math", "size", "real99", "c_double"]
    symbols = [*map(sp.Symbol, names), sp.Dummy("T")]
    expr = sp.Max(0, sp.Add(*(k * symbol for k, symbol in enumerate(symbols)))) + sp.gamma(symbols[1]) ** 2
    values, python = range(len(symbols)), {}
    exec(to_python(expr, symbols), python)
    want = sum(k * k for k in values) + 1
    assert call(compiled(expr, symbols, gradient=True, array=True).f, *values) == python["f"](*values) == want


def test_comment_maps_new_names_to_old():
    assert 'theta is "θ"' in to_c(sp.Symbol("θ") * x)
    assert 't_ is "t"' in to_fortran("T - t")


def test_traps_of_sympys_printers(compiled):
    cases = [
        (sp.Mod(x, 3), 1.5),
        (sp.floor(x * 10**12), -1.5e12),
        (sp.sign(x) / (sp.sign(y) + 3), -0.25),
        (x * sp.log(10**25 + 7), -1.5 * math.log(1e25)),
        (sp.coth(1000 * y), 1),
        (x * (0.1 + 0.2), -1.5 * (0.1 + 0.2)),
        (y * sp.Float(5e-324), 1e-323),
        (x**y, 2.25),
        (x**101, (-1.5) ** 101),
        (sp.Piecewise((1, x > 0)), math.nan),
        (sp.Max(0, sp.log(x)), math.nan),
        (x * sp.oo, -math.inf),
        (sp.S(7), 7),
    ]
    out = np.empty(len(cases))
    compiled([expr for expr, _ in cases], [x, y]).f(ctypes.c_double(-1.5), ctypes.c_double(2), pointer(out))
    np.testing.assert_allclose(out, [want for _, want in cases], rtol=2e-16)


def test_constant_formulas_and_unused_arguments(compiled):
    assert call(compiled(sp.pi).f) == math.pi
    assert call(compiled(2, [x, y], gradient=True).f, 0, 0) == 2
    undefined = Routine((x,), ((h, sp.S(-1)), (y, sp.S(0))), (x + sp.sqrt(h) + 1 / y + x / y + sp.Mod(x, y),))
    assert math.isnan(call(compiled(undefined).f, 1))


def test_gradient_and_array_of_several_outputs(compiled):
    library = compiled([x * y, x**2, sp.sin(y)], gradient=True, array=True)
    slopes, columns, out = np.empty((3, 2)), np.array([[1.0, 2, 3, 4], [5, 6, 7, 8]]), np.empty((4, 3))
    library.f_gradient(ctypes.c_double(3), ctypes.c_double(2), pointer(slopes))
    np.testing.assert_allclose(slopes, [[2, 3], [6, 0], [0, math.cos(2)]])
    library.f_array(ctypes.c_size_t(4), *map(pointer, columns), pointer(out))
    np.testing.assert_allclose(out.T, [columns[0] * columns[1], columns[0] ** 2, np.sin(columns[1])])


def test_constants_as_parameters(compiled):
    assert call(compiled("2.5*x**1.5/3", constants="named").f, 4) == pytest.approx(20 / 3)
    assert call(compiled("2.5*x**1.5 + 7", constants="arguments", array=True).f, 4, 3, 2) == 55


def test_single_precision(compiled):
    function = compiled("0.1*Shi(x) + max(x, 1/3) + sqrt(x)", precision="single", gradient=True, array=True).f
    assert call(function, 2, real=ctypes.c_float) == pytest.approx(0.25015674 + 2 + math.sqrt(2), rel=1e-6)
    with pytest.raises(SettingError, match="range of single"):
        compiled("1e-60*x", precision="single")


def test_long_deep_and_many_branched_formulas(compiled):
    deep, want = x, 0.5
    for _ in range(400):
        deep, want = sp.Add(1, sp.Mul(x, deep, evaluate=False), evaluate=False), 1 + want / 2
    wide = sp.Add(*(sp.Float(k) * x**k for k in range(1, 300)))
    table = sp.Piecewise(*((k * x, x < sp.Rational(k, 100)) for k in range(1, 80)), evaluate=False)
    out = np.empty(3)
    compiled([deep, wide, table], cse=False).f(ctypes.c_double(0.5), pointer(out))
    np.testing.assert_allclose(out, [want, 2, 25.5])


def test_a_branch_not_taken_is_not_computed():
    assert "        t1 = sqrt(x);" in to_c(sp.Piecewise((sp.sqrt(x), x > 0), (0, True)))


def test_shared_subexpressions():
    assert [to_c("sin(exp(x)) + exp(x)", cse=cse).count("exp(") for cse in (True, False)] == [1, 2]


def test_header_serves_both_languages(build):
    options = {"expr": [x, y], "gradient": True, "array": True}
    header = to_c(header=True, **options)
    build(header + header + to_c(**options), "c")
    assert "void f_array(size_t n, const double *x, const double *y, double *out);" in header


def test_a_model_keeps_its_columns_and_categories():
    model = SimpleNamespace(expr_=x - y, symbols_=(y, h, x), categories_={"h": ["oak", "ash"]})
    assert "double f(double y, double h, double x)" in to_c(model)
    assert 'h = 1 stands for "ash"' in to_fortran(model)
    assert "f(double x2, double x10)" in to_c("y = x10 - x2")


@pytest.mark.parametrize("export", [to_c, to_fortran, to_python])
def test_refusals(export):
    for expr, cause in [(sp.zeta(x), "zeta"), (sp.Function("g")(x), "g"), (y, "y"), (None, "None")]:
        with pytest.raises(UnsupportedError, match=cause):
            export(expr, [x])
    for unordered in ({x}, b"x"):
        with pytest.raises(UnsupportedError, match="Expected"):
            export(unordered)
    for options in ({"name": "abs"}, {"name": "a b"}, {"args": [x, x]}, {"args": {x}}, {"constants": True}):
        with pytest.raises(SettingError):
            export(x, **options)


@pytest.mark.parametrize("export", [to_c, to_fortran])
def test_verify(compilers, export, monkeypatch):
    export(["1.5*Mod(x, 3)*log(y)", "Si(x)"], verify=True, gradient=True, constants="arguments")
    with monkeypatch.context() as strict:
        strict.setenv("CC", "gcc -Wall -Werror")
        strict.setenv("FC", "gfortran -Wall -Werror")
        export("1.5*exp(x)", verify=True, precision="single")
    with pytest.raises(VerificationError, match="ranges"):
        export("sqrt(x - 1e6)", verify=True)
    export("sqrt(x - 1e6)", verify=True, ranges={"x": (1e6, 2e6)})
    monkeypatch.setitem(helpers.COMPOSITES, "mod", ("fmod", "a", "b"))
    with pytest.raises(VerificationError, match="where mpmath gives"):
        export("Mod(x, 3)", verify=True)


def test_verify_names_a_missing_compiler(monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    with pytest.raises(VerificationError, match="no-such-compiler"):
        to_c("x", verify=True)


def test_writing_source_loads_no_compiler():
    code = "import sys, ufosym; ufosym.to_c('x'); sys.exit('numba' in sys.modules or 'llvmlite' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
