"""Equations in one variable, which tie together the values on an orbit: a finite one, or Abel's and Schröder's."""

import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import sympy as sp
from sympy.polys.matrices import DomainMatrix

from ufosym.core.errors import UfosymError
from ufosym.core.trees import size
from ufosym.networks.equations import budget
from ufosym.networks.equations.calls import calls, inverse_of, is_flat, substitute
from ufosym.networks.equations.checking import points, values_at, vanishes
from ufosym.networks.equations.coefficients import Matcher, collected, constant, constants_of, expanded
from ufosym.networks.equations.elementary import KINKS, invert, mobius_matrix, tidy
from ufosym.networks.equations.iteration import abel_function, iterate
from ufosym.networks.equations.system import PARTLY_DETERMINED, Answer, System, constant_parts, linear_parts, listed

LONGEST_ORBIT = 8
HIGHEST_ORDER = 4
_MOST_TERMS = 1000
_MOST_PATHS = 32
Point = tuple[sp.Expr, ...]


def _normalised(system: System) -> list[tuple[list[sp.Expr], bool]]:
    """The residuals after each change of variable that makes an argument x, and whether it is one to one."""
    if len(system.variables) != 1 or set(system.unknowns.values()) != {1} or not is_flat(*system.residuals):
        return []
    x = system.variables[0]
    arguments = sorted(
        {c.args[0] for c in calls(*system.residuals) if c.has(x)}, key=lambda a: (sp.count_ops(a), str(a))
    )
    if x in arguments:
        return [([_plain_arguments(residual) for residual in system.residuals], True)]
    found = []
    for argument in arguments:
        u = sp.Dummy(real=True)
        inverse = invert(argument, x, u)
        if inverse is None and len(arguments) == 1 and argument.is_rational_function(x):
            inverse = next(iter(sp.roots(sp.numer(sp.together(argument - u)), x, cubics=False, quartics=False)), None)
        if inverse is not None:
            back = {x: inverse.xreplace({u: x})}
            moved = [r.xreplace({argument: u}).xreplace(back).xreplace({u: x}) for r in system.residuals]
            found.append(([_plain_arguments(residual) for residual in moved], bool(mobius_matrix(argument, x))))
    return found


def _plain_arguments(expr: sp.Expr) -> sp.Expr:
    return expr.xreplace({call: call.func(*map(_normal, call.args)) for call in calls(expr)})


def _normal(argument: sp.Expr) -> sp.Expr:
    return budget.cancel(argument) if argument.is_rational_function() else argument


def _orbit(maps: Sequence[Point], start: Point) -> list[Point] | None:
    if len(start) == 1 and not all(mobius_matrix(each[0], start[0]) for each in maps):
        return None
    orbit = [start]
    for point in orbit:
        images = (tuple(_normal(part.xreplace(dict(zip(start, point)))) for part in each) for each in maps)
        orbit += {image: 0 for image in images if image not in orbit}
        if len(orbit) > LONGEST_ORBIT:
            return None
    return orbit


def solve_finite_orbit(system: System) -> Answer | None:
    """Substituting each map of a finite group gives as many equations as unknown values.

    The maps are Möbius maps of one variable, or permutations of several.
    """
    start, forms = system.variables, _normalised(system)
    if len(start) > 1 and all(Counter(call.args) == Counter(start) for call in calls(*system.residuals)):
        forms = [(list(system.residuals), True)]
    if not forms:
        return None
    residuals, reversible = forms[0]
    fixed = {call: constant() for call in calls(*residuals) if not call.has(*start)}
    residuals = [residual.xreplace(fixed) for residual in residuals]
    if (orbit := _orbit([call.args for call in calls(*residuals)], start)) is None:
        return None
    equations = [_plain_arguments(r.xreplace(dict(zip(start, point)))) for point in orbit for r in residuals]
    values = [sp.Function(name)(*point) for name in system.unknowns for point in orbit]
    rows = [linear_parts(equation, values) for equation in equations]
    if not all(rows):
        found = _solve_nonlinear(system, equations, values, len(orbit))
        return found and replace(found, complete=found.complete and reversible and not fixed)
    matrix = sp.Matrix([[row[0].get(value, 0) for value in values] for row in rows if row])
    answer = _solve_linear(system, matrix, sp.Matrix([-row[1] for row in rows if row]), orbit)
    if not reversible:
        answer.hypotheses.append(PARTLY_DETERMINED)
    matcher = Matcher()
    answer.branches = [
        {name: function.xreplace(found) for name, function in branch.items()}
        for branch in answer.branches
        for found in matcher.solutions([substitute(call, branch) - value for call, value in fixed.items()])
    ]
    answer.complete &= matcher.exhaustive and (bool(answer.branches) or (reversible and not fixed))
    return answer


def _solve_linear(system: System, matrix: sp.Matrix, right: sp.Matrix, orbit: list[Point]) -> Answer:
    """The pseudo-inverse commutes with the group, so it gives a function; its projector gives the free part."""
    x, names = system.variables, system.names()
    budget.spend(20 * matrix.rows * sum(map(size, matrix)))
    exact = DomainMatrix.from_Matrix(matrix).to_field().to_dense()
    kernel = exact.nullspace()
    if exact.is_square and not kernel.shape[0]:
        inverse, projector, leftovers = exact.inv().to_Matrix(), sp.zeros(matrix.cols), []
    else:
        gram = exact.transpose() * exact
        onto = kernel.transpose() * (kernel * kernel.transpose()).inv() * kernel if kernel.shape[0] else gram - gram
        back = (gram + onto).inv() * exact.transpose()
        inverse, projector = back.to_Matrix(), onto.to_Matrix()
        leftovers = ((exact * back).to_Matrix() - sp.eye(matrix.rows)).applyfunc(sp.cancel) * right
    if not all(map(vanishes, leftovers)):
        return Answer("finite orbit", [], not constants_of(right) and right.free_symbols <= set(x))
    free = sp.Matrix([g(*point) for g in [names.function() for _ in system.unknowns] for point in orbit])
    branch = {}
    for name, row in zip(system.unknowns, range(0, matrix.cols, len(orbit))):
        branch[name] = sp.Lambda(x, _shortest(inverse[row, :].dot(right)) + projector[row, :].dot(free))
    is_everywhere = not matrix.has(*x) and all(part.is_polynomial(*x) for point in orbit for part in point)
    return Answer(
        "finite orbit", [branch], True, [] if is_everywhere else [f"{listed(x)} away from poles and singular points"]
    )


def _shortest(expr: sp.Expr) -> sp.Expr:
    joined = sp.together(expr)
    if budget.expansion_size(joined, angles=False) > _MOST_TERMS:
        return joined
    forms = [budget.expand(expr), budget.factor(expr) if expr.is_rational_function() else joined]
    if any(not power.exp.is_Integer for power in expr.atoms(sp.Pow)):
        forms.append(budget.expand(sp.radsimp(forms[0])))
    return min(forms, key=sp.count_ops)


def _solve_nonlinear(system: System, equations: list[sp.Expr], values: list[sp.Expr], length: int) -> Answer | None:
    """A function may switch between roots from point to point, so only continuity can make the list complete."""
    if len(values) > 3:
        return None
    x, stand_ins = system.variables, {value: constant() for value in values}
    plain = [equation.xreplace(stand_ins) for equation in equations]
    if length == 1 and len(plain) == 1 and (paths := _continuous_roots(plain[0], stand_ins[values[0]], x)):
        name = values[0].name
        return Answer(
            "algebraic equation", [{name: sp.Lambda(x, path)} for path in paths], True, [f"{name} continuous"]
        )
    if length == 1 and len(plain) == 1 and (root := invert(plain[0], stand_ins[values[0]], sp.S.Zero)) is not None:
        roots = [{stand_ins[values[0]]: root}, {stand_ins[values[0]]: -root}]
    else:
        roots = Matcher().solutions(plain)
    branches = [
        {value.name: sp.Lambda(x, _shortest(stand_ins[value].xreplace(root))) for value in values[::length]}
        for root in roots
    ]
    return Answer("finite orbit", branches, False) if branches else None


def _continuous_roots(equation: sp.Expr, value: sp.Symbol, variables: Point) -> list[sp.Expr] | None:
    """Where the roots are polynomials: every continuous path along them. It may change roots where two cross."""
    x = variables[0]
    if equation.free_symbols - {x} != {value} or not equation.is_polynomial(value, x):
        return None
    factors = [factor for factor, _ in sp.factor_list(budget.expand(equation), value, x)[1] if factor.has(value)]
    if not all(factor.diff(value).is_number for factor in factors):
        return None
    roots = [sp.expand(-factor.xreplace({value: sp.S.Zero}) / factor.diff(value)) for factor in factors]
    gaps = [sp.Poly(a - b, x) for a, b in itertools.combinations(roots, 2)]
    crossings = sorted({point for gap in gaps for point in gap.real_roots()})
    if any(point.has(sp.CRootOf) for point in crossings):
        return None
    paths = [(root, root) for root in roots]  # Each path so far, and the root that it is on.
    for point, (path, root), other in ((p, a, b) for p in crossings for a in list(paths) for b in roots):
        slope, jump = sp.div(other - root, x - point, x, extension=True)
        if other != root and jump == 0:
            paths.append((path + (other - root + slope * abs(x - point)) / 2, other))
        if len(paths) > _MOST_PATHS:
            return None
    return [sp.expand(path) for path, _ in paths]


def solve_iterate(system: System) -> Answer | None:
    """f(f(...f(x))) = h(x). For h(x) = x this is Babbage's equation. Otherwise an iterate of h is one solution."""
    applications = sorted(calls(*system.residuals), key=size)
    if len(system.residuals) > 1 or len(system.variables) > 1 or list(system.unknowns.values()) != [1]:
        return None
    x, count, last = system.variables[0], len(applications), applications[-1]
    parts = linear_parts(system.residuals[0], [last])
    if count < 2 or [call.args[0] for call in applications] != [x, *applications[:-1]] or not parts or not parts[0]:
        return None
    if calls(image := -parts[1] / parts[0][last]):
        return None
    if image == x:  # A rising solution is the identity, and a falling one is its own inverse.
        g = system.names().function()
        bodies = [inverse_of(g)(-g(x)), x][count % 2 :]
        hypotheses = [f"{last.name} maps an interval continuously into itself"]
        hypotheses += [f"{g} is any continuous, strictly monotone function"] * (1 - count % 2)
        return Answer("Babbage", [{last.name: sp.Lambda(x, body)} for body in bodies], True, hypotheses)
    try:
        root = iterate(image, x, sp.Rational(1, count))
    except UfosymError:
        return None
    root = root.args[0].expr if isinstance(root, sp.Piecewise) else root
    positive = not vanishes(substitute(system.residuals[0], {last.name: sp.Lambda(x, root)}))
    return Answer(
        "iterative root", [{last.name: sp.Lambda(x, root)}], False, [f"{x} positive"] * positive, positive=positive
    )


def solve_steps(system: System) -> Answer | None:
    """sum(a_k * f(h(h(...x)))) = b(x). In an Abel function t of h, it is a recurrence with constant coefficients."""
    if len(system.residuals) > 1 or len(system.unknowns) > 1:
        return None
    x = system.variables[0]
    for (residual,), _ in _normalised(system):
        if (parts := constant_parts(residual, [x])) is None:
            continue
        weights = {call.args[0]: weight for call, weight in parts[0].items()}
        if (found := _as_recurrence(weights, x)) and (answer := _solve_recurrence(system, residual, *found)):
            return answer
    return None


def _as_recurrence(weights: dict[sp.Expr, sp.Expr], x: sp.Symbol) -> tuple[sp.Expr, sp.Expr, list[sp.Expr]] | None:
    """The map h, its Abel function, and the coefficients from the lowest iterate up."""
    for step in sorted(
        set(weights) - {x}, key=lambda each: (sp.count_ops(each), each.could_extract_minus_sign(), str(each))
    ):
        if not step.has(x) or (t := abel_function(step, x)) is None:
            continue
        orders = {0: weights[x]}
        for argument in set(weights) - {x}:
            lags = (k for k in range(-HIGHEST_ORDER, HIGHEST_ORDER + 1) if k)
            lag = 1 if argument == step else next((k for k in lags if vanishes(t.xreplace({x: argument}) - t - k)), 0)
            orders[lag] = weights[argument]
        if len(orders) == len(weights):
            return step, t, [orders.get(k, sp.S.Zero) for k in range(min(orders), max(orders) + 1)]
    return None


def _modes(coefficients: list[sp.Expr], t: sp.Expr, periodic: bool) -> list[sp.Expr] | None:
    """Real solutions in t which, with periodic factors, make all solutions. A parameter is taken as positive."""
    r = sp.Dummy()
    roots = sp.roots(sp.Poly(coefficients[::-1], r), cubics=False, quartics=False)
    if sum(roots.values()) < len(coefficients) - 1:
        return None
    modes = []
    for root, count in roots.items():
        if root.is_positive or not root.is_number:
            waves = [root**t]
        else:  # For a negative root, the sine is the cosine times a periodic function with poles.
            pair = (sp.cos, sp.sin) if periodic or not root.is_negative else (sp.cos,)
            waves = [abs(root) ** t * wave(abs(sp.arg(root)) * t) for wave in pair]
        modes += [tidy(wave) * t**k for wave in waves for k in range(count)]
    return list(dict.fromkeys(modes))


def _particular(system: System, residual: sp.Expr, t: sp.Expr, order: int) -> sp.Expr | None:
    """Undetermined coefficients over the known side's terms and their derivatives, times powers of t."""
    x, (name,) = system.variables[0], system.unknowns
    weights, rest = constant_parts(residual, [x]) or ({}, sp.S.Zero)
    if not rest.has(x) and (rest == 0 or sum(weights.values()) != 0):
        return -rest / sum(weights.values()) if rest != 0 else rest
    if not rest.has(x) and order == 1:
        step = next(call for call in weights if call.args[0] != x)
        return -rest / weights[step] * t
    terms = list(collected(expanded(rest), [x]))
    for term in terms:
        if len(terms) < 12 and not term.as_numer_denom()[1].is_Add and not term.has(sp.log, *KINKS):
            terms += [key for key in collected(expanded(term.diff(x)), [x]) if key not in terms]
    for highest in range(order + 1):
        basis = dict.fromkeys(term * t**k for term, k in itertools.product(terms, range(highest + 1)))
        trial = {name: sp.Lambda(x, sum(constant() * term for term in basis))}
        for found in System((residual,), (x,)).matched(trial, Matcher(), positive=t.has(sp.log)):
            return found[name](x).xreplace(dict.fromkeys(constants_of(found[name]), sp.S.Zero))
    return None


def _solve_recurrence(
    system: System, residual: sp.Expr, step: sp.Expr, t: sp.Expr, coefficients: list[sp.Expr]
) -> Answer | None:
    x, (name,) = system.variables[0], system.unknowns
    particular = _particular(system, residual, t, len(coefficients) - 1)
    if t.could_extract_minus_sign():
        t, coefficients = -t, coefficients[::-1]
    modes = _modes(coefficients, t, periodic=not system.conditions)
    if modes is None or particular is None:
        return None
    names = system.names()
    periodic = [] if system.conditions else [names.function("P") for _ in modes]
    factors = [function(t) for function in periodic] or [constant() for _ in modes]
    body = particular + sum(factor * mode for factor, mode in zip(factors, modes))
    shift = not (step - x).has(x)
    hypotheses = [] if shift else [f"{x} is in an interval that {step} maps into itself, with no fixed point"]
    hypotheses += [f"{function} has period 1" for function in periodic]
    pinned = [f"the values of {name} while {t} runs from 0 to {len(coefficients) - 1} fix the solution"]
    if not periodic:
        pinned = [f"this is the regular solution; in the others, the constants are periodic functions of {t}"]
    slopes = [values_at([step.diff(x)], point) for point in points(step.free_symbols, 6, step.free_symbols)]
    complete = bool(periodic) and all(slope[0] > 0 for slope in slopes if slope)
    family = "linear recurrence" if len(coefficients) > 2 else "Abel" if sum(coefficients) == 0 else "Schröder"
    branch = {name: sp.Lambda(x, body)}
    return Answer(family, [branch], complete, hypotheses, pinned, not shift, [str(each) for each in periodic])


def solve_factorial(system: System) -> Answer | None:
    """f(x + h) = r(x)*f(x) with a rational r: each linear factor of r gives a gamma function."""
    if len(system.residuals) > 1 or len(system.unknowns) > 1:
        return None
    x, (name,) = system.variables[0], system.unknowns
    for (residual,), _ in _normalised(system):
        weights, rest = linear_parts(residual, calls(residual)) or ({}, 1)
        by_shift = {call.args[0] - x: weight for call, weight in weights.items()}
        if rest != 0 or len(by_shift) != 2 or not all(shift.is_Rational for shift in by_shift):
            continue
        low, high = sorted(by_shift)
        ratio, step = budget.cancel(-by_shift[low] / by_shift[high]).xreplace({x: x - low}), high - low
        if not ratio.is_rational_function(x):
            continue
        above, below = (sp.Poly(part, x) for part in sp.fraction(ratio.xreplace({x: step * x})))
        gammas = [sp.gamma(x - r) ** (k * s) for p, s in ((above, 1), (below, -1)) for r, k in sp.roots(p).items()]
        periodic = [] if system.conditions else [system.names().function("P")]
        body = (periodic[0](x) if periodic else constant()) * (above.LC() / below.LC()) ** x * sp.Mul(*gammas)
        body = body.xreplace({x: x / step})
        hypotheses = [f"{x} is beyond the zeros and poles of {ratio}", *(f"{p} has period 1" for p in periodic)]
        pinned = [f"the values of {name} on an interval of length {step} fix the solution"]
        branch = {name: sp.Lambda(x, body)}
        return Answer("linear recurrence", [branch], bool(periodic), hypotheses, pinned, True, list(map(str, periodic)))
    return None
