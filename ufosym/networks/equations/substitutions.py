"""Reductions of an equation to an easier one: fewer arguments, fewer equations, or another unknown."""

import itertools
from collections.abc import Callable
from dataclasses import replace

import sympy as sp

from ufosym.networks.equations import budget
from ufosym.networks.equations.calls import INVERSE, Functions, calls, composed, is_flat, placeholders, substitute
from ufosym.networks.equations.coefficients import Matcher, constant, constants_of
from ufosym.networks.equations.elementary import invert, tidy
from ufosym.networks.equations.system import Answer, System, linear_parts, listed, logarithm_of, product_parts

Solver = Callable[[System], Answer | None]  # It gives complete and checked answers only.


def solve_invariance(system: System) -> Answer | None:
    """F(t*x, t*y) = t**k*F(x, y) and its kin. Each extra variable is spent on bringing an argument to 0 or 1."""
    applications = calls(*system.residuals)
    if len(system.residuals) > 1 or len(system.unknowns) > 1 or len(applications) != 2 or not is_flat(*applications):
        return None
    plain, moved = sorted(applications, key=lambda call: len(call.free_symbols))
    if len(set(plain.args) & set(system.variables)) < max(len(plain.args), 2):
        return None
    value, other = placeholders(2)
    residual, arguments = system.residuals[0].xreplace({plain: value, moved: other}), list(moved.args)
    if not (parts := linear_parts(residual, [value])) or not parts[0] or set(system.variables) == set(plain.args):
        return None
    body = -parts[1] / parts[0][value]
    choices: list[sp.Expr] = []
    for t in (variable for variable in system.variables if variable not in plain.args):
        options = ((a, invert(a, t, sp.S(level))) for level in (0, 1) for a in arguments if a.has(t))
        usable = ((a, root) for a, root in options if root is not None and root.has(*plain.args))
        spent, choice = next((pair for pair in usable if not pair[1].has(sp.zoo, sp.nan)), (None, None))
        if choice is None:
            return None
        arguments = [budget.cancel(a.xreplace({t: choice})) for a in arguments if a != spent]
        body, choices = body.xreplace({t: choice}), [*(each.xreplace({t: choice}) for each in choices), choice]
    u = tuple(sp.Dummy(positive=True) for _ in plain.args)
    inside = dict(zip(plain.args, u))
    positive = all(choice.xreplace(inside).is_positive for choice in choices)
    inside = inside if positive else dict(zip(plain.args, placeholders(len(u))))
    body = body.xreplace({other: system.names().function()(*arguments) if arguments else constant()}).xreplace(inside)
    hypotheses = [f"{listed(system.variables)} {'positive' if positive else 'real'}"]
    if not positive:
        hypotheses += {f"{sp.denom(each)} is not 0": 0 for each in map(sp.together, choices) if sp.denom(each).args}
    branch = {plain.name: sp.Lambda(tuple(inside.values()), sp.powdenest(body))}
    return Answer("homogeneity" if positive else "invariance", [branch], True, hypotheses, positive=positive)


def solve_invariance_with_unknown(system: System) -> Answer | None:
    """In F(t*x, t*y) = g(t)*F(x, y), two moves in a row make one. So g obeys Cauchy's equation, and is then known."""
    applications = sorted(calls(*system.residuals), key=lambda call: len(call.free_symbols & set(system.variables)))
    if len(system.residuals) > 1 or len(applications) != 3 or not is_flat(*applications):
        return None
    (effect, plain, moved), (s, u) = applications, placeholders(2)
    if len(effect.args) > 1 or (t := effect.args[0]) not in system.variables or plain.has(t):
        return None
    if plain.name != moved.name or not set(plain.args) <= set(system.variables):
        return None
    value, move = invert(system.residuals[0].xreplace({moved: u}), u, sp.S.Zero), sp.Tuple(*moved.args)
    twice = move.xreplace(dict(zip(plain.args, move.xreplace({t: s}))))
    rate = sp.Dummy(real=True)
    laws = {effect * plain: (sp.exp(rate * t), t**rate), effect + plain: (rate * t, rate * sp.log(t))}
    for joined, law in zip((s + t, s * t), laws.get(value, ())):
        is_group = all(budget.expand(a - b) == 0 for a, b in zip(twice, move.xreplace({t: joined})))
        if is_group and (answer := solve_invariance(system.narrowed(system.residuals[0].xreplace({effect: law})))):
            branch, free = answer.branches[0] | {effect.name: sp.Lambda(u, law.xreplace({t: u}))}, {rate: constant()}
            answer.branches = [{name: function.xreplace(free) for name, function in branch.items()}]
            answer.hypotheses += [f"{effect.name} continuous", f"{plain.name} is not zero everywhere"]
            return answer
    return None


def solve_passive(system: System, solve: Solver) -> Answer | None:
    """In F(x + y, z) = F(x, z) + F(y, z), z only looks on. So it is a parameter, on which the constants depend."""
    applications = calls(*system.residuals)
    for z in system.variables if min(system.unknowns.values()) > 1 else ():
        slots = {call.name: call.args.index(z) for call in applications if z in call.args}
        if all(
            [a.has(z) for a in call.args].count(True) == 1 and call.args[slots.get(call.name, 0)] == z
            for call in applications
        ):
            break
    else:
        return None
    fewer = {call: call.func(*(argument for argument in call.args if argument != z)) for call in applications}
    residuals = tuple(residual.xreplace(fewer) for residual in system.residuals)
    variables = tuple(variable for variable in system.variables if variable != z)
    if not variables or (answer := solve(replace(system, residuals=residuals, variables=variables))) is None:
        return None
    branches, u = [], sp.Dummy(real=True)
    for branch in answer.branches:
        names, free = system.names(), calls(*branch.values())
        if not is_flat(*free) or any(call.name.endswith(INVERSE) for call in free):
            return None
        names.taken |= {call.name for call in free}
        widened = {call: call.func(*call.args, z) for call in free}
        widened |= {symbol: names.function()(z) for symbol in constants_of(*branch.values())}
        bodies = {name: f.expr.xreplace(widened).xreplace({z: u}) for name, f in branch.items()}
        branches.append({
            name: sp.Lambda((*f.variables[: slots[name]], u, *f.variables[slots[name] :]), bodies[name])
            for name, f in branch.items()
        })  # fmt: skip
    # With several families, a solution may pass from one to another as z changes.
    complete = sum(all(f.expr != 0 for f in branch.values()) for branch in branches) <= 1
    return replace(answer, branches=branches, complete=complete, uniqueness=[])


def solve_one_first(system: System, solve: Solver) -> Answer | None:
    """Of several equations, one may have a known general solution, which the others then only narrow."""
    for residual in system.residuals if len(system.residuals) > 1 else ():
        single = system.narrowed(residual)
        if single.unknowns != system.unknowns or (answer := solve(single)) is None:
            continue
        matcher, branches = Matcher(), []
        for branch in answer.branches:
            if answer.holds(system, branch):
                branches.append(branch)
            elif not calls(*branch.values()):
                branches += system.matched(branch, matcher, answer.positive)
            elif not answer.periodic and (rest := _solve_for_free_functions(system, branch, solve)):
                branches += rest.branches
                answer.hypotheses += [each for each in rest.hypotheses if "continuous" not in each]
                answer.hypotheses, answer.uniqueness = list(dict.fromkeys(answer.hypotheses)), rest.uniqueness
                answer.positive, answer.periodic = answer.positive or rest.positive, rest.periodic
            else:
                matcher.exhaustive = False
        if matcher.exhaustive:
            return replace(answer, branches=branches)
    return None


def _solve_for_free_functions(system: System, branch: Functions, solve: Solver) -> Answer | None:
    """The members of a branch whose free functions satisfy the other equations."""
    free = {call.name for call in calls(*branch.values())}
    if constants_of(*branch.values()) or any(name.endswith(INVERSE) for name in free):
        return None
    left = (sp.factor_terms(budget.expand(substitute(residual, branch))) for residual in system.residuals)
    rest = system.narrowed(*(each.as_independent(*calls(each), as_Add=False)[1] for each in left if each != 0))
    if set(rest.unknowns) != free or not rest.variables or (answer := solve(rest)) is None:
        return None
    if any(call.name in system.unknowns for found in answer.branches for call in calls(*found.values())):
        return None
    answer.branches = [composed(branch, found) for found in answer.branches]
    return answer


def solve_unwrapped(system: System, solve: Solver) -> Answer | None:
    """Where f is only ever seen inside one known function, as in 1/f or exp(f), that is the easier unknown."""
    if len(system.unknowns) > 1:
        return None
    u, applications = sp.Dummy(), calls(*system.residuals)
    wrapped = [
        node for r in system.residuals for node in r.atoms(sp.Pow, sp.Function) if set(node.args) & {*applications}
    ]
    for wrapper in sorted({node.xreplace(dict.fromkeys(applications, u)) for node in wrapped}, key=str):
        stand_ins = {wrapper.xreplace({u: call}): sp.Dummy() for call in applications}
        hidden = [residual.xreplace(stand_ins) for residual in system.residuals]
        if calls(*hidden, wrapper) or wrapper.has(*system.variables) or (inverse := invert(wrapper, u, u)) is None:
            continue
        bare = dict(zip(stand_ins.values(), applications))
        if answer := solve(system.narrowed(*(residual.xreplace(bare) for residual in hidden))):
            return _mapped(answer, sp.Lambda(u, inverse), "the equation holds wherever the solution is real")
    return None


def solve_by_logarithms(system: System, solve: Solver) -> Answer | None:
    """f(x + 1) = f(x)**2 is linear in log(f)."""
    if len(system.residuals) > 1 or (parts := product_parts(system.residuals[0])) is None:
        return None
    if len(parts[0]) != len(calls(*system.residuals)) or len(parts[0]) < 2 or not is_flat(*system.residuals):
        return None
    answer, u = solve(system.narrowed(logarithm_of(*parts, system.variables))), sp.Dummy()
    return answer and _mapped(answer, sp.Lambda(u, sp.exp(u)), "no function changes sign")


def _mapped(answer: Answer, outer: sp.Lambda, hypothesis: str) -> Answer:
    """The solutions under a known function, with either sign. Checking them removes the wrong sign."""
    branches = [
        {name: sp.Lambda(f.variables, sign * tidy(outer(f.expr))) for name, f in branch.items()}
        for branch, sign in itertools.product(answer.branches, (1, -1))
    ]
    return replace(answer, branches=branches, complete=False, hypotheses=[*answer.hypotheses, hypothesis])
