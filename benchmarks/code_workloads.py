"""The second list of derivations for `exported_code.py`, from other fields than those of the first.

CODE maps a name to a builder of (formulas, arguments, those to differentiate by).
"""

from itertools import combinations

import sympy as sp
from sympy import Matrix, Rational, cos, exp, log, sin, sqrt, tan, tanh


def workload(formulas, by=()):
    formulas = [*map(sp.sympify, formulas)]
    return formulas, sorted(sp.Tuple(*formulas, *by).free_symbols, key=str), list(by)


def quadrotor():
    """The Jacobian of a rigid body's motion in Euler angles, with thrust and drag."""
    roll, pitch, yaw = angles = sp.symbols("roll pitch yaw")
    v, w, inertia, torque = (Matrix(sp.symbols(f"{name}1:4")) for name in ("v", "w", "J", "tau"))
    thrust, mass, drag, g = sp.symbols("thrust mass drag g")
    turn = (sp.rot_axis1(roll) * sp.rot_axis2(pitch) * sp.rot_axis3(yaw)).T
    rates = Matrix([[1, sin(roll) * tan(pitch), cos(roll) * tan(pitch)], [0, cos(roll), -sin(roll)]])
    rates = rates.col_join(Matrix([[0, sin(roll), cos(roll)]]) / cos(pitch))
    push = (turn[:, 2] * thrust - drag * sqrt(v.dot(v)) * v) / mass - Matrix([0, 0, g])
    spin = sp.diag(*inertia).inv() * (torque - w.cross(sp.diag(*inertia) * w))
    return workload([*push, *(rates * w), *spin], [*v, *angles, *w])


def gravity():
    """The accelerations of five bodies."""
    places, masses = [Matrix(sp.symbols(f"r{k}_1:4")) for k in range(5)], sp.symbols("m:5")
    pulls = [sp.zeros(3, 1) for _ in places]
    for i, j in combinations(range(5), 2):
        gap = places[j] - places[i]
        pulls[i] += masses[j] * gap / gap.dot(gap) ** Rational(3, 2)
        pulls[j] -= masses[i] * gap / gap.dot(gap) ** Rational(3, 2)
    return workload([entry for pull in pulls for entry in pull])


def lennard_jones():
    """The forces on four atoms."""
    places, (depth, size) = [Matrix(sp.symbols(f"r{k}_1:4")) for k in range(4)], sp.symbols("depth size")
    squares = [(a - b).dot(a - b) for a, b in combinations(places, 2)]
    energy = sum(4 * depth * (size**12 / square**6 - size**6 / square**3) for square in squares)
    return workload([energy], [entry for place in places for entry in place])


def neuron():
    """The Jacobian of Hodgkin and Huxley's equations."""
    V, m, h, n = states = sp.symbols("V m h n")
    gates = [
        (m, 0.1 * (V + 40) / (1 - exp(-(V + 40) / 10)), 4 * exp(-(V + 65) / 18)),
        (h, 0.07 * exp(-(V + 65) / 20), 1 / (1 + exp(-(V + 35) / 10))),
        (n, 0.01 * (V + 55) / (1 - exp(-(V + 55) / 10)), 0.125 * exp(-(V + 65) / 80)),
    ]
    current = sp.Symbol("i") - 120 * m**3 * h * (V - 50) - 36 * n**4 * (V + 77) - 0.3 * (V + 54.4)
    return workload([current, *(opening * (1 - gate) - closing * gate for gate, opening, closing in gates)], states)


def camera():
    """The Jacobian of a projection with lens distortion, as in bundle adjustment."""
    axis, shift, point = (Matrix(sp.symbols(f"{name}1:4")) for name in "wtX")
    focus, k1, k2 = lens = sp.symbols("focus k1 k2")
    angle = sqrt(axis.dot(axis))
    seen = point * cos(angle) + axis.cross(point) * sin(angle) / angle + shift
    seen += axis * axis.dot(point) * (1 - cos(angle)) / angle**2
    flat = seen[:2, 0] / seen[2]
    return workload(focus * (1 + k1 * flat.dot(flat) + k2 * flat.dot(flat) ** 2) * flat, [*axis, *shift, *point, *lens])


def tetrahedron():
    """The stiffness matrix of Laplace's equation on a linear element."""
    corners = Matrix(4, 3, sp.symbols("x1:5(1:4)"))
    local = Matrix([[-1, 1, 0, 0], [-1, 0, 1, 0], [-1, 0, 0, 1]])
    jacobian = local * corners
    slopes, volume = jacobian.adjugate(method="laplace") * local, jacobian.det(method="laplace")
    return workload(slopes.T * slopes / (6 * volume))


def euler_flux():
    """The Jacobian of the flux of a gas through a face."""
    (density, energy, gamma), momentum, normal = sp.symbols("rho E gam"), sp.symbols("m1:4"), sp.symbols("n1:4")
    pressure = (gamma - 1) * (energy - sum(m**2 for m in momentum) / (2 * density))
    speed = sum(m * n for m, n in zip(momentum, normal)) / density
    flux = [density * speed, *(m * speed + pressure * n for m, n in zip(momentum, normal)), (energy + pressure) * speed]
    return workload(flux, [density, *momentum, energy])


def activity():
    """The logarithms of a ternary mixture's activity coefficients in Wilson's model, and their slopes."""
    x, T = sp.symbols("x1:4"), sp.Symbol("T")
    weight = Matrix(3, 3, lambda i, j: 1 if i == j else (1 + (i - j) / 5) * exp(-(0.2 + 0.13 * i + 0.31 * j) / T))
    sums = weight * Matrix(x)
    return workload(
        [1 - log(sums[i]) - sum(x[k] * weight[k, i] / sums[k] for k in range(3)) for i in range(3)], [*x, T]
    )


def tyres():
    """The motion of a car with Pacejka's tyres."""
    u, v, r, steer, heading, B, C, D, front, rear, mass, inertia = sp.symbols("u v r s h B C D lf lr m J")
    slips = steer - sp.atan((v + front * r) / u), -sp.atan((v - rear * r) / u)
    ahead, behind = (D * sin(C * sp.atan(B * slip)) for slip in slips)
    forces = [v * r - ahead * sin(steer) / mass, (behind + ahead * cos(steer)) / mass - u * r]
    travel = [u * cos(heading) - v * sin(heading), u * sin(heading) + v * cos(heading)]
    return workload(
        [*travel, *forces, (front * ahead * cos(steer) - rear * behind) / inertia], [u, v, r, steer, heading]
    )


def network():
    """The gradient of a small neural network by its inputs."""
    layer = inputs = sp.symbols("x1:5")
    for depth in range(2):
        layer = [
            tanh(sum(round(float(sin(7 * i + 3 * j + depth + 1)), 3) * u for j, u in enumerate(layer)))
            for i in range(5)
        ]
    return workload([sum(layer)], inputs)


def geopotential():
    """The acceleration from the zonal harmonics up to degree 5."""
    x, y, z, radius, mu = sp.symbols("x y z R mu")
    r = sqrt(x**2 + y**2 + z**2)
    potential = mu / r * (1 - sum(sp.Symbol(f"J{n}") * (radius / r) ** n * sp.legendre(n, z / r) for n in range(2, 6)))
    return workload([potential.diff(u) for u in (x, y, z)])


BUILDERS = (quadrotor, gravity, lennard_jones, neuron, camera, tetrahedron, euler_flux, activity, tyres, network)
CODE = {build.__name__: build for build in (*BUILDERS, geopotential)}
