"""The first list of derivations for `exported_code.py`: robots, pendulums, materials, a metric and reactions.

CODE maps a name to a builder of (formulas, arguments, those to differentiate by).
"""

from itertools import combinations, combinations_with_replacement

import sympy as sp
from sympy import Matrix, cos, exp, log, pi, sin
from sympy.physics.mechanics import LagrangesMethod, dynamicsymbols

x, y, z, t, r, theta, phi, M, a = sp.symbols("x y z t r theta phi M a", real=True)
a2, a3, d1, d4, d5, d6 = sp.symbols("a2 a3 d1 d4 d5 d6", real=True)
UR5 = [(d1, 0, pi / 2), (0, a2, 0), (0, a3, 0), (d4, 0, pi / 2), (d5, 0, -pi / 2), (d6, 0, 0)]


def arm(table):
    """The pose, the Jacobian and the joint angles, from rows of (offset, length, twist)."""
    angles, frames = sp.symbols(f"q1:{len(table) + 1}", real=True), [sp.eye(4)]
    for q, (offset, length, twist) in zip(angles, table):
        turn = Matrix([[cos(q), -sin(q), 0, 0], [sin(q), cos(q), 0, 0], [0, 0, 1, offset], [0, 0, 0, 1]])
        link = Matrix(
            [[1, 0, 0, length], [0, cos(twist), -sin(twist), 0], [0, sin(twist), cos(twist), 0], [0, 0, 0, 1]]
        )
        frames.append(frames[-1] * (turn * link))
    axes = Matrix.hstack(*(frame[:3, 2] for frame in frames[:-1]))
    return frames[-1], frames[-1][:3, 3].jacobian(angles).col_join(axes), angles


def pendulum(links):
    """The mass matrix, the forcing and the states of a chain, in relative angles."""
    angles, time = dynamicsymbols(f"q1:{links + 1}"), dynamicsymbols._t
    across = up = heading = lagrangian = 0
    for q, mass, length in zip(angles, sp.symbols(f"m1:{links + 1}"), sp.symbols(f"l1:{links + 1}")):
        heading += q
        across, up = across + length * sin(heading), up - length * cos(heading)
        lagrangian += mass * (across.diff(time) ** 2 + up.diff(time) ** 2) / 2 - mass * sp.Symbol("g") * up
    method = LagrangesMethod(lagrangian, angles)
    method.form_lagranges_equations()
    return method.mass_matrix, method.forcing, [*angles, *(q.diff(time) for q in angles)]


def kerr(charge=0):
    rho, s, pull = r**2 + a**2 * cos(theta) ** 2, sin(theta) ** 2, 2 * M * r - charge**2
    g = sp.diag(-(1 - pull / rho), rho / (r**2 - pull + a**2), rho, (r**2 + a**2 + pull * a**2 * s / rho) * s)
    g[0, 3] = g[3, 0] = -pull * a * s / rho
    return g


def curvature(g):
    """The Christoffel symbols that are not zero, of a metric with one cross term."""
    at, four, block = (t, r, theta, phi), range(4), g[0, 0] * g[3, 3] - g[0, 3] ** 2
    up = sp.diag(g[3, 3] / block, 1 / g[1, 1], 1 / g[2, 2], g[0, 0] / block)
    up[0, 3] = up[3, 0] = -g[0, 3] / block
    G = {
        (i, j, k): sum(up[i, n] * (g[n, j].diff(at[k]) + g[n, k].diff(at[j]) - g[j, k].diff(at[n])) for n in four) / 2
        for i in four for j in four for k in four
    }  # fmt: skip

    return [G[i, j, k] for i in four for j, k in combinations_with_replacement(four, 2) if G[i, j, k] != 0]


def stress(energy):
    """The first Piola stress of an energy of the two isochoric invariants and the volume ratio, and the gradient F."""
    F = Matrix(3, 3, sp.symbols("F1:4(1:4)", real=True))
    C, J = F.T * F, F.det()
    first, second = C.trace(), (C.trace() ** 2 - (C * C).trace()) / 2
    W = energy(J ** sp.Rational(-2, 3) * first, J ** sp.Rational(-4, 3) * second, J)
    return list(Matrix([W]).jacobian(list(F))), list(F)


def plain(formulas, states):
    """A code workload, with plain symbols in place of q(t) and its derivative."""
    names = {state: sp.Symbol(f"s{k}") for k, state in enumerate(states)}
    formulas = [formula.xreplace(names) for formula in map(sp.sympify, formulas)]
    return formulas, sorted(sp.Tuple(*formulas).free_symbols | set(names.values()), key=str), list(names.values())


def accelerations(links):
    mass, forcing, states = pendulum(links)
    return plain(mass.LUsolve(forcing), states)


def mooney(first, second, J):
    return x * (first - 3) + y * (second - 3) + z / 2 * log(J) ** 2


def kinetics():
    """Twelve reactions among six species, with Arrhenius rates."""
    c, T, change = sp.symbols("c0:6"), sp.Symbol("T"), [0] * 6
    for k in range(12):
        (i, j), made = list(combinations(range(6), 2))[k], (k * 5 + 3) % 6
        rate = (1.5 + k) * T ** [0, 1.5, -0.5, 2.67][k % 4] * exp(-(0.3 + 0.17 * k) / T) * c[i] * c[j]
        change[i], change[j], change[made] = change[i] - rate, change[j] - rate, change[made] + rate
    return plain(change, [*c, T])


def values(workload):
    return workload[0], workload[1], []


CODE = {
    "arm": lambda: plain([*arm(UR5)[0][:3, :], *arm(UR5)[1]], [])[:2] + ([],),
    "pendulum4": lambda: (lambda mass, forcing, states: values(plain([*mass, *forcing], states)))(*pendulum(4)),
    "pendulum3_rates": lambda: values(accelerations(3)),
    "pendulum3_jacobian": lambda: accelerations(3),
    "stress": lambda: values(plain(*stress(mooney))),
    "tangent": lambda: plain(*stress(mooney)),
    "christoffel": lambda: plain(curvature(kerr()), []),
    "kinetics_jacobian": kinetics,
}
