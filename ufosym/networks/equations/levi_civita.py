"""Levi-Civita's equation f(x + y) = sum(u_k(x)*v_k(y)), and Wilson's, which has g(x - y) beside f(x + y).

If the sum has rank r, the translates of f span r dimensions. So a continuous f solves a linear differential equation
of order r with constant coefficients: it is an exponential polynomial. In Wilson's equation the left side solves the
wave equation, and the same holds with the second derivative in place of the first. The other unknowns lie in the same
space, but for one arbitrary function for each unit by which the rank falls short. Every pattern of characteristic
roots is tried with undetermined coefficients.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import sympy as sp
from sympy.functions.elementary.hyperbolic import HyperbolicFunction

from ufosym.core.errors import LimitError
from ufosym.networks.equations import budget
from ufosym.networks.equations.calls import Functions, calls, substitute
from ufosym.networks.equations.charts import Chart, X, find_chart
from ufosym.networks.equations.checking import vanishes
from ufosym.networks.equations.coefficients import Matcher, are_independent, collected, constant, constants_of, expanded
from ufosym.networks.equations.elementary import tidy
from ufosym.networks.equations.elimination import split_into_cases
from ufosym.networks.equations.system import Answer, System

HIGHEST_RANK, HIGHEST_WILSON_RANK = 4, 2
_WORK, _FAMILY_WORK = 120_000, 15_000  # For all families of trial functions, and for one.
_RATES = [(sp.Dummy("a", real=True), sp.Dummy("b", real=True)) for _ in range(HIGHEST_RANK)]


@dataclass(frozen=True)
class _Root:
    """A characteristic root with its conjugates: the functions that it gives, and its share of the rank."""

    functions: tuple[sp.Expr, ...]
    rank: int
    step: int = 1  # Each repeat of the root multiplies its functions by this power of x.

    def basis(self, count: int) -> list[sp.Expr]:
        return [X ** (self.step * k) * function for k in range(count) for function in self.functions]


def _root(growth: sp.Expr, turn: sp.Expr, mirrored: bool) -> _Root:
    """The root growth + i*turn. If `mirrored`, its negative comes with it."""
    if mirrored and growth == turn == 0:
        return _Root((sp.S.One, X), 1, step=2)
    sizes = [sp.exp(growth * X), sp.exp(-growth * X)][: 1 + (mirrored and growth != 0)]
    waves = [sp.cos(turn * X), sp.sin(turn * X)] if turn != 0 else [sp.S.One]
    functions = tuple(size * wave for size in sizes for wave in waves)
    return _Root(functions, len(functions) // (1 + mirrored))


def _free_roots(place: int, mirrored: bool) -> list[_Root]:
    """Each kind of root that nothing in the equation fixes."""
    a, b = _RATES[place]
    if not mirrored:
        return [_root(a, b, False), _root(a, sp.S.Zero, False)]
    return [_root(a, b, True), _root(sp.S.Zero, b, True), _Root((sp.cosh(a * X), sp.sinh(a * X)), 1)]


def _known_roots(known: Sequence[sp.Expr], mirrored: bool) -> dict[_Root, int] | None:
    """The roots of the known functions, with their multiplicities. None if one is no exponential polynomial."""
    roots: dict[_Root, int] = {_root(sp.S.Zero, sp.S.Zero, True): 0} if mirrored else {}
    for term in (term for function in known for term in sp.Add.make_args(budget.expand(function.rewrite(sp.exp)))):
        power = sp.S(term.as_powers_dict().get(X, 0))
        rate = budget.cancel((term / X**power).diff(X) * X**power / term)
        if rate.has(X) or not (power.is_Integer and power >= 0):
            return None
        growth, turn = rate.as_real_imag()
        growth = -growth if mirrored and growth.could_extract_minus_sign() else growth
        root = _root(growth, -turn if turn.could_extract_minus_sign() else turn, mirrored)
        roots[root] = max(roots.get(root, 0), int(power) // root.step + 1)
    return roots


def _spectra(rank: int, known: Sequence[_Root], mirrored: bool) -> Iterator[dict[_Root, int]]:
    """Every way to share the rank among the known roots and new ones, with each root's multiplicity."""

    def new_roots(left: int, place: int, last: tuple[int, int]) -> Iterator[dict[_Root, int]]:
        if not left:
            yield {}
            return
        for kind, root in enumerate(_free_roots(place, mirrored)):
            for count in range(1, left // root.rank + 1):
                if (kind, count) >= last:  # New roots have no order.
                    for others in new_roots(left - count * root.rank, place + 1, (kind, count)):
                        yield {root: count} | others

    for counts in itertools.product(*(range(rank // root.rank + 1) for root in known)):
        if (left := rank - sum(count * root.rank for root, count in zip(known, counts))) >= 0:
            for others in new_roots(left, 0, (0, 0)):
                yield {root: count for root, count in zip(known, counts) if count} | others


@dataclass(frozen=True)
class _Form:
    """What the method needs to know of an equation. `joint` names the unknowns that take both variables."""

    rank: int
    mirrored: bool
    joint: set[str]
    known: dict[_Root, int]
    determines_each: bool  # Whether no unknown is seen only in a sum with another.


def _in_chart(system: System, chart: Chart) -> System:
    """With log(x) as the variable, where that is the chart."""
    grown = {variable: sp.exp(variable) for variable in system.variables} if chart.positive else {}
    arguments = {call: chart.t.xreplace({X: call.args[0].xreplace(grown)}) for call in calls(*system.residuals)}
    moved = {call: call.func(sp.expand(argument)) for call, argument in arguments.items()}
    residuals = (residual.xreplace(moved | grown).as_numer_denom()[0] for residual in system.residuals)
    return replace(system, residuals=tuple(_with_exp(each) for each in residuals))


def _with_exp(expr: sp.Expr) -> sp.Expr:
    growing = [power for power in expr.atoms(sp.Pow) if power.exp.free_symbols and power.base.is_number]
    powers = {power: sp.exp(power.exp * sp.log(power.base)) for power in growing}
    return expr.xreplace(powers).rewrite(HyperbolicFunction, sp.exp)


def _is_linear(factor: sp.Expr) -> bool:
    return not calls(factor) or factor in calls(factor)


def _read_form(residual: sp.Expr, x: sp.Symbol, y: sp.Symbol) -> _Form | None:
    joint = [call for call in calls(residual) if call.has(x) and call.has(y)]
    diagonals = [[call for call in joint if call.args[0] in (both, -both)] for both in (x + y, x - y)]
    singles = {call.args[0] for call in calls(residual) if call not in joint}
    if not joint or sum(map(len, diagonals)) < len(joint) or not singles <= {x, y, -x, -y}:
        return None
    weights = collected(expanded(residual), [x, y])
    products = {key.as_independent(y, as_Add=False): weight for key, weight in weights.items() if key not in joint}
    us, vs = (list(dict.fromkeys(pair[side] for pair in products)) for side in (0, 1))
    if any(v.has(x) for v in vs) or not all(map(_is_linear, [*us, *vs])):
        return None
    matrix = sp.Matrix(len(us), len(vs), lambda i, j: products.get((us[i], vs[j]), 0))
    mirrored = bool(diagonals[1]) or any(call.args[0] != x + y for call in joint)
    known = _known_roots([f.xreplace({x: X, y: X}) for f in (*us, *vs) if not calls(f)], mirrored)
    if known is None or matrix.rank() > (HIGHEST_WILSON_RANK if mirrored else HIGHEST_RANK):
        return None
    rows, columns = ([k for k, f in enumerate(side) if calls(f)] for side in (us, vs))
    is_seen = matrix[rows, :].rank() == len(rows) and matrix[:, columns].rank() == len(columns)
    is_plain = singles <= {x, y} and max(map(len, diagonals)) == 1
    return _Form(matrix.rank(), mirrored, {call.name for call in joint}, known, is_seen and is_plain)


def _trials(system: System, form: _Form, spectrum: dict[_Root, int], shortfall: int) -> Iterator[Functions]:
    """Families with undetermined coefficients: one for each choice of the unknowns that are arbitrary."""
    basis = [function for root, count in spectrum.items() for function in root.basis(count)]
    # In Wilson's equation, it is the derivatives of f and g that lie in the space.
    integrated = [X ** (2 * spectrum.get(_root(sp.S.Zero, sp.S.Zero, True), 0))] * form.mirrored
    known = [function for root, count in form.known.items() for function in root.basis(count)]
    wider = list(dict.fromkeys(basis + (integrated + known if shortfall else [])))
    others = [name for name in system.unknowns if name not in form.joint]
    for arbitrary in (each for count in range(shortfall, -1, -1) for each in itertools.combinations(others, count)):
        names, free, trial = system.names(), list[sp.Expr](), {}
        for name in system.unknowns:
            if name in arbitrary:
                free.append(body := names.function()(X))
            else:
                body = sum(constant() * f for f in (basis + integrated if name in form.joint else wider + free))
            trial[name] = sp.Lambda(X, body)
        yield trial


def _members(
    system: System, trial: Functions, matcher: Matcher, is_new: Callable[[Functions], bool]
) -> Iterator[Functions]:
    """Distinct roots give independent functions, so each of their products must vanish by itself."""
    equations: list[sp.Expr] = []
    for residual in system.residuals:
        weights = collected(expanded(substitute(residual, trial)), system.variables)
        equations += weights.values()
        if any(not calls(node) for node in residual.atoms(sp.Function)):  # Such as sin(x/2) beside sin(x).
            matcher.exhaustive &= are_independent([key for key in weights if not calls(key)], system.variables)
    for values, left in split_into_cases(equations, constants_of(*trial.values())):
        family = {name: function.xreplace(values) for name, function in trial.items()}
        for rest in matcher.solutions(left) if is_new(family) else ():
            rest = {symbol: budget.factor(value) for symbol, value in rest.items()}
            if is_new(member := {name: function.xreplace(rest) for name, function in family.items()}):
                yield member


def _needs_every_root(branch: Functions, spectrum: dict[_Root, int], joint: set[str]) -> bool:
    """One that does not is also found with fewer roots."""
    present = {key for name in joint for key in collected(sp.expand_mul(branch[name].expr), [X])}
    tops = (
        root.basis(count)[-len(root.functions) :] + [X ** (2 * count)] * (root.step - 1)
        for root, count in spectrum.items()
    )
    return all(present.intersection(top) for top in tops)


def _covers(general: Functions, special: Functions) -> bool:
    """Whether a choice of the constants and the arbitrary functions of one branch gives the other."""
    arbitrary = {f.expr.name: special[name] for name, f in general.items() if f.expr in calls(f.expr)}
    if not arbitrary and not _shapes(special) <= _shapes(general):
        return False
    fixed = {symbol: sp.Dummy(real=True) for symbol in constants_of(*special.values())}
    gaps = [(substitute(f.expr, arbitrary) - special[name].expr).xreplace(fixed) for name, f in general.items()]
    weights = [weight for gap in gaps for weight in collected(sp.expand_mul(gap), [X]).values()]
    return any(all(vanishes(w.xreplace(values)) for w in weights) for values in Matcher().solutions(weights))


def _shapes(branch: Functions) -> set[tuple[str, sp.Expr]]:
    return {(name, key) for name, f in branch.items() for key in collected(sp.expand_mul(f.expr), [X])}


def _without_covered(branches: list[Functions]) -> list[Functions]:
    kept: list[Functions] = []
    waiting = sorted(branches, key=lambda branch: (-len(calls(*branch.values())), -len(constants_of(*branch.values()))))
    with suppress(LimitError), budget.limited_work(_FAMILY_WORK):  # A special case that stays is still a solution.
        while waiting:
            if not any(_covers(general, waiting[0]) for general in kept):
                kept.append(waiting[0])
            del waiting[0]
    return kept + waiting


def solve_levi_civita(system: System) -> Answer | None:
    if len(system.variables) != 2 or (chart := find_chart(system)) is None or not chart.is_standard:
        return None
    plain = _in_chart(system, chart)
    whole = (each for each in plain.residuals if plain.narrowed(each).unknowns == system.unknowns)
    if (form := next(filter(None, (_read_form(each, *system.variables) for each in whole)), None)) is None:
        return None
    matcher, branches = Matcher(most_cases=2000), list[Functions]()
    spectra = ((r, each) for r in range(form.rank, -1, -1) for each in _spectra(r, list(form.known), form.mirrored))
    with budget.limited_work(_WORK):
        for rank, spectrum in spectra:
            is_new = partial(_needs_every_root, spectrum=spectrum, joint=form.joint)
            for trial in _trials(system, form, spectrum, form.rank - rank):
                try:
                    with budget.limited_work(_FAMILY_WORK):
                        branches += _members(plain, trial, matcher, is_new)
                except LimitError:  # The other families may need less.
                    matcher.exhaustive = False
    is_complete = matcher.exhaustive and form.determines_each
    published = [_in_x(branch, chart) for branch in _without_covered(branches)]
    family = "Wilson" if form.mirrored else "Levi-Civita"
    return Answer(family, published, is_complete, chart.hypotheses(system), positive=chart.positive)


def _in_x(branch: Functions, chart: Chart) -> Functions:
    """Out of the chart, and with the rates as free constants."""
    rates = {rate: constant() for pair in _RATES for rate in pair}
    free = {call: call for call in calls(*branch.values())}  # An arbitrary function of log(x) is one of x.
    return {name: sp.Lambda(X, tidy(f.expr.xreplace(free | rates | {X: chart.t}))) for name, f in branch.items()}
