"""Named theorems: equations whose general solution is known, matched under any names and any order of arguments."""

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import sympy as sp

from ufosym.networks.equations import budget
from ufosym.networks.equations.associativity import MONOTONE
from ufosym.networks.equations.calls import INVERSE, Functions, calls, inverse_name, is_call, placeholders
from ufosym.networks.equations.coefficients import constant
from ufosym.networks.equations.reading import read_statements
from ufosym.networks.equations.system import Answer, System, build_system, read_equations

Binding = dict[Any, Any]  # From a theorem's symbols to the equation's, and from its names to (name, is reversed).
_CONTINUOUS = "every function is continuous"
_SMOOTH = "every function is smooth, and strictly monotone in each argument; the solution holds locally"
_SIMPLEX = "the function is continuous between 0 and 1, and the variables are positive with a sum below 1"


class Theorem(NamedTuple):
    """In the `branches`, names other than the unknowns are arbitrary functions, and A, B and C are constants.

    `a` stands for any fixed number but those in `exceptions`.
    """

    family: str
    equation: str
    branches: tuple[str, ...]
    hypothesis: str
    positive: bool = False
    below: float = math.inf
    exceptions: tuple[int, ...] = ()


THEOREMS = (
    Theorem(
        "cocycle",
        "F(x + y, z) + F(x, y) = F(x, y + z) + F(y, z)",
        ("F(x, y) = phi(x + y) - phi(x) - phi(y)",),
        _CONTINUOUS,
    ),
    Theorem(
        "cocycle",
        "F(x*y, z) + F(x, y) = F(x, y*z) + F(y, z)",
        ("F(x, y) = phi(x*y) - phi(x) - phi(y)",),
        f"{_CONTINUOUS}, and the variables are positive",
        positive=True,
    ),
    Theorem(
        "Gołąb-Schinzel",
        "f(x + y*f(x)) = f(x)*f(y)",
        ("f(x) = 1 + A*x", "f(x) = Max(1 + A*x, 0)", "f(x) = 0"),
        _CONTINUOUS,
    ),
    Theorem(
        "information",
        "f(x) + (1 - x)*f(y/(1 - x)) = f(y) + (1 - y)*f(x/(1 - y))",
        ("f(x) = -A*(x*log(x) + (1 - x)*log(1 - x)) + B*x",),
        _SIMPLEX,
        positive=True,
        below=0.5,
    ),
    Theorem(
        "information",
        "f(x) + (1 - x)^a*f(y/(1 - x)) = f(y) + (1 - y)^a*f(x/(1 - y))",
        ("f(x) = A*x^a + B*((1 - x)^a - 1)",),
        _SIMPLEX,
        positive=True,
        below=0.5,
        exceptions=(0, 1),
    ),
    Theorem(
        "transformation",
        "F(F(x, y), z) = F(x, G(y, z))",
        ("F(x, y) = phi_inv(phi(x) + psi(y)); G(x, y) = psi_inv(psi(x) + psi(y))",),
        MONOTONE,
    ),
    Theorem(
        "permutability",
        "F(G(x, y), z) = F(G(x, z), y)",
        ("F(u, z) = k(f(u) + q(z)); G(x, y) = f_inv(p(x) + q(y))",),
        MONOTONE,
    ),
    Theorem("transitivity", "F(F(x, z), F(y, z)) = F(x, y)", ("F(x, y) = phi_inv(phi(x) - phi(y))",), MONOTONE),
    Theorem(
        "autodistributivity",
        "F(F(x, y), z) = F(F(x, z), F(y, z))",
        ("F(x, y) = phi_inv(A*phi(x) + (1 - A)*phi(y))",),
        _SMOOTH,
    ),
    Theorem(
        "generalised Sincov",
        "F(G(x, y), H(y, z)) = K(x, z)",
        (
            "K(x, z) = k(p(x) + q(z)); F(u, v) = k(f(u) + g(v)); "
            "G(x, y) = f_inv(p(x) + r(y)); H(y, z) = g_inv(q(z) - r(y))",
        ),
        MONOTONE,
    ),
    # z acts as a symmetry of the web of G's level curves. Either G is a function of a sum, or that symmetry is a shift.
    Theorem(
        "generalised distributivity",
        "F(G(x, y), z) = H(M(x, z), N(y, z))",
        (
            "G(x, y) = f_inv(p(x) + q(y)); F(u, z) = k(r(z)*f(u) + s(z)); H(u, v) = k(m(u) + n(v)); "
            "M(x, z) = m_inv(r(z)*p(x) + h(z)); N(y, z) = n_inv(r(z)*q(y) + s(z) - h(z))",
            "G(x, y) = f_inv(q(y) + s(p(x) - q(y))); F(u, z) = k(f(u) + r(z)); H(u, v) = k(n(v) + s(m(u) - n(v))); "
            "M(x, z) = m_inv(p(x) + r(z)); N(y, z) = n_inv(q(y) + r(z))",
        ),
        _SMOOTH,
    ),
    # The two cases of that theorem, where its functions are the same on both sides or the outer one is a sum.
    Theorem(
        "distributivity",
        "F(G(x, y), z) = G(F(x, z), F(y, z))",
        (
            "G(x, y) = f_inv(f(y) + s(f(x) - f(y))); F(x, z) = f_inv(f(x) + r(z))",
            "G(x, y) = f_inv(A*f(x) + (1 - A)*f(y)); F(x, z) = f_inv(r(z)*f(x) + s(z))",
        ),
        _SMOOTH,
    ),
    Theorem(
        "generalised distributivity",
        "F(G(x, y), z) = M(x, z) + N(y, z)",
        (
            "G(x, y) = f_inv(p(x) + q(y)); F(u, z) = r(z)*f(u) + s(z); "
            "M(x, z) = r(z)*p(x) + h(z); N(y, z) = r(z)*q(y) + s(z) - h(z)",
        ),
        _SMOOTH,
    ),
)


def _normal(residual: sp.Expr) -> sp.Expr:
    """Multiplied out, but for powers of sums, and without a common number."""
    budget.pay_to_expand(residual)
    return sp.expand_mul(residual).as_content_primitive()[1]


@cache
def _pattern(theorem: Theorem) -> System:
    system = build_system(read_equations(theorem.equation, ()), ["a"])
    return system.narrowed(_normal(system.residuals[0]))


def _matches(pattern: sp.Basic, node: sp.Basic, binding: Binding, variables: Sequence[sp.Symbol]) -> Iterator[Binding]:
    """Each way to extend the binding so that the pattern becomes the node."""

    def bound(key: Any, value: Any, taken: bool) -> list[Binding]:
        return [binding] * (binding[key] == value) if key in binding else [binding | {key: value}] * (not taken)

    def in_order(
        parts: Sequence[sp.Basic], others: Sequence[sp.Basic], so_far: Binding, free: bool
    ) -> Iterator[Binding]:
        if not parts:
            yield so_far
        for k in range(len(others) if free else min(len(others), 1)):
            for extended in _matches(parts[0], others[k], so_far, variables):
                yield from in_order(parts[1:], [*others[:k], *others[k + 1 :]], extended, free)

    if pattern.is_Symbol and pattern.name == "a":
        yield from bound(pattern, node, node.has(*variables) or bool(calls(node)))
    elif pattern.is_Symbol:
        yield from bound(pattern, node, node not in variables or node in binding.values())
    elif len(pattern.args) != len(node.args) or is_call(pattern) != is_call(node):
        return
    elif is_call(pattern):
        taken = any((node.name, order) in binding.values() for order in (False, True))
        for is_reversed in (False, True)[: len(node.args)]:
            for extended in bound(pattern.name, (node.name, is_reversed), taken):
                yield from in_order(pattern.args, node.args[:: -1 if is_reversed else 1], extended, False)
    elif pattern.func is node.func and (pattern.args or pattern == node):
        yield from in_order(pattern.args, node.args, binding, pattern.is_Add or pattern.is_Mul)


def _branch(text: str, binding: Binding, system: System) -> Functions:
    definitions = [[side[0] for side in statement.sides] for statement in read_statements(text)]
    bodies, names = sp.Tuple(*(body for _, body in definitions)), system.names()
    fresh = {name: names.fresh([name]) for name in sorted({call.name.removesuffix(INVERSE) for call in calls(bodies)})}
    fresh |= {inverse_name(old): inverse_name(new) for old, new in fresh.items()}
    values = {sp.Symbol(name): constant() for name in "ABC"}
    values |= {sp.Symbol("a"): value for key, value in binding.items() if str(key) == "a"}
    branch = {}
    for (head, _), body in zip(
        definitions, bodies.replace(is_call, lambda call: sp.Function(fresh[call.name])(*call.args))
    ):
        (name, is_reversed), u = binding[head.name], placeholders(len(head.args))
        branch[name] = sp.Lambda(u[::-1] if is_reversed else u, body.xreplace(values | dict(zip(head.args, u))))
    return branch


def solve_by_theorem(system: System) -> Answer | None:
    applications = calls(*system.residuals)
    if len(system.residuals) > 1 or len(applications) < 3 or all(a.is_Symbol for c in applications for a in c.args):
        return None
    shape = sorted(system.unknowns.values()), len(system.variables), len(applications)
    for theorem, sign in itertools.product(THEOREMS, (1, -1)):
        pattern = _pattern(theorem)
        if shape != (sorted(pattern.unknowns.values()), len(pattern.variables), len(calls(*pattern.residuals))):
            continue
        for binding in _matches(pattern.residuals[0], _normal(sign * system.residuals[0]), {}, system.variables):
            if not any(value in theorem.exceptions for value in binding.values()):
                branches = [_branch(text, binding, system) for text in theorem.branches]
                return Answer(
                    theorem.family, branches, True, [theorem.hypothesis], positive=theorem.positive, below=theorem.below
                )
    return None
