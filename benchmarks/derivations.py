"""Simplifies what real derivations give, and expands and cancels large polynomials, beside sympy.

python benchmarks/derivations.py [NAME ...] [--sympy SECONDS] [--measure operations] [--show]

Each line has the operations before and after, and the CPU time. Every result is checked at random points.
"""

import argparse
import itertools
import random
import signal
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import sympy as sp
from sympy import I, Matrix, cos, cosh, exp, pi, sin, sinh, sqrt
from sympy.core.cache import clear_cache

import ufosym
from ufosym.core.trees import size

x, y, z, w, t, r, theta, phi, u, v, M, Q, a, b, c = sp.symbols("x y z w t r theta phi u v M Q a b c", real=True)
a1, a2, a3, d1, d2, d3, d4, d5, d7 = sp.symbols("a1:4 d1:6 d7", real=True)
# Denavit-Hartenberg rows of (offset, length, twist).
PUMA = [(0, 0, pi / 2), (0, a2, 0), (d3, a3, -pi / 2), (d4, 0, pi / 2), (0, 0, -pi / 2), (0, 0, 0)]
UR5 = [(d1, 0, pi / 2), (0, a2, 0), (0, a3, 0), (d4, 0, pi / 2), (d5, 0, -pi / 2), (d7, 0, 0)]
SCARA = [(d1, a1, 0), (0, a2, pi), (d3, 0, 0), (d4, a3, 0)]
SEVEN_JOINTS = [(d, 0, pi / 2 * side) for d, side in zip((d1, 0, d3, 0, d5, 0, d7), (-1, 1, 1, -1, -1, 1, 0))]
MEASURED = [
    (0.1625, 0, pi / 2),
    (0, -0.425, 0),
    (0, -0.3922, 0),
    (0.1333, 0, pi / 2),
    (0.0997, 0, -pi / 2),
    (0.0996, 0, 0),
]


def frames(table: list) -> tuple[list[Matrix], tuple]:
    angles, found = sp.symbols(f"q1:{len(table) + 1}", real=True), [sp.eye(4)]
    for q, (offset, length, twist) in zip(angles, table):
        turn, link = sp.diag(sp.rot_ccw_axis3(q), 1), sp.diag(sp.rot_ccw_axis1(twist), 1)
        turn[2, 3], link[0, 3] = offset, length
        found.append(found[-1] * (turn * link))
    return found, angles


def pose(table: list) -> Matrix:
    return frames(table)[0][-1]


def jacobian(table: list) -> Matrix:
    found, angles = frames(table)
    return found[-1][:3, 3].jacobian(angles).col_join(Matrix.hstack(*(frame[:3, 2] for frame in found[:-1])))


def mass_matrix(table: list) -> Matrix:
    """Of point masses at the ends of the links."""
    found, angles = frames(table)
    slopes = [frame[:3, 3].jacobian(angles) for frame in found[1:]]
    return sum((mass * J.T * J for mass, J in zip(sp.symbols("m1:9"), slopes)), sp.zeros(len(angles)))


def motion(positions: Callable[..., list], count: int) -> Matrix:
    """Lagrange's equations for point masses under gravity."""
    q = [sp.Function(f"q{k + 1}")(t) for k in range(count)]
    energy = sum(
        m * (p.diff(t).dot(p.diff(t)) / 2 - sp.Symbol("g") * p[-1]) for m, p in zip(sp.symbols("m1:9"), positions(*q))
    )
    return Matrix([energy.diff(angle.diff(t)).diff(t) - energy.diff(angle) for angle in q])


def chain(*angles: sp.Expr) -> list:
    return list(
        itertools.accumulate(length * Matrix([sin(q), -cos(q)]) for length, q in zip(sp.symbols("l1:9"), angles))
    )


def spherical(radius: sp.Expr, polar: sp.Expr, azimuth: sp.Expr) -> Matrix:
    return radius * Matrix([sin(polar) * cos(azimuth), sin(polar) * sin(azimuth), cos(polar)])


def ricci(g: Matrix, at: tuple) -> Matrix:
    up, n = g.inv(method="LU"), range(len(at))
    G = {
        (i, j, k): sum(up[i, m] * (g[m, j].diff(at[k]) + g[m, k].diff(at[j]) - g[j, k].diff(at[m])) for m in n) / 2
        for i, j, k in itertools.product(n, repeat=3)
    }

    def entry(j: int, k: int) -> sp.Expr:
        products = sum(G[i, i, m] * G[m, j, k] - G[i, k, m] * G[m, j, i] for i in n for m in n)
        return sum(G[i, j, k].diff(at[i]) - G[i, j, i].diff(at[k]) for i in n) + products

    return Matrix([entry(k, k) for k in n])


def kerr_newman() -> Matrix:
    rho, s, pull = r**2 + a**2 * cos(theta) ** 2, sin(theta) ** 2, 2 * M * r - Q**2
    g = sp.diag(pull / rho - 1, rho / (r**2 - pull + a**2), rho, (r**2 + a**2 + pull * a**2 * s / rho) * s)
    g[0, 3] = g[3, 0] = -pull * a * s / rho
    return g


def round_metric(time: sp.Expr, radial: sp.Expr, scale: sp.Expr = 1) -> Matrix:
    return ricci(sp.diag(-time, radial, (scale * r) ** 2, (scale * r * sin(theta)) ** 2), (t, r, theta, phi))


def metric(position: Matrix, at: tuple) -> Matrix:
    return position.jacobian(at).T * position.jacobian(at)


def laplacian(position: Matrix, at: tuple) -> sp.Expr:
    """By the chain rule."""
    slopes = position.jacobian(at).adjugate(method="berkowitz") / position.jacobian(at).det(method="berkowitz")

    def along(k: int, f: sp.Expr) -> sp.Expr:
        return sum(slopes[j, k] * f.diff(symbol) for j, symbol in enumerate(at))

    return sum(along(k, along(k, sp.Function("f")(*at))) for k in range(len(at)))


def boost(speed: sp.Expr) -> Matrix:
    return Matrix([[1, -speed], [-speed, 1]]) / sqrt(1 - speed**2)


def gate() -> Matrix:
    return Matrix([[cos(u / 2), -exp(I * a) * sin(u / 2)], [exp(I * b) * sin(u / 2), exp(I * (a + b)) * cos(u / 2)]])


def ladder(stages: int) -> sp.Expr:
    R, C, omega = sp.symbols("R C omega", positive=True)
    return 1 / (Matrix([[1 + I * omega * R * C, R], [I * omega * C, 1]]) ** stages)[0, 0]


def rotation() -> Matrix:
    q = [sp.Function(name)(t) for name in ("yaw", "pitch", "roll")]
    return sp.rot_axis1(q[2]) * sp.rot_axis2(q[1]) * sp.rot_axis3(q[0])


def determinant(entry: Callable[[int, int], sp.Expr], n: int) -> sp.Expr:
    return Matrix(n, n, entry).det(method="berkowitz")


def dense_polynomial(seed: int, degree: int) -> sp.Poly:
    rng, powers = random.Random(seed), itertools.product(range(degree + 1), repeat=4)
    return sp.Poly({key: rng.randint(1, 9) * rng.choice((1, -1)) for key in powers if sum(key) <= degree}, x, y, z, w)


def large_ratio() -> sp.Expr:
    """Two polynomials of about 2,400 terms, with a common factor of 1,001."""
    return (dense_polynomial(0, 10) * dense_polynomial(1, 3)).as_expr() / (
        dense_polynomial(0, 10) * dense_polynomial(2, 3)
    ).as_expr()


X, Y = sp.symbols("x0:7"), sp.symbols("y0:6")
PROLATE = a * Matrix([sinh(u) * sin(v) * cos(phi), sinh(u) * sin(v) * sin(phi), cosh(u) * cos(v)])
TOROIDAL = a * Matrix([sinh(u) * cos(phi), sinh(u) * sin(phi), sin(v)]) / (cosh(u) - cos(v))
SCALE = sp.Function("S")(t)
DERIVATIONS: dict[str, Callable[[], sp.Basic]] = {
    "puma_pose": lambda: pose(PUMA),
    "puma_jacobian": lambda: jacobian(PUMA),
    "puma_determinant": lambda: jacobian(PUMA).det(method="berkowitz"),
    "ur5_determinant": lambda: jacobian(UR5).det(method="berkowitz"),
    "seven_joint_minor": lambda: jacobian(SEVEN_JOINTS)[:, 1:].det(method="berkowitz"),
    "puma_mass": lambda: mass_matrix(PUMA[:4]),
    "scara_pose": lambda: pose(SCARA),
    "seven_joint_pose": lambda: pose(SEVEN_JOINTS),
    "seven_joint_reach": lambda: (lambda p: p.dot(p))(pose(SEVEN_JOINTS[:6])[:3, 3]),
    "measured_jacobian": lambda: jacobian(MEASURED),
    "measured_mass": lambda: mass_matrix(MEASURED[:3]),
    "four_pendulums": lambda: motion(chain, 4),
    "eight_pendulums": lambda: motion(chain, 8),
    "three_pendulums_relative": lambda: motion(lambda *q: chain(*itertools.accumulate(q)), 3),
    "elastic_pendulum": lambda: motion(lambda *q: [spherical(*q)], 3),
    "angular_velocity": lambda: rotation() * rotation().T.diff(t),
    "schwarzschild_ricci": lambda: round_metric(1 - 2 * M / r, 1 / (1 - 2 * M / r)),
    "static_ricci": lambda: round_metric(exp(2 * sp.Function("A")(r)), exp(2 * sp.Function("B")(r))),
    "friedmann_ricci": lambda: round_metric(1, SCALE**2 / (1 - c * r**2), SCALE),
    "kerr_newman_ricci": lambda: ricci(kerr_newman(), (t, r, theta, phi)),
    "prolate_metric": lambda: metric(PROLATE, (u, v, phi)),
    "toroidal_metric": lambda: metric(TOROIDAL, (u, v, phi)),
    "toroidal_volume": lambda: TOROIDAL.jacobian((u, v, phi)).det(method="berkowitz"),
    "spherical_laplacian": lambda: laplacian(spherical(r, theta, phi), (r, theta, phi)),
    "prolate_laplacian": lambda: laplacian(PROLATE, (u, v, phi)),
    "dipole_divergence": lambda: sum((z / sqrt(x**2 + y**2 + z**2) ** 3).diff(s, 2) for s in (x, y, z)),
    "two_boosts": lambda: (lambda L: L.T * sp.diag(1, -1) * L)(boost(u) * boost(v)),
    "unitary_gate": lambda: (lambda U: U.H * U)(sp.kronecker_product(gate(), gate().subs(u, v))),
    "ladder_gain": lambda: sp.Abs(ladder(3), evaluate=False) ** 2,
    "ladder_real_part": lambda: sp.re(ladder(2), evaluate=False),
    "cauchy_determinant": lambda: determinant(lambda i, j: 1 / (X[i] + Y[j]), 4),
    "vandermonde_determinant": lambda: determinant(lambda i, j: X[i] ** j, 6),
    "vandermonde_seven": lambda: determinant(lambda i, j: X[i] ** j, 7),
    "circulant_determinant": lambda: determinant(lambda i, j: X[(i - j) % 4], 4),
    "modified_bessel": lambda: (lambda K: x**2 * K.diff(x, 2) + x * K.diff(x) - (x**2 + a**2) * K)(sp.besselk(a, x)),
}


def entries(expr: sp.Basic) -> list:
    return list(expr) if isinstance(expr, sp.MatrixBase) else [expr]


def agree(before: sp.Basic, after: sp.Basic) -> bool:
    both = sp.Tuple(*entries(before), *entries(after))
    both = both.xreplace({part: sp.Dummy() for part in both.atoms(sp.Derivative, sp.core.function.AppliedUndef)})
    symbols = sorted(both.free_symbols, key=str)
    values = sp.lambdify(symbols, list(both), ["scipy", "numpy"], cse=True)
    points = np.random.default_rng(0).uniform(0.3, 0.9, (3, len(symbols)))
    return all(np.allclose(*np.split(np.array(values(*point), complex), 2), rtol=1e-6, atol=1e-6) for point in points)


def out_of_time(*_: object) -> None:
    raise TimeoutError


def timed(tool: Callable, expr: sp.Basic, limit: int, check: bool = True) -> tuple[str, sp.Basic | None]:
    clear_cache()
    signal.alarm(limit)
    start = time.process_time()
    try:
        result = tool(expr)
    except TimeoutError:
        return f"no answer in {time.process_time() - start:.0f} s", None
    finally:
        signal.alarm(0)
    seconds = time.process_time() - start
    if not check:
        return f"{len(result.args)} terms, {seconds:.2f} s", result
    return f"{'' if agree(expr, result) else 'WRONG '}{sp.count_ops(entries(result))}, {seconds:.2f} s", result


def main(names: list[str], sympy: int, measure: str, show: bool) -> None:
    signal.signal(signal.SIGALRM, out_of_time)
    ufosym.simplify("sin(x)^2 + cos(x)^2")  # Loading the rules is not timed.
    simplify, power = partial(ufosym.simplify, measure=measure), (x + y + z + w + 1) ** 15
    jobs = {name: (build, simplify, sp.simplify) for name, build in DERIVATIONS.items()}
    jobs |= {
        "cancel": (large_ratio, simplify, sp.cancel),
        "expand": (lambda: power * (power + 1), ufosym.expand, sp.expand),
    }
    for name in names or jobs:
        build, ours, theirs = jobs[name]
        expr, check = build(), name in DERIVATIONS
        summary, result = timed(ours, expr, 0, check)
        peer = f"; sympy: {timed(theirs, expr, sympy, check)[0]}" if sympy else ""
        print(f"{name}: {size(sp.Tuple(*entries(expr)))} nodes; operations left: {summary}{peer}", flush=True)
        if show:
            print("   ", str(result)[:600])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--sympy", type=int, default=0, help="run sympy too, for at most so many seconds each")
    parser.add_argument("--measure", default="nodes", choices=["nodes", "operations"])
    parser.add_argument("--show", action="store_true", help="print the start of each result")
    main(**vars(parser.parse_args()))
