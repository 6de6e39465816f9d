"""Reductions that take a layer off an equation: they rename its variables, or remove an inner or an outer function."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import sympy as sp

from ufosym.networks.equations import budget
from ufosym.networks.equations.associativity import MONOTONE, solve_trees
from ufosym.networks.equations.calls import (
    Functions,
    calls,
    composed,
    inverse_of,
    is_call,
    is_flat,
    placeholders,
    substitute,
    unknown,
)
from ufosym.networks.equations.coefficients import constants_of
from ufosym.networks.equations.elementary import core, invert, parts_in, with_inverses
from ufosym.networks.equations.substitutions import Solver
from ufosym.networks.equations.system import Answer, System, linear_parts, listed

_U, _V = placeholders(2)
# F(u, v) may be simpler as a function of these, as one of a start and an increment is of a start and an end.
_OTHER_ARGUMENTS = ((_U, _U + _V), (_U + _V, _V), (_U, _U * _V), (_U * _V, _V))


def _uses(system: System) -> Counter[str]:
    return Counter(call.name for call in calls(*system.residuals))


def _arbitrary(system: System, names: Sequence[str]) -> Functions:
    fresh = system.names()
    return {name: sp.Lambda(u := placeholders(system.unknowns[name]), fresh.function()(*u)) for name in names}


def _without_domain(answer: Answer, quantities: str) -> list[str]:
    """The hypotheses of an answer whose variables stood for other quantities."""
    kept = [each for each in answer.hypotheses if not each.endswith((" real", " positive", " continuous"))]
    return [MONOTONE, *kept, *[f"{quantities} are positive"] * answer.positive]


def _undone(call: sp.Expr, u: Sequence[sp.Symbol]) -> dict[sp.Symbol, sp.Expr]:
    """The variables at which a call has the arguments u, if each argument is a variable or an unknown of one."""
    found = {}
    for argument, value in zip(call.args, u):
        if is_call(argument) and len(argument.args) == 1:
            argument, value = argument.args[0], inverse_of(argument.func)(value)
        found[argument] = value
    return found if len(found) == len(u) else {}


def solve_explicitly(system: System) -> Answer | None:
    """An unknown that is used once, on all the variables, is whatever the others make it."""
    for call in calls(*system.residuals) if len(system.residuals) == 1 < len(system.unknowns) else ():
        variables = _undone(call, u := placeholders(len(call.args)))
        if _uses(system)[call.name] > 1 or set(variables) != set(system.variables):
            continue
        residual = system.residuals[0].xreplace({call: _U})
        layers = [_U, *(other for other in calls(residual) if other.has(_U))]
        top = max(layers, key=sp.count_ops)
        parts = linear_parts(residual, [top])
        if not parts or not parts[0] or calls(*parts[0].values()) or not all(c.args[0] in layers for c in layers[1:]):
            continue
        if (body := invert(residual, _U, sp.S.Zero)) is not None and not body.has(_U):
            free, body = _arbitrary(system, [n for n in system.unknowns if n != call.name]), body.xreplace(variables)
            branch = free | composed({call.name: sp.Lambda(u, body)}, with_inverses(free, body) or {})
            return Answer("explicit equation", [branch], True, [MONOTONE] * (top != _U or not is_flat(call)))
    return None


def _variables_from(arguments: list[sp.Expr], variables: Sequence[sp.Symbol]) -> dict[sp.Symbol, sp.Expr] | None:
    """The old variables in terms of the arguments' values, which take the variables' names."""
    values, found = placeholders(len(arguments)), dict[sp.Symbol, sp.Expr]()
    slopes = sp.Matrix(arguments).jacobian(variables)
    if not slopes.has(*variables) and slopes.det() != 0:
        origin = sp.Matrix(arguments).xreplace(dict.fromkeys(variables, sp.S.Zero))
        return dict(zip(variables, slopes.inv() * (sp.Matrix(variables) - origin)))
    for argument, value in zip(arguments, values):
        new = [v for v in variables if argument.has(v) and v not in found]
        if len(new) != 1 or argument.diff(new[0], 2) != 0:
            return None
        found[new[0]] = budget.cancel(invert(argument.xreplace(found), new[0], value) or sp.nan)
    return {old: new.xreplace(dict(zip(values, variables))) for old, new in found.items()}


def _relabellings(system: System) -> Iterator[Functions]:
    same = {name: unknown(name, n) for name, n in system.unknowns.items()}
    yield same
    for arguments in _OTHER_ARGUMENTS if set(system.unknowns.values()) == {2} else ():
        yield {name: sp.Lambda((_U, _V), sp.Function(name)(*arguments)) for name in same}


def solve_in_arguments(system: System, solve: Solver) -> Answer | None:
    """Where there are only as many arguments as variables, as in f(x + y) and g(x - y), those become the variables."""
    if not is_flat(*system.residuals) or len(system.variables) < 2:
        return None
    for relabelled in _relabellings(system):
        residuals = [substitute(residual, relabelled) for residual in system.residuals]
        arguments = sorted(
            {a for call in calls(*residuals) for a in call.args}, key=lambda a: (len(a.free_symbols), str(a))
        )
        if len(arguments) != len(system.variables) or all(argument.is_Symbol for argument in arguments):
            continue
        if (old := _variables_from(arguments, system.variables)) is None:
            continue
        named = dict(zip(arguments, system.variables))
        bare = {call: call.func(*map(named.get, call.args)) for call in calls(*residuals)}
        if answer := solve(replace(system, residuals=tuple(residual.xreplace(old | bare) for residual in residuals))):
            divides = any(sp.denom(value).has(*system.variables) for value in old.values())
            hypotheses = answer.hypotheses + [f"{listed(system.variables)} positive"] * divides
            branches = [composed(relabelled, branch) for branch in answer.branches]
            return replace(answer, branches=branches, hypotheses=hypotheses, positive=answer.positive or divides)
    return None


def solve_without_inner(system: System, solve: Solver) -> Answer | None:
    """In f(g(x) + y) = p(x)*q(y), x is seen only through functions. So g(x) can be the variable in its place."""
    applications = calls(*system.residuals)
    direct = [call for call in applications if len(call.args) == 1 and call.args[0] in system.variables]
    hidden = sp.Tuple(*system.residuals).xreplace({call: sp.Dummy() for call in direct})
    for name in dict.fromkeys(call.name for call in direct if any(a.has(call) for c in applications for a in c.args)):
        seen = [call.args[0] for call in applications if call.name == name]
        readers = {call.name for call in direct if call.args[0] in seen}
        is_alone = all(call in direct and call.args[0] in seen for call in applications if call.name in readers)
        if hidden.has(*seen) or not is_alone:
            continue
        (inner,) = _arbitrary(system, [name]).values()
        residuals = tuple(substitute(residual, {name: sp.Lambda(_U, _U)}) for residual in system.residuals)
        simpler = replace(system, residuals=residuals, taken=system.taken | {name, inner.expr.name})
        if simpler.unknowns.keys() != system.unknowns.keys() - {name} or (answer := solve(simpler)) is None:
            continue
        branches = [
            {name: inner} | {key: sp.Lambda(_U, f(inner(_U))) if key in readers else f for key, f in branch.items()}
            for branch in answer.branches
        ]
        return Answer(answer.family, branches, True, _without_domain(answer, f"the values of {name}"))
    return None


def solve_without_known_inner(system: System, solve: Solver) -> Answer | None:
    """In f(x**2 + y**2) = g(x)*h(y), x is seen only as x**2 and through g. So x**2 can be the variable in its place."""
    applications = calls(*system.residuals)
    wide = {call.name for call in applications if len(call.args) > 1 or call.args[0] not in system.variables}
    direct = {call: sp.Dummy() for call in applications if call.name not in wide}
    hidden, seen = sp.Tuple(*system.residuals).xreplace(direct), dict[sp.Symbol, sp.Expr]()
    for v in system.variables:
        parts = {core(part, [v], sp.Add, sp.Mul) for part in parts_in(hidden, {v})}
        seen[v] = parts.pop() if len(parts) == 1 and not calls(*parts) else v
    readings = {(call.name, seen[call.args[0]].xreplace({call.args[0]: _U})) for call in direct}
    changed, inner = {part: v for v, part in seen.items() if part != v}, dict(readings)
    if not changed or not direct or len(system.variables) < 2 or len(inner) < len(readings):
        return None
    if (answer := solve(system.narrowed(*(residual.xreplace(changed) for residual in system.residuals)))) is None:
        return None
    branches = [
        {name: sp.Lambda(_U, f(inner[name])) if name in inner else f for name, f in branch.items()}
        for branch in answer.branches
    ]
    hypotheses = [f"the variables stay where {listed(changed)} change monotonically"]
    hypotheses += _without_domain(answer, listed(seen.values()))[1:] + [f"{listed(system.unknowns)} continuous"]
    return replace(answer, branches=branches, hypotheses=hypotheses)


def solve_without_outer(system: System, solve: Solver) -> Answer | None:
    """k(p(x) + q(y)) = w says that p(x) + q(y) is some function of w. If w is K(v), it is some function of v."""
    uses = _uses(system)
    for outer in calls(*system.residuals) if len(system.residuals) == 1 and not system.is_inverted else ():
        if len(outer.args) > 1 or uses[outer.name] > 1 or is_flat(outer):
            continue
        parts = linear_parts(system.residuals[0], [outer])
        if not parts or not parts[0] or not parts[0][outer].is_number:
            continue
        value = -parts[1] / parts[0][outer]
        is_wrapped = is_call(value) and len(value.args) == 1 and uses[value.name] == 1
        if not (is_wrapped or is_flat(value)):
            continue
        link = outer.func(value.args[0] if is_wrapped else value)  # The name now stands for that other function.
        free = _arbitrary(system, [outer.name])[outer.name]
        simpler = replace(
            system, residuals=(outer.args[0] - link,), taken=system.taken | {free.expr.name, *uses}, is_inverted=True
        )
        if (answer := solve(simpler)) is None:
            continue
        branches = []
        for branch in answer.branches:
            if is_wrapped:
                branches.append(branch | {outer.name: free, value.name: sp.Lambda(_U, free(branch[outer.name](_U)))})
            elif branch[outer.name](_U).has(_U):  # A constant has no inverse.
                if (inverse := invert(branch[outer.name](_U), _U, _V)) is None:
                    return None
                branches.append(branch | {outer.name: sp.Lambda(_V, inverse)})
        return replace(answer, branches=branches, hypotheses=list(dict.fromkeys([MONOTONE, *answer.hypotheses])))
    return None


def _sides(residual: sp.Expr) -> tuple[sp.Expr, sp.Expr] | None:
    """A term that holds all the variables, and what it equals."""
    terms = sorted(sp.Add.make_args(residual), key=lambda term: (not is_call(term) and not is_call(-term), str(term)))
    whole = next((term for term in terms if term.free_symbols == residual.free_symbols), None)
    if whole is None:
        return None
    return (-whole, residual - whole) if whole.could_extract_minus_sign() else (whole, whole - residual)


def solve_known_operations(system: System, solve: Solver) -> Answer | None:
    """F(G(x, y), z) = K(x, y + z) is solved with an unknown in place of the sum, which must then equal the sum."""
    if len(system.residuals) > 1 or len(system.variables) < 3 or (sides := _sides(system.residuals[0])) is None:
        return None
    names, operations = system.names(), dict[sp.Expr, sp.Expr]()

    def operands(node: sp.Expr) -> list[sp.Expr]:
        if node in system.variables or (is_call(node) and len(node.free_symbols & set(system.variables)) > 1):
            return [node]
        return list(dict.fromkeys(operand for part in node.args for operand in operands(part)))

    def generalised(node: sp.Expr) -> sp.Expr:
        if (inside := operands(node)) == [node]:
            return node.func(*map(generalised, node.args)) if node.args else node
        operation, u = names.function("known"), placeholders(len(inside))
        operations[operation(*u)] = node.xreplace(dict(zip(inside, u)))
        return operation(*map(generalised, inside))

    trees = [generalised(side) for side in sides]
    if not operations or (general := solve_trees(trees, names)) is None or not general.family.startswith("generalised"):
        return None
    branch, hypotheses = general.branches[0] | _unsolved(operations), [MONOTONE]
    for call, known in operations.items():
        # Constants from one operation are fixed numbers for the next.
        fixed = {symbol: sp.Dummy(real=True) for symbol in constants_of(*branch.values())}
        residual = substitute(call - known, branch).xreplace(fixed)
        answer = solve(replace(system, residuals=(residual,), variables=call.args, taken=frozenset(names.taken)))
        if not answer or not answer.branches or (found := with_inverses(answer.branches[0], *branch.values())) is None:
            return None
        names.taken |= {each.name for each in calls(*found.values())}
        back = {stand_in: symbol for symbol, stand_in in fixed.items()}
        branch = {name: f.xreplace(back) for name, f in composed(branch, found).items()}
        hypotheses += ["what is multiplied or divided is positive"] * any(
            "positive" in each for each in answer.hypotheses
        )
    solution = {name: branch[name] for name in system.unknowns}
    return Answer(general.family, [solution], True, list(dict.fromkeys(hypotheses)))


def _unsolved(operations: dict[sp.Expr, sp.Expr]) -> Functions:
    """The unknowns inside the known operations, each as itself until it is solved for."""
    inside = itertools.chain.from_iterable(map(calls, operations.values()))
    return {call.name: sp.Lambda(u := placeholders(len(call.args)), call.func(*u)) for call in inside}
