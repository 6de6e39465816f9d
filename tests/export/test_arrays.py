"""Arrays in, named arrays out: matrices, sums, equations, chosen slopes, tables and the user's own routines."""

import ctypes
import math
from types import SimpleNamespace

import numpy as np
import pytest
import sympy as sp
from scipy.sparse import csr_array
from sympy.codegen.cfunctions import expm1, log1p

from ufosym import lambdify, to_c, to_fortran, to_python
from ufosym.core.errors import LimitError, SettingError, UnsupportedError
from ufosym.numerics.evaluation import evaluate

x, y, z, a, b, k = sp.symbols("x y z a b k")
P, Q, v = sp.MatrixSymbol("P", 2, 2), sp.MatrixSymbol("Q", 2, 3), sp.MatrixSymbol("v", 2, 1)
p, q, w = np.array([[2.0, -1], [0.5, 3]]), np.array([[1.0, 4, 0.5], [6, -2, 7]]), np.array([[0.3], [0.8]])
SYSTEM = {"M": sp.Matrix([[x * a, y, 1], [sp.sin(z), b, x * y]]), "F": sp.Matrix([x * z, sp.log(y)]), "E": x * y * a}
ARGS = {"y": [x, y, z], "p": [a, b]}


def python_function(*arguments, routine="f", **options):
    exec(to_python(*arguments, **options), names := {})
    return names[routine]


def pointers(*arrays):
    return [array.ctypes.data_as(ctypes.c_void_p) for array in arrays]


@pytest.mark.parametrize(
    ("formula", "want"),
    [
        (P * Q, p @ q),
        (2 * Q.T * P.I * v + Q[0, :].T, 2 * q.T @ np.linalg.solve(p, w) + q[:1].T),
        (P**3 - P**-2 + sp.Identity(2), p @ p @ p - np.linalg.inv(p @ p) + np.eye(2)),
        (sp.Trace(P * P) + sp.Determinant(P) * Q[1, 2] + (v.T * v)[0, 0], np.trace(p @ p) + 6.5 * 7 + 0.73),
        (sp.HadamardProduct(P, P.T), p * p.T),
        (sp.BlockMatrix([[P, P * v]]), np.c_[p, p @ w]),
        ((P * P).applyfunc(sp.sin), np.sin(p @ p)),
        (sp.cse([P * P * v + v, P * P * v]), [p @ p @ w + w, p @ p @ w]),
    ],
    ids=range(8),
)
def test_matrix_symbols_are_matrices(formula, want):
    np.testing.assert_allclose(lambdify([P, Q, v], formula)(p, q, w), want, rtol=1e-14)


def test_larger_inverses_pivot():
    A, matrix = sp.MatrixSymbol("A", 5, 5), np.random.default_rng(0).normal(size=(5, 5)) * (1 - np.eye(5))
    inverse, determinant = lambdify([A], [A.I, sp.Determinant(A)])(matrix)
    np.testing.assert_allclose(inverse, np.linalg.inv(matrix), atol=1e-13)
    assert determinant == pytest.approx(np.linalg.det(matrix))
    with pytest.raises(LimitError, match="12 rows"):
        to_c(sp.MatrixSymbol("B", 40, 40).I)


def test_sums_indices_and_bound_variables():
    c, j = sp.IndexedBase("c"), sp.Symbol("j")
    series = sp.Sum(c[k] * x**k, (k, 0, 2)) + sp.Sum(j * k, (j, 1, k), (k, 1, 3)) + sp.Product(x + k, (k, 1, 2))
    assert lambdify(series)([1, 2, 3], 2.0) == 17 + 25 + 12
    root = sp.CRootOf(y**5 - y - 1, 0)
    assert lambdify(x * root + sp.Integral(z**2, (z, 0, 3)))(2) == pytest.approx(2 * 1.1673039782614187 + 9)
    with pytest.raises(UnsupportedError, match="whole numbers"):
        to_c(sp.Sum(x**k, (k, 0, y)))
    with pytest.raises(LimitError):
        to_c(sp.Sum(x**k, (k, 0, 10**9)))


def test_equations_are_chained():
    assert lambdify(["b = 2*a + x", "a = x + 1"])(3) == [11, 4]
    assert lambdify([x, a], ["a = x + 1", "b = 2*a"])(3, 10) == [4, 20]
    assert lambdify(sp.cse([sp.sin(x + y) ** 2, sp.sin(x + y)]))(1, 2) == [math.sin(3) ** 2, math.sin(3)]
    with pytest.raises(UnsupportedError, match="depend on one another"):
        to_c(["a = b + x", "b = 2*a"])


def test_named_arrays_in_every_back_end(build):
    state, parameters = np.array([0.5, 2, 3]), np.array([7.0, 11])
    want = {"M": [[3.5, 2, 1], [math.sin(3), 11, 1]], "F": [1.5, math.log(2)], "E": 7}
    results = [lambdify(ARGS, SYSTEM)(state, p=[7, 11]), python_function(SYSTEM, ARGS)(state, parameters)]
    for library in (build(to_c(SYSTEM, ARGS), "c"), build(to_fortran(SYSTEM, ARGS, bind_c=True), "f90")):
        results.append({"M": np.empty((2, 3)), "F": np.empty(2), "E": np.empty(())})
        library.f(*pointers(state, parameters, *results[-1].values()))
    for result in results:
        for name, value in want.items():
            np.testing.assert_allclose(np.squeeze(result[name]), value)
    assert "void f(const double *y, const double *p, double *M, double *F, double *E)" in to_c(SYSTEM, ARGS)
    assert "M(2, 3), F_(2), E" in to_fortran(SYSTEM, ARGS) and "M(1, 2) = y_" in to_fortran(SYSTEM, ARGS)
    assert lambdify(ARGS, SYSTEM)(np.ones((3, 5)), parameters)["M"].shape == (2, 3, 5)


def test_matrices_cross_from_c_to_fortran_and_back(build):
    library = build(to_fortran(P * Q, [P, Q], bind_c=True, array=["Q"]), "f90")
    rows, out = np.stack([q, 2 * q]), np.empty((2, 2, 3))
    library.f_array(ctypes.c_size_t(2), *pointers(p, rows, out))
    np.testing.assert_allclose(out, p @ rows)


def test_slopes_by_some_arguments(build):
    formulas, point, out = [x * y * z, a * z], (2.0, 3.0, 5.0, 7.0), np.full(5, -1.0)
    build(to_c(formulas, [x, y, z, a], gradient=[z, x]), "c").f_gradient(*map(ctypes.c_double, point), *pointers(out))
    assert out.tolist() == [6, 15, 7, 0, -1]
    _, slopes, second = lambdify([x, y, z, a], formulas, gradient=[z, x], hessian=["x", "y"])(*point)
    assert slopes.tolist() == [[6, 15], [7, 0]] and second.tolist() == [[[0, 5], [5, 0]], [[0, 0], [0, 0]]]
    f = lambdify([x, y, z, a], formulas, gradient=True, sparse=True)
    assert csr_array((f(*point)[1], f.gradient_pattern)).toarray().tolist() == [[15, 10, 6, 0], [0, 0, 7, 5]]
    assert python_function(x * y, gradient=[y], with_values=True, routine="f_gradient")(2, 3) == (6, (2,))
    for selection in ([b], [x, x], [], {x}):
        with pytest.raises(SettingError, match="gradient"):
            to_c(formulas, gradient=selection)


@pytest.mark.parametrize("export", [to_c, to_fortran])
@pytest.mark.parametrize(
    "options",
    [
        {"gradient": "y", "hessian": [x, a], "array": "y", "with_values": True},
        {"gradient": True, "hessian": True, "sparse": True, "array": True, "precision": "single"},
    ],
)
def test_verify_covers_arrays_and_slopes(build, export, options):
    is_c = export is to_c
    source = export(SYSTEM, ARGS, verify=True, ranges={"y": (0.1, 3)}, **options, **({} if is_c else {"bind_c": True}))
    build(source + (to_c(SYSTEM, ARGS, header=True, **options) if is_c else ""), "c" if is_c else "f90", "-O0")


def test_own_routines(build):
    formula, functions = sp.Function("g")(x, 2 * y) * sp.zeta(x), {"g": ["my_g", "g_1", "g_2"], sp.zeta: ["z", "dz"]}
    for export in (to_c, to_fortran):
        export(formula, functions=functions, gradient=True, verify=True)
    own = "double my_g(double a, double b) { return a - b; }\ndouble z(double a) { return 10 * a; }\n"
    f = build(to_c(formula, functions=functions) + own, "c").f
    f.restype = ctypes.c_double
    assert f(ctypes.c_double(3), ctypes.c_double(1)) == 30
    assert python_function(sp.zeta(x), functions={"zeta": "scipy.special.zeta"})(2) == pytest.approx(math.pi**2 / 6)
    with pytest.raises(SettingError, match="slopes of"):
        to_c(formula, functions={"g": "my_g", "zeta": "z"}, gradient=True)
    with pytest.raises(SettingError, match="name of a routine"):
        to_python(formula, functions={"g": "print(1) or g"})


def test_own_functions_in_lambdify():
    g, functions = sp.Function("g"), {"g": [lambda u, v: u * v, lambda u, v: v, lambda u, v: u]}
    f = lambdify([x, y], g(g(x, 2), y + 1) + g(x, x), functions=functions, gradient=True)
    value, slopes = f([1, 2], [[3], [4]])
    assert value.tolist() == [[9, 20], [11, 24]] and slopes[:, 0, 1].tolist() == [12, 4] and f(1, 3)[0] == 9
    with pytest.raises(ZeroDivisionError):
        lambdify(g(x), functions={g: lambda u: 1 // 0})(1)
    with pytest.raises(SettingError, match="Python function"):
        lambdify(g(x), functions={g: "my_g"})


def test_slopes_by_a_matrix_have_its_axes(build):
    _, slopes = lambdify([P], P * P, gradient=P)(p)
    assert np.array_equal(slopes, np.einsum("ik,lj->ijkl", np.eye(2), p) + np.einsum("ik,jl->ijkl", p, np.eye(2)))
    assert "out(2, 2, 2, 2)" in to_fortran(P.I, gradient=P, verify=True)


def every_back_end(build, formula, points):
    functions = [build(to_c(formula), "c", "-O0").f, build(to_fortran(formula, bind_c=True), "f90", "-O0").f]
    for function in functions:
        function.restype, function.argtypes = ctypes.c_double, [ctypes.c_double]
    fused = lambdify(formula)
    yield from ([function(point) for point in points] for function in (*functions, python_function(formula), fused))
    yield evaluate(formula, [x], np.array(points)[:, None])
    yield fused(np.resize(points, 600_000))[: len(points)]


def test_a_constant_for_each_group_is_a_table(build):
    pieces = [(sp.Float(code // 2 + 0.5), sp.Eq(x, code, evaluate=False)) for code in range(700) if code != 7]
    table = sp.Piecewise(*pieces, (-1.0, True), evaluate=False)
    for values in every_back_end(build, table, [0, 3, 699, 7, 700, -1, 2.5, math.inf, math.nan]):
        np.testing.assert_equal(values, [0.5, 1.5, 349.5, -1, -1, -1, -1, -1, math.nan])
    assert "else" not in to_c(table, constants="named")


@pytest.mark.parametrize(
    ("formula", "truth"),
    [
        (log1p(x) + sp.log(1 + x), lambda u: 2 * math.log1p(u)),
        (expm1(x) + 2 * sp.exp(x) - 2, lambda u: 3 * math.expm1(u)),
    ],
)
def test_small_values_are_kept(build, formula, truth):
    points = [1e-300, -1e-17, 3e-9, -0.4, 0.7, 600]
    for values in every_back_end(build, formula, points):
        np.testing.assert_allclose(values, [*map(truth, points)], rtol=1e-15)


def test_a_model_s_notes_are_inert(build):
    notes = ["coding: latin-1", "fitted on x\nint broken(", "ends in \\", "or in ??/"]
    model = SimpleNamespace(expr_=x, symbols_=(x,), export_notes=lambda: notes)
    assert "// fitted on x\\nint broken(" in to_c(model)
    build(to_c(model), "c")
    build(to_fortran(model), "f90")
    assert "coding:" not in to_python(model)


def test_python_takes_a_column_as_a_plain_vector_too():
    column, scope = sp.MatrixSymbol("v", 2, 1), {}
    exec(to_python(column[0, 0] - 2 * column[1, 0]), scope)
    assert [scope["f"](given) for given in ([1, 2], [[1], [2]], np.array([1.0, 2.0]))] == [-3] * 3


def test_second_derivatives_pass_through_nested_branches():
    u = sp.Symbol("u")
    inner = sp.Piecewise((u**3, u > 0), (sp.sqrt(-u), True))
    outer = sp.Piecewise((sp.sin(inner * u), u < 5), (sp.log(u - 5), True), evaluate=False)
    formula = sp.Max(outer, -9, evaluate=False) ** 2 * sp.Min(inner, 1000, evaluate=False)
    pieces = {
        1.1: sp.sin(u**4) ** 2 * u**3,
        -2: sp.sin(sp.sqrt(-u) * u) ** 2 * sp.sqrt(-u),
        7: sp.log(u - 5) ** 2 * u**3,
    }
    want = [float(piece.diff(u, 2).subs(u, point)) for point, piece in pieces.items()]
    np.testing.assert_allclose(lambdify(u, formula, hessian=True)(list(pieces))[1].ravel(), want, rtol=1e-12)
