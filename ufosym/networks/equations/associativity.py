"""Equations between trees of unknown functions: associativity, bisymmetry, translation and their general forms.

Each neuron of a tree sums up a set of inputs. Where two such sets overlap and neither holds the other, the function of
their union is k(p + q + r) over the three parts (Aczél's generalised associativity; Gorman's overlap theorem for sets).
So the overlaps of any number of equal trees give one tree of sums and of neurons that cannot be split.
"""

import itertools
from collections.abc import Mapping, Sequence

import sympy as sp

from ufosym.networks.equations import budget
from ufosym.networks.equations.calls import (
    Functions,
    Names,
    calls,
    inverse_of,
    is_call,
    is_flat,
    placeholders,
    substitute,
)
from ufosym.networks.equations.coefficients import Matcher, constant
from ufosym.networks.equations.elementary import invert
from ufosym.networks.equations.system import Answer, System, linear_parts, listed

Group = frozenset[sp.Symbol]
MONOTONE = "every function is continuous, and strictly monotone in each argument, on intervals"


def _overlap(a: Group, b: Group) -> bool:
    return bool(a & b and a - b and b - a)


def _is_read_once(tree: sp.Expr) -> bool:
    nodes = list(sp.preorder_traversal(tree))
    return len(set(nodes)) == len(nodes) and all(is_call(node) or node.is_Symbol for node in nodes)


class Decomposition:
    """The finest common structure of equal trees, and a new function for each of its parts."""

    def __init__(self, trees: Sequence[sp.Expr], names: Names) -> None:
        self.names = names
        self.order = list(dict.fromkeys(node for node in sp.preorder_traversal(trees[0]) if node.is_Symbol))
        self.root = frozenset(self.order)
        groups = {frozenset(call.free_symbols) for call in calls(*trees)}
        self.nodes = {frozenset([leaf]) for leaf in self.order} | {self.root}
        self.sums: set[Group] = set()
        while groups:
            linked = [groups.pop()]
            for group in linked:
                linked += (touching := [other for other in groups if _overlap(group, other)])
                groups -= set(touching)
            union = frozenset().union(*linked)
            self.nodes.add(union)
            if len(linked) > 1:
                self.sums.add(union)
                for leaf in union:
                    self.nodes.add(frozenset(u for u in union if all((u in g) == (leaf in g) for g in linked)))
        self._functions: dict[tuple[str, Group], type] = {}

    def children(self, node: Group) -> list[Group]:
        inside = [other for other in self.nodes if other < node]
        largest = [child for child in inside if not any(child < other for other in inside)]
        return sorted(largest, key=lambda child: min(map(self.order.index, child)))

    def _function(self, role: str, node: Group) -> type:
        if (role, node) not in self._functions:
            is_term = any(node in self.children(parent) for parent in self.sums)
            favourites = "k" if role == "outer" else "pqrs" if is_term else "TUVW"
            self._functions[role, node] = self.names.function(*favourites)
        return self._functions[role, node]

    def summary(self, group: Group, given: Mapping[Group, sp.Expr]) -> sp.Expr:
        """The one number through which a group of inputs acts, from the summaries of some of its parts."""
        if group in given:
            return given[group]
        if len(group) == 1:
            return next(iter(group))
        node = min((node for node in self.nodes if group <= node), key=len)
        children = [child for child in self.children(node) if child <= group]
        if node not in self.sums:
            return self._function("joint", node)(*(self.summary(child, given) for child in children))
        merged = [part for part in given if part < group and any(child < part for child in children)]
        terms = [given[part] for part in merged]
        for child in children:
            if not any(child < part for part in merged):
                is_joint = len(child) > 1 and child not in self.sums
                inner = self.summary(child, given)
                terms.append(inner if is_joint else self._function("term", child)(inner))
        return sp.Add(*terms)

    def output(self, summary: sp.Expr) -> sp.Expr:
        is_joint = len(self.root) > 1 and self.root not in self.sums
        return summary if is_joint else self._function("outer", self.root)(summary)

    def neurons(self, tree: sp.Expr, is_root: bool = True) -> tuple[Functions, type | None]:
        """Each neuron of a tree in the new functions, and the function that turns the tree's value into a summary."""
        functions: Functions = {}
        u, given = placeholders(len(tree.args)), {}
        for argument, child in zip(u, tree.args):
            if is_call(child):
                below, link = self.neurons(child, is_root=False)
                functions |= below
                argument = link(argument) if link else argument
            given[frozenset(child.free_symbols)] = argument
        summary = self.summary(frozenset(tree.free_symbols), given)
        link = None if is_root else self.names.function("f", "g", "h", "m", "n")
        functions[tree.name] = sp.Lambda(u, inverse_of(link)(summary) if link else self.output(summary))
        return functions, link

    def uniqueness(self) -> list[str]:
        found = []
        for node in sorted(self.sums, key=lambda node: sorted(map(str, node))):
            terms = [term.name for term in sp.Add.make_args(self.summary(node, {}))]
            found.append(
                f"{listed(sorted(terms))} are fixed up to one common factor and an added constant each, which the "
                f"function of their sum undoes. {len(terms) + 1} conditions fix them, "
                "such as two values of one and a value of each other"
            )
        for (role, node), function in self._functions.items():
            if role == "joint" and any(node in self.children(parent) for parent in self.nodes - self.sums):
                found.append(f"{function} is fixed up to a monotone map of its value, which the next neuron undoes")
        return found


def solve_trees(trees: Sequence[sp.Expr], names: Names) -> Answer | None:
    """The general neurons that make the trees equal, or None where no theorem here applies."""
    used = [node.name for tree in trees for node in sp.preorder_traversal(tree) if is_call(node)]
    if not all(map(is_call, trees)) or is_flat(*trees):
        return None
    if len(set(used)) == 1:
        return _solve_one_function(trees, names)
    if len(set(used)) < len(used) or not all(map(_is_read_once, trees)):
        return None
    if any(tree.free_symbols != trees[0].free_symbols for tree in trees):
        return None
    parts = Decomposition(trees, names)
    parts.output(parts.summary(parts.root, {}))  # So that names are handed out in the order of the inputs.
    functions = {name: body for tree in trees for name, body in parts.neurons(tree)[0].items()}
    crossed = len(parts.root) == 4 and all(len(child.free_symbols) == 2 for tree in trees for child in tree.args)
    family = "generalised bisymmetry" if crossed else "generalised associativity"
    return Answer(family if parts.sums else "equal groupings", [functions], True, [MONOTONE], parts.uniqueness())


def _matches(tree: sp.Basic, pattern: sp.Basic, flipped: bool, renaming: dict[sp.Basic, sp.Basic]) -> bool:
    if pattern.is_Symbol:
        return tree.is_Symbol and renaming.setdefault(pattern, tree) == tree
    if not is_call(pattern):
        return tree == pattern.xreplace(renaming)
    arguments = pattern.args[::-1] if flipped else pattern.args
    return is_call(tree) and all(_matches(a, b, flipped, renaming) for a, b in zip(tree.args, arguments, strict=True))


def _orientation(trees: Sequence[sp.Expr], left: sp.Expr, right: sp.Expr) -> bool | None:
    """Whether two of the trees are the pattern with its arguments exchanged (True) or as written (False)."""
    for (first, second), flipped in itertools.product(itertools.permutations(trees, 2), (False, True)):
        renaming: dict[sp.Basic, sp.Basic] = {}
        matched = _matches(first, left, flipped, renaming) and _matches(second, right, flipped, renaming)
        if matched and len(set(renaming.values())) == len(renaming):
            return flipped
    return None


def _solve_one_function(trees: Sequence[sp.Expr], names: Names) -> Answer | None:
    name, arity = trees[0].name, len(trees[0].args)
    F, (x, y, z, w) = sp.Function("F"), placeholders(4)
    g = names.function()
    inverse, monotone = inverse_of(g), [MONOTONE, f"{g} is any continuous, strictly monotone function"]
    if arity == 2 and len(trees) == 2:
        flows = [
            ("translation", F(x, y + z), lambda: y, f"{g} is fixed up to an added constant: give it one value"),
            ("translation", F(x, y * z), lambda: sp.log(y), f"{g} is fixed up to an added constant: give it one value"),
            ("permutability", F(F(x, z), y), lambda: names.function()(y), "give two values of the inner function"),
        ]
        for family, other, step, pinned in flows:
            if (flipped := _orientation(trees, F(F(x, y), z), other)) is not None:
                body = inverse(g(x) + step())
                solution = {name: sp.Lambda((y, x) if flipped else (x, y), body)}
                return Answer(family, [solution], True, monotone, [pinned], positive=body.has(sp.log))
    if arity < 2 or not all(is_call(n) or n.is_Symbol for tree in trees for n in sp.preorder_traversal(tree)):
        return None
    # In the scale g the function is linear, which leaves equations for its weights.
    u, weights = placeholders(arity), [constant() for _ in range(arity + 1)]
    linear = {name: sp.Lambda(u, sum(a * v for a, v in zip(weights, (*u, 1))))}
    variables = sorted(set().union(*(tree.free_symbols for tree in trees)), key=str)
    branches = []
    for values in Matcher().identities([substitute(tree - trees[0], linear) for tree in trees[1:]], variables):
        *slopes, shift = (weight.xreplace(values) for weight in weights)
        if all(slope != 0 for slope in slopes):
            shift = 0 if (sp.Add(*slopes) - 1).is_nonzero else shift  # A constant added to g absorbs it.
            branches.append({name: sp.Lambda(u, inverse(sum(a * g(v) for a, v in zip(slopes, u)) + shift))})
    if not branches:
        return None
    if arity == 2 and _orientation(trees, F(F(x, y), F(z, w)), F(F(x, z), F(y, w))) is not None:
        return Answer("bisymmetry", branches, True, monotone, [f"{g} is fixed up to a factor and an added constant"])
    pinned = f"{g} is fixed up to a factor: give it one value, away from the neutral element"
    if arity == 2 and _orientation(trees, F(F(x, y), z), F(x, F(y, z))) is not None:
        return Answer("associativity", branches, True, monotone, [pinned])
    adds = all(branch[name].expr == inverse(sum(map(g, u))) for branch in branches)
    return Answer("associativity" if adds else "quasi-linear function", branches, False, monotone, [pinned] * adds)


def _outermost(expr: sp.Basic) -> list[sp.Expr]:
    return [expr] if is_call(expr) else list(dict.fromkeys(call for part in expr.args for call in _outermost(part)))


def solve_nested(system: System) -> Answer | None:
    """Equations that equate trees, each perhaps with a constant factor and shift."""
    if is_flat(*system.residuals):
        return None
    common = sp.Dummy()
    scales: dict[sp.Expr, sp.Expr] = {}  # Each tree's value in terms of the first tree's.
    for residual in system.residuals:
        roots = sorted(_outermost(residual), key=lambda root: (root not in scales, sp.default_sort_key(root)))
        parts = linear_parts(residual, roots)
        if parts is None or len(roots) != 2 or len(parts[0]) != 2 or (scales and roots[0] not in scales):
            return None
        (first, a), (second, b) = parts[0].items()
        value = budget.expand(-(a * scales.setdefault(first, common) + parts[1]) / b)
        if value.has(*system.variables) or scales.setdefault(second, value) != value:
            return None
    rescaled = any(value != common for value in scales.values())
    if len(system.unknowns) > 1 or not rescaled:
        answer = solve_trees(list(scales), system.names())
        for branch, (tree, value) in itertools.product(answer.branches if answer else (), scales.items()):
            function = branch[tree.name]
            branch[tree.name] = sp.Lambda(function.variables, value.xreplace({common: function.expr}))
        return answer
    return None


def solve_conjugacy(system: System) -> Answer | None:
    """Abel's and Schröder's equations with the map unknown too: g(f(x)) = m(g(x)) gives f for any invertible g."""
    applications = calls(*system.residuals)
    if len(system.residuals) > 1 or len(system.unknowns) != 2 or is_flat(*system.residuals):
        return None
    outer = next(call for call in applications if not is_flat(call))
    inner, u = outer.args[0], sp.Dummy()
    others = [call for call in applications if call not in (outer, inner)]
    if len(outer.args) > 1 or not is_call(inner) or sorted(inner.args, key=str) != sorted(system.variables, key=str):
        return None
    if inner.name == outer.name or not all(call.name == outer.name and is_flat(call) for call in others):
        return None
    plain = system.residuals[0].xreplace({outer: u})
    if plain.has(inner) or not plain.has(u) or (value := invert(plain, u, sp.S.Zero)) is None:
        return None
    g = system.names().function()
    scale = {outer.name: sp.Lambda(u, g(u))}
    solution = scale | {inner.name: sp.Lambda(inner.args, inverse_of(g)(substitute(value, scale)))}
    slope = value.diff(others[0]) if others else None
    family = "Abel" if slope == 1 else "Schröder" if slope and not calls(slope) else "conjugacy"
    pinned = f"{inner.name} is fixed by {outer.name}, which is any invertible function"
    return Answer(family, [solution], linear_parts(plain, [u]) is not None, [f"{outer.name} is invertible"], [pinned])
