"""Matrices and other containers, the normal form on what derivations give, and the settings of `simplify`."""

import itertools
import random
from collections import OrderedDict, namedtuple

import numpy as np
import pandas as pd
import pytest
import sympy as sp
from sympy import I, Matrix, cos, exp, sin, sqrt
from sympy.physics.vector import ReferenceFrame, dynamicsymbols

from ufosym import decode, equivalent, expand, forms, parse, simplify
from ufosym.algebra import simplification
from ufosym.algebra.normal import interpolation
from ufosym.algebra.normal.rational import ring_of
from ufosym.algebra.passes import Pass
from ufosym.algebra.terms.conversion import Reader
from ufosym.algebra.terms.numbers import float_arithmetic
from ufosym.algebra.terms.store import Store
from ufosym.core.errors import SettingError
from ufosym.core.trees import size
from ufosym.fitting import progress

x, y, z, t, a, b, c, r = sp.symbols("x y z t a b c r", real=True)
k, n = sp.symbols("k n", integer=True)
ONE = sin(x) ** 2 + cos(x) ** 2
HALF = sp.S.Half
N = ReferenceFrame("N")
Point = namedtuple("Point", "across up")
CONTAINERS = {
    "matrix": lambda u, v: Matrix([[u, 0], [1, v]]),
    "immutable": lambda u, v: sp.ImmutableMatrix([u, v]),
    "sparse": lambda u, v: sp.SparseMatrix(3, 3, {(0, 1): u, (2, 2): v}),
    "blocks": lambda u, v: sp.BlockMatrix([[Matrix([u, 1]), Matrix([0, v])]]),
    "diagonal blocks": lambda u, v: sp.BlockDiagMatrix(Matrix([u]), Matrix([v])),
    "matrix product": lambda u, v: sp.MatMul(sp.ImmutableMatrix([[u, 1]]), sp.ImmutableMatrix([1, v])),
    "ordered": lambda u, v: OrderedDict(u=u, v=sp.Array(v)),
    "array": lambda u, v: sp.Array([[[u], [v]]]),
    "mutable array": lambda u, v: sp.MutableDenseNDimArray([u, v]),
    "solutions": lambda u, v: [{a: u, b: v}],
    "sympy dict": lambda u, v: sp.Dict({a: u, b: v}),
    "set": lambda u, v: {u, v},
    "finite set": lambda u, v: sp.FiniteSet((u, v)),
    "nested": lambda u, v: [[u], (v, [u])],
    "named tuple": Point,
    "vector": lambda u, v: u * N.x + v * N.z,
    "dyadic": lambda u, v: u * (N.x | N.y) + v * (N.z | N.z),
    "matrix equation": lambda u, v: sp.Eq(Matrix([a, b]), Matrix([u, v])),
}


@pytest.mark.parametrize("make", CONTAINERS.values(), ids=CONTAINERS)
def test_a_container_comes_back_as_its_own_kind(make):
    long, short = make(y * ONE, z**2 + 2 * z + 1), make(y, (z + 1) ** 2)
    assert simplify(long) == short and type(simplify(long)) is type(short)
    assert expand(short) == make(y, z**2 + 2 * z + 1)
    assert equivalent(long, short).status == "proved"
    assert not equivalent(long, make(y, (z - 1) ** 2))


def test_numpy_arrays_and_texts_are_entries_too():
    assert simplify(np.array([[y * ONE, 2]], object)).tolist() == [[y, 2]]
    assert simplify(pd.Series({"area": y * ONE})).to_dict() == {"area": y}
    assert simplify(sp.Interval.open(0, 1 + ONE)) == sp.Interval.open(0, 2)
    assert simplify(y * ONE * (P := sp.MatrixSymbol("P", 2, 2))) == y * P
    assert simplify({"area": "u + u"}) == {"area": 2 * sp.Symbol("u")}


def test_a_verdict_names_the_entry():
    verdict = equivalent(Matrix([[1, x], [y, 2]]), Matrix([[1, x], [-y, 2]]))
    assert verdict.entry == ((1, 0),) and "entry [1, 0] at y = " in repr(verdict)
    assert "shape (2, 1)" in repr(equivalent(Matrix([x, y]), Matrix([[x, y]])))


def test_vectors_are_compared_across_frames():
    turned = N.orientnew("A", "Axis", (x, N.z))
    assert equivalent(turned.x, cos(x) * N.x + sin(x) * N.y) and not equivalent(turned.x, N.x)


def test_one_entrys_domain_says_nothing_of_anothers():
    assert simplify([sp.log(x) + sp.Abs(x), sp.Abs(x)]) == [sp.log(x) + x, sp.Abs(x)]


@pytest.mark.parametrize(
    "wrap",
    [
        lambda u: sp.Sum(x**k * u, (k, 1, n)) + y,
        lambda u: sp.Integral(sp.Integral(u, (x, 0, z)), z),
        lambda u: sp.Derivative(u * sp.Function("f")(x), x),
        lambda u: sp.Limit(u, x, 0),
    ],
)
def test_operators_are_simplified_inside(wrap):
    assert simplify(wrap(y * ONE)) == wrap(y)
    assert expand(wrap((y + 1) ** 2)) != wrap((y + 1) ** 2)


def test_finite_parts_beside_an_infinity():
    def well(u):
        return sp.Piecewise((u, x < 1), (sp.oo, True))

    assert simplify(z * ONE * well(y * ONE)) == z * well(y)
    assert expand(well((y + 1) ** 2)) == well(y**2 + 2 * y + 1)
    assert simplify(well(y * ONE), {x: (-1, 0)}) == y
    assert equivalent(well(y * ONE), well(y)) and not equivalent(well(y), well(-y))


def test_a_bound_variable_leaves_its_range_outside():
    integral = sp.Integral(sp.Abs(x), (x, -1, y))
    assert simplify(x * integral, {x: (1, 2)}) == x * integral
    assert simplify(sp.Integral(sp.Abs(x), (x, 1, 2))) == sp.Integral(x, (x, 1, 2))


def test_sums_are_compared():
    assert equivalent(sp.Sum(x**k * ONE, (k, 1, n)), sp.Sum(x**k, (k, 1, n))).status == "proved"
    assert not equivalent(sp.Sum(x**k, (k, 1, 3)), x + x**2)


def test_a_wrong_equation_of_motion_gets_a_counterexample():
    q = dynamicsymbols("q")
    speed = q.diff()
    verdict = equivalent(sin(q) * speed, cos(q) * speed)
    assert set(verdict.counterexample) == {q, speed}
    assert equivalent(sp.Derivative(sin(q), dynamicsymbols._t), cos(q) * speed)
    assert not equivalent(sp.Eq(speed.diff(), -sin(q)), sp.Eq(speed.diff(), -q))


def planar_arm(lengths):
    headings = list(itertools.accumulate((x, y, z)))
    return Matrix([sum(length * f(heading) for length, heading in zip(lengths, headings)) for f in (cos, sin)])


@pytest.mark.parametrize("lengths", [(a, b, c), (0.425, 0.3922, 0.1)])
def test_sums_of_joint_angles_are_folded(lengths):
    folded = planar_arm(lengths)
    result = simplify(sp.expand(sp.expand_trig(folded)))
    assert str(result) == str(folded.applyfunc(lambda entry: parse(str(entry))))


def test_rotations_are_orthogonal():
    turn = sp.rot_axis3(x) * sp.rot_axis2(y) * sp.rot_axis1(z) * sp.rot_axis3(t)
    assert simplify(turn.T * turn) == sp.eye(3) and simplify(turn.det(method="berkowitz")) == 1


def jacobian_of_a_six_joint_arm(offsets, lengths):
    angles, frames = sp.symbols("q1:7", real=True), [sp.eye(4)]
    for angle, offset, length, quarter_turns in zip(angles, offsets, lengths, (1, 0, 0, 1, -1, 0)):
        turn, link = sp.diag(sp.rot_ccw_axis3(angle), 1), sp.diag(sp.rot_ccw_axis1(quarter_turns * sp.pi / 2), 1)
        turn[2, 3], link[0, 3] = offset, length
        frames.append(frames[-1] * (turn * link))
    return frames[-1][:3, 3].jacobian(angles).col_join(Matrix.hstack(*(f[:3, 2] for f in frames[:-1]))), angles


def test_a_determinant_that_swells_is_interpolated():
    jacobian, (_, q2, q3, q4, q5, _) = jacobian_of_a_six_joint_arm((x, 0, 0, y, c, z), (0, a, b, 0, 0, 0))
    known = a * b * sin(q3) * sin(q5) * (a * cos(q2) + b * cos(q2 + q3) + c * sin(q2 + q3 + q4))
    point = {symbol: sp.Float(0.3 + k / 7) for k, symbol in enumerate(sp.ordered(jacobian.free_symbols))}
    assert np.linalg.det(np.array(jacobian.xreplace(point), float)) == pytest.approx(float(known.xreplace(point)))
    determinant = jacobian.det(method="berkowitz")
    assert simplify(determinant) == decode(determinant) == known and equivalent(determinant, known).status == "proved"


@pytest.mark.parametrize("seed", range(8))
def test_interpolation_agrees_with_multiplying_out(seed):
    rng = random.Random(seed)
    kernels = [a, 1 / b, sqrt(c), sqrt(a + 2), sin(x), cos(x + y), sp.sinh(2 * z), exp(-t), I, sp.Rational(2, 7), 0.35]
    first, second = (sum(rng.choice(kernels) * rng.choice(kernels) for _ in range(3)) for _ in range(2))
    with float_arithmetic():
        term = Reader(Store({}))(first**2 * second + 1)
        assert interpolation._interpolated(ring_of(term), term) == ring_of(term).value(term)


def test_interpolation_is_not_fooled_by_its_own_prime():
    term = Reader(Store({}))(x + interpolation._PRIME * y)
    assert interpolation._interpolated(ring_of(term), term) is None


def test_an_equation_is_collected_by_its_derivatives():
    f = sp.Function("f")(x, y)
    short = (f.diff(x, 2) + sp.cot(x) * f.diff(x)) / (a + b) + f.diff(y, 2) / (c + sin(x) ** 2) ** 2
    long = sp.cancel(short.subs(sp.cot(x), cos(x) / sin(x)))
    assert size(simplify(long)) <= size(short) and equivalent(simplify(long), short)


def test_a_recurring_factor_stays_whole():
    rho = r**2 + a**2 * cos(x) ** 2
    assert simplify(sp.expand(rho**2 * sin(x) ** 2) / sp.expand(rho**3)) == sin(x) ** 2 / rho


def test_a_factor_that_pythagoras_hides_is_found():
    product = (a * sin(y) + b * cos(y)) * (c * cos(x) + a * cos(x + y) - b * sin(x + y))
    hidden = sp.expand(sp.expand_trig(product)).subs(sin(y) ** 2, 1 - cos(y) ** 2)
    assert size(simplify(hidden)) <= size(product)


def test_polynomials_of_many_terms_and_variables_are_factored():
    names = sp.symbols("u:9")
    assert simplify(expand((sum(names) + 1) ** 3 * (names[0] - 2 * names[8]))) == (sum(names) + 1) ** 3 * (
        names[0] - 2 * names[8]
    )


def test_sparse_polynomials_of_high_degree_are_factored():
    hard = x**36 + y**36 + x**3 * y**2 - 1
    assert simplify(expand(-3 * hard * (x**13 - 2 * y + z) ** 2) / hard) == -3 * (x**13 - 2 * y + z) ** 2
    assert forms(expand(hard * (2 * x + y**2) / 7)).factored == hard * (2 * x + y**2) / 7


def test_the_sine_of_a_long_sum_is_not_opened():
    angles = sp.symbols("u:30")
    expr = sin(sum(angles)) + sum(sin(u) ** 2 + cos(u) ** 2 for u in angles)
    derivation = simplify(expr, steps=True)
    assert derivation.result == sin(sum(angles)) + 30 and derivation.stop == "finished"


def test_a_long_expansion_is_sympys_own():
    expr = (x + 2 * y - z + 1) ** 7 * (sqrt(x) + 1 / y)
    assert expand(expr) == sp.expand(expr)


@pytest.mark.parametrize("seed", range(4))
def test_the_normal_form_keeps_values_and_undoes_expansion(seed, assert_keeps_values):
    rng = random.Random(seed)
    kernels = [a, b, sin(x), cos(x), cos(x + y), sin(x - y), cos(2 * y), sqrt(a**2 + 1), sp.sinh(y), exp(y), 2, I]
    first, second, third = (sum(rng.choice(kernels) * rng.choice(kernels) for _ in range(2)) + 3 for _ in range(3))
    long = sp.expand(sp.expand_trig(first * second)) / sp.expand(sp.expand_trig(first * third))
    short = simplify(long)
    assert assert_keeps_values(long, short, count=4)
    assert size(short) < size(long)
    assert simplify(short) == short


def test_complex_values():
    w, u = sp.Symbol("w", positive=True), sp.Symbol("u", complex=True)
    lag = 1 / (1 + I * w)
    gate = Matrix([[cos(x), -exp(I * a) * sin(x)], [exp(I * b) * sin(x), exp(I * (a + b)) * cos(x)]])
    assert simplify(gate.H * gate) == sp.eye(2)
    assert simplify(exp(I * x) * (cos(y) + I * sin(y))) == exp(I * (x + y))
    assert simplify(sp.Abs(lag, evaluate=False) ** 2) == simplify(sp.re(lag, evaluate=False)) == 1 / (w**2 + 1)
    assert simplify(sp.arg(lag, evaluate=False)) == -sp.atan(w)
    assert simplify(u * sp.conjugate(u)) == sp.Abs(u) ** 2
    assert expand(sp.im(lag, evaluate=False)) == -w / (w**2 + 1)


@pytest.mark.parametrize(
    "expr",
    [
        *(x * (f(a - 1, x) + f(a + 1, x)) for f in (sp.besselj, sp.bessely, sp.hankel1)),
        *(x * (f(0, x) - f(2, x)) for f in (sp.besseli, sp.besselk)),
        *(f(n + 1, x) + f(n - 1, x) for f in (sp.chebyshevt, sp.chebyshevu)),
        x * (sp.jn(n - 1, x) + sp.jn(n + 1, x)),
        (n + 1) * sp.legendre(n + 1, x) + n * sp.legendre(n - 1, x),
        (n + 1) * sp.laguerre(n + 1, x) + n * sp.laguerre(n - 1, x),
        sp.hermite(n + 1, x) + 2 * n * sp.hermite(n - 1, x),
        *(f(n + 1, x) - n * f(n, x) for f in (sp.uppergamma, sp.lowergamma)),
        n * sp.expint(n + 1, x) + x * sp.expint(n, x),
        sp.polygamma(2, x + 1) - sp.polygamma(2, x),
        sp.besselj(a + 1, x) * sp.bessely(a, x) - sp.besselj(a, x) * sp.bessely(a + 1, x),
        sp.airyai(x) * sp.airybiprime(x) - sp.airyaiprime(x) * sp.airybi(x),
        sp.hankel1(a, x) + sp.hankel2(a, x),
        *(x * f(HALF, x) ** 2 + x * f(HALF, x) * f(-HALF, x) * sp.tan(x) for f in (sp.besselj, sp.bessely)),
        sp.besseli(a, x) * sp.besselk(a + 1, x) + sp.besseli(a + 1, x) * sp.besselk(a, x),
    ],
    ids=str,
)
def test_recurrences(expr):
    short, point = simplify(expr, {x: (0.1, 9), n: (1, 9)}), {x: sp.Rational(7, 10), a: sp.Rational(1, 3), n: 3}
    assert size(short) < size(expr)
    assert complex(short.subs(point).evalf()) == pytest.approx(complex(expr.subs(point).evalf()))


def test_a_recurrence_adds_no_pole():
    pair = sp.besselj(0, x) + sp.besselj(2, x)
    assert simplify(pair * y + pair).subs({x: 0, y: 1}) == 2


@pytest.mark.parametrize(
    ("text", "truth"),
    [
        *((text, True) for text in ("frac(w) >= 0", "frac(w) < 1", "floor(w) <= w", "floor(w) > w - 1")),
        *((text, True) for text in ("ceiling(w) >= w", "ceiling(w) < w + 1", "Mod(w, 3) < 3")),
        ("floor(2*w) > 2*w", False),
        *((text, None) for text in ("frac(w) > 0", "floor(w) < w", "floor(w) <= w/2")),
    ],
)
def test_bounds_of_floor_and_frac(text, truth):
    assert {sp.true: True, sp.false: False}.get(simplify(text)) is truth


def test_a_second_call_finds_nothing_more(random_case):
    for seed in range(2000, 2060):
        expr, box = random_case(seed, floats=seed % 3 == 0)
        assert simplify(short := simplify(expr, box), box) == short


def test_the_measure_decides():
    assert simplify(y * (1 + 1 / x), measure="operations") == y + y / x
    for expr in (-a * x - a * y + z / (2 * r), sp.expand((x - y) ** 3 / z), 1 / cos(x) ** 2 - 1, sqrt(x**2) * ONE):
        assert sp.count_ops(simplify(expr, measure="operations")) <= sp.count_ops(simplify(expr))
    assert simplify(x * y + x * z, measure="operations") == x * (y + z)
    for settings in ({"measure": "ops"}, {"effort": 0}, {"effort": "much"}):
        with pytest.raises(SettingError):
            simplify(x, **settings)


def test_effort_buys_a_longer_search():
    expr = expand((x + y + z + 1) ** 8)
    hurried = simplify(expr, effort=1e-4, steps=True)
    assert hurried.stop == "budget"
    assert "budget ran out" in repr(hurried) and "budget ran out" in hurried._repr_latex_()
    patient = simplify(expr, steps=True)
    assert patient.stop == "finished" and size(patient.result) < size(hurried.result)


def test_the_steps_of_a_matrix_are_matrices():
    derivation = simplify(Matrix([y * ONE, z * ONE]), steps=True)
    assert [step.expr for step in derivation] == [Matrix([y, z * ONE]), Matrix([y, z])]
    assert "matrix" in derivation._repr_latex_()


def test_an_interruption_keeps_the_best_so_far(monkeypatch):
    def steps(self, expr, is_complex, original=Pass.steps):
        if expr.has(z):
            raise KeyboardInterrupt
        return original(self, expr, is_complex)

    monkeypatch.setattr(Pass, "steps", steps)
    monkeypatch.setattr(simplification, "_LONG_CALL", 0)
    with pytest.warns(UserWarning, match="interrupted"):
        assert simplify([y * ONE, z * ONE]) == [y, z * ONE]
    monkeypatch.setattr(simplification, "_LONG_CALL", 1e9)
    with pytest.raises(KeyboardInterrupt):
        simplify(z * ONE)


def test_long_work_shows_progress_unless_it_is_logged(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_DELAY", 0)
    monkeypatch.setattr(progress, "_INTERVAL", 0)
    simplify(y * ONE)
    assert not capsys.readouterr().err
    simplify(y * ONE, progress=True)
    assert "nodes" in capsys.readouterr().err
