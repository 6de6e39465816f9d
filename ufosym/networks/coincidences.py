"""The functional equation that two or more routes to one unit imply, handed to the solver."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

import sympy as sp

from ufosym.core.errors import LimitError, UnsupportedError
from ufosym.networks.equations import budget
from ufosym.networks.equations.associativity import solve_trees
from ufosym.networks.equations.calls import INVERSE, Functions, Names, calls, composed, inverse_name, is_call, is_flat
from ufosym.networks.equations.solving import WORK, general_answer
from ufosym.networks.equations.system import Answer, System, build_system, listed


def direct_routes(routes: Sequence[sp.Expr]) -> Functions:
    """A neuron that reads all the variables directly is just another name for the route that it equals."""
    others = [route for route in routes if not (is_call(route) and all(part.is_Symbol for part in route.args))]
    target = others[0] if others else min(routes, key=lambda route: len(route.args))
    renamed = [route for route in routes if route != target and route not in others]
    used = Counter(node.name for route in routes for node in sp.preorder_traversal(route) if is_call(node))
    return {
        route.name: sp.Lambda(route.args, target)
        for route in renamed
        if used[route.name] == 1 and len(set(route.args)) == len(route.args) and target.free_symbols <= set(route.args)
    }


def _common_parts(routes: Sequence[sp.Expr], fixed: Collection[sp.Symbol]) -> list[sp.Expr]:
    """The largest parts that all the routes hold, and that can each be one variable in the equation between them."""
    common = set.intersection(*(set(sp.preorder_traversal(route)) for route in routes))

    def largest(node: sp.Basic) -> list[sp.Expr]:
        if node in common and node.args and node.free_symbols - set(fixed):
            return [node]
        return [part for argument in node.args for part in largest(argument)]

    def is_independent(part: sp.Expr) -> bool:
        rest = sp.Tuple(*routes).xreplace({part: sp.Dummy()})
        has_own_neurons = {call.name for call in calls(part)}.isdisjoint(call.name for call in calls(rest))
        return has_own_neurons and bool(part.free_symbols - rest.free_symbols - set(fixed))

    return list(filter(is_independent, dict.fromkeys(part for route in routes for part in largest(route))))


def _by_the_solver(routes: Sequence[sp.Expr], fixed: Collection[sp.Symbol], names: Names) -> Answer | None:
    """The solver knows no inverses among its unknowns, so each has a plain name meanwhile."""
    aliases = {call.name: names.fresh(["inverse"]) for call in calls(*routes) if call.name.endswith(INVERSE)}
    plain = sp.Tuple(*routes).replace(is_call, lambda call: sp.Function(aliases.get(call.name, call.name))(*call.args))
    try:
        with budget.limited_work(WORK):
            system = build_system(
                [sp.Eq(plain[0], other, evaluate=False) for other in plain[1:]], list(map(str, fixed))
            )
            system = replace(
                system.narrowed(*map(_without_known_factor, system.residuals)), taken=frozenset(names.taken)
            )
            if system.conditions or not system.unknowns:
                return None
            answer = general_answer(system)
    except (UnsupportedError, LimitError):
        return None
    # Constants solve almost any equation, so finding only those shows nothing about the rest.
    varies = any(f.expr.has(*f.variables) for branch in answer.branches for f in branch.values())
    if not (answer.complete or (varies and _has_few_solutions(system))):
        return None
    back = {alias: name for name, alias in aliases.items()}
    branches = [{back.get(name, name): f.xreplace(system.originals) for name, f in b.items()} for b in answer.branches]
    return replace(answer, branches=branches)


def _without_known_factor(residual: sp.Expr) -> sp.Expr:
    factors = sp.Mul.make_args(sp.factor_terms(residual))
    kept = [factor for factor in factors if calls(factor) or not factor.free_symbols]
    return residual if len(kept) == len(factors) else sp.Mul(*kept)


def _has_few_solutions(system: System) -> bool:
    """Functions of one argument in an equation in several variables leave only constants free, as a rule."""
    return len(system.variables) > 1 and set(system.unknowns.values()) == {1} and is_flat(*system.residuals)


def solve_coincidence(routes: Sequence[sp.Expr], fixed: Collection[sp.Symbol], names: Names) -> Answer | None:
    """The neurons that make the routes equal for all inputs. The symbols in `fixed` are constants."""
    shared = {part: sp.Symbol(names.fresh(["part"])) for part in _common_parts(routes, fixed)}
    plain = [route.xreplace(shared) for route in routes]
    involved = {call.name for call in calls(*plain)}
    if any(inverse_name(name) in involved for name in involved):
        return None
    # The theorem on overlapping groups needs no algebra, so it takes networks of any size.
    is_tree = len(involved) > 1 and not sp.Tuple(*plain).has(*fixed)
    answer = (solve_trees(plain, names) if is_tree else None) or _by_the_solver(plain, fixed, names)
    if answer is None:
        return None
    periodic = {name: sp.Lambda(u := sp.Dummy(), sp.Function(name)(sp.frac(u))) for name in answer.periodic}
    branches = [composed(branch, periodic) for branch in answer.branches]
    hypotheses = [each for each in answer.hypotheses if not each.endswith("has period 1")]
    hypotheses += [f"{listed(shared)} can be varied independently of the rest"] if shared else []
    return replace(answer, branches=branches, hypotheses=hypotheses)
