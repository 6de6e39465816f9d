"""Equations whose unknowns take bare variables: Sincov's, and sums of products. Neither needs any regularity."""

import itertools
from collections.abc import Iterator, Sequence

import sympy as sp

from ufosym.networks.equations import budget
from ufosym.networks.equations.calls import Functions, calls, placeholders
from ufosym.networks.equations.cauchy import zero_branches
from ufosym.networks.equations.charts import X
from ufosym.networks.equations.coefficients import Matcher, collected, constant, constants_of, expanded
from ufosym.networks.equations.system import Answer, System, constant_parts, linear_parts, product_parts

MOST_PRODUCTS = 7


def _takes_bare_variables(system: System) -> bool:
    return len(system.residuals) == 1 and all(
        set(call.args) <= set(system.variables) and len(set(call.args)) == len(call.args)
        for call in calls(*system.residuals)
    )


def solve_sincov(system: System) -> Answer | None:
    """No two terms share two variables, so every unknown is a sum (or a product) of functions of one argument."""
    if not _takes_bare_variables(system) or max(system.unknowns.values()) == 1:
        return None
    applications = calls(*system.residuals)
    if any(len(set(a.args) & set(b.args)) > 1 for a, b in itertools.combinations(applications, 2)):
        return None
    if parts := constant_parts(system.residuals[0], system.variables):
        return _sincov_sums(system, *parts)
    parts = product_parts(system.residuals[0])
    if parts is None or parts[1].has(*system.variables) or len(parts[0]) < len(applications):
        return None
    powers, value = parts
    _, shapes, levels = _components(system, powers)
    branches, matcher = [], Matcher()
    scales = {name: constant() if name in levels else sp.S.One for name in system.unknowns}
    for values in matcher.solutions([sp.Mul(*(scales[call.name] ** p for call, p in powers.items())) - value]):
        branches.append({
            name: sp.Lambda(f.variables, scales[name].xreplace(values) * sp.Mul(*(
                key**power for key, power in f.expr.as_coefficients_dict().items() if power
            )))
            for name, f in shapes.items()
        })  # fmt: skip
    complete = matcher.exhaustive and all(abs(power) == 1 for power in powers.values())
    hypotheses = ["each function is zero everywhere or nowhere"]
    pinned = ["the free functions are fixed up to a factor: give each a value at one point"]
    return Answer("Sincov", branches + zero_branches(system), complete, hypotheses, pinned)


def _components(system: System, weights: dict[sp.Expr, sp.Expr]) -> tuple[sp.Matrix, Functions, list[str]]:
    """How the unknowns' slots add up on each variable; the free functions that this allows; who needs a constant."""
    slots = [(name, k) for name, arity in system.unknowns.items() for k in range(arity)]
    matrix = sp.zeros(len(system.variables), len(slots))
    for call, weight in weights.items():
        for k, variable in enumerate(call.args):
            matrix[system.variables.index(variable), slots.index((call.name, k))] += weight
    names, kernel = system.names(), matrix.nullspace()
    free = [names.function() for _ in kernel]
    shapes = {}
    for name, arity in system.unknowns.items():
        u = placeholders(arity)
        terms = (v[slots.index((name, k))] * g(u[k]) for v, g in zip(kernel, free) for k in range(arity))
        shapes[name] = sp.Lambda(u, sp.Add(*terms))
    # A constant is needless where adding constants to the free functions has the same effect.
    shifts = [[sum(v[j] for j, slot in enumerate(slots) if slot[0] == name) for name in shapes] for v in kernel]
    absorbed = sp.Matrix(shifts).rref()[1] if shifts else ()
    return matrix, shapes, [name for k, name in enumerate(shapes) if k not in absorbed]


def _sincov_sums(system: System, weights: dict[sp.Expr, sp.Expr], rest: sp.Expr) -> Answer | None:
    matrix, shapes, levels = _components(system, weights)
    # Each known term goes to a function that holds all its variables, or is shared among the slots of its variable.
    extra = dict.fromkeys(shapes, sp.S.Zero)
    loads = sp.zeros(len(system.variables), 1)
    for term in sp.Add.make_args(expanded(rest)):
        present = [v for v in system.variables if term.has(v)]
        if len(present) == 1:
            loads[system.variables.index(present[0])] -= term.xreplace({present[0]: X})
        elif present:
            holder = next((call for call in weights if set(present) <= set(call.args)), None)
            if holder is None:
                return None
            share = term.xreplace(dict(zip(holder.args, shapes[holder.name].variables))) / weights[holder]
            extra[holder.name] -= share if not extra[holder.name].has(share, -share) else 0
    shares = iter(matrix.pinv() * loads)
    family = {}
    for name, shape in shapes.items():
        body = extra[name] + sum(next(shares).xreplace({X: u}) for u in shape.variables)
        family[name] = sp.Lambda(shape.variables, body + (constant() if name in levels else 0))
    matcher = Matcher()
    branches = [
        {name: sp.Lambda(f.variables, f.expr + shapes[name](*f.variables)) for name, f in found.items()}
        for found in system.matched(family, matcher)
    ]
    pinned = ["the free functions are fixed up to added constants: give each a value at one point"]
    return Answer("Sincov", branches, matcher.exhaustive and bool(branches or not any(extra.values())), [], pinned)


def solve_sum_of_products(system: System) -> Answer | None:
    """sum(u_k(x)*v_k(y)) = 0 says that u and v stay in orthogonal subspaces. Each echelon form of those is a case."""
    if len(system.variables) != 2 or set(system.unknowns.values()) != {1} or not _takes_bare_variables(system):
        return None
    if (terms := _product_terms(system)) is None or len(terms) > MOST_PRODUCTS:
        return None
    branches, complete = [], True
    for relations in _cases(terms):
        matcher = Matcher()
        branches += _satisfying(system, relations, matcher)
        complete &= matcher.exhaustive
    branches.sort(key=lambda branch: (sum(f.expr == 0 for f in branch.values()), -len(constants_of(*branch.values()))))
    return Answer("sum of products", branches, complete)


def _product_terms(system: System) -> list[tuple[sp.Expr, sp.Expr]] | None:
    """The pairs (u, v), both in X. Those with a known u come first, and those with a known v last."""
    x, y = system.variables
    terms = []
    for u, v in collected(expanded(system.residuals[0].as_numer_denom()[0]), [x]).items():
        if u.has(y):
            return None
        terms.append((u.xreplace({x: X}), v.xreplace({y: X})))
    if any(calls(side) and linear_parts(side, calls(side)) is None for term in terms for side in term):
        return None
    return sorted(terms, key=lambda term: (bool(calls(term[0])), not calls(term[1]), sp.default_sort_key(term)))


def _cases(terms: Sequence[tuple[sp.Expr, sp.Expr]]) -> Iterator[list[sp.Expr]]:
    for chosen in itertools.product((True, False), repeat=len(terms)):
        pivots = [k for k, is_pivot in enumerate(chosen) if is_pivot]
        others = [k for k, is_pivot in enumerate(chosen) if not is_pivot]
        a = {(i, j): constant() if i < j else sp.S.Zero for i in pivots for j in others}
        first = [terms[j][0] - sum(a[i, j] * terms[i][0] for i in pivots) for j in others]
        yield first + [terms[i][1] + sum(a[i, j] * terms[j][1] for j in others) for i in pivots]


def _satisfying(system: System, relations: list[sp.Expr], matcher: Matcher) -> list[Functions]:
    values = {name: sp.Function(name)(X) for name in system.unknowns}
    found = []
    for solved in _eliminate(relations, values, matcher):
        names = system.names()
        free = {call: names.function()(X) for call in calls(*solved.values())}
        found.append({name: sp.Lambda(X, body.xreplace(free)) for name, body in solved.items()})
    return found


def _eliminate(relations: list[sp.Expr], values: dict[str, sp.Expr], matcher: Matcher) -> Iterator[dict[str, sp.Expr]]:
    """Gaussian elimination of the unknown functions, with a case for each pivot that may be zero."""

    def after(step: dict[sp.Expr, sp.Expr], rest: list[sp.Expr]) -> Iterator[dict[str, sp.Expr]]:
        changed = {name: value.xreplace(step) for name, value in values.items()}
        if not any(value.has(sp.nan, sp.zoo) for value in changed.values()):
            yield from _eliminate([relation.xreplace(step) for relation in rest], changed, matcher)

    relations = [r for r in (budget.expand(relation.as_numer_denom()[0]) for relation in relations) if r != 0]
    if not relations:
        yield values
    elif known := [relation for relation in relations if not calls(relation)]:
        for step in matcher.identities(known, [X]):
            yield from after(step, [relation for relation in relations if relation not in known])
    else:
        pivots = [(r, call, r.coeff(call)) for r in relations for call in reversed(calls(r))]
        relation, call, slope = min(pivots, key=lambda pivot: (bool(constants_of(pivot[2])), pivot[2].has(X)))
        rest = [other for other in relations if other != relation]
        matcher.exhaustive &= not slope.has(X)  # Where the slope is zero, the function's value is free.
        yield from after({call: -relation.xreplace({call: sp.S.Zero}) / slope}, rest)
        for step in matcher.identities([slope], [X]) if constants_of(slope) else ():
            yield from after(step, relations)
