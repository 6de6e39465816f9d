"""Unknown functions in sympy trees: finding them, naming new ones, substituting them, and their inverses."""

import itertools
from collections.abc import Iterable, Mapping, Sequence

import sympy as sp
from sympy.core.function import AppliedUndef

Functions = dict[str, sp.Lambda]
INVERSE = "_inv"  # g_inv is the inverse of g.


def is_call(node: sp.Basic) -> bool:
    return isinstance(node, AppliedUndef)


def calls(*exprs: sp.Basic) -> list[sp.Expr]:
    """The distinct applications of unknown functions, in an order that is the same in every run."""
    return sorted(set().union(*(expr.atoms(AppliedUndef) for expr in exprs)), key=sp.default_sort_key)


def is_flat(*exprs: sp.Basic) -> bool:
    """Whether no unknown function is inside another."""
    return not any(argument.has(AppliedUndef) for call in calls(*exprs) for argument in call.args)


def inverse_name(name: str) -> str:
    return name.removesuffix(INVERSE) if name.endswith(INVERSE) else name + INVERSE


def inverse_of(function: type) -> type:
    return sp.Function(inverse_name(function.__name__))


def substitute(expr: sp.Expr, functions: Mapping[str, sp.Lambda]) -> sp.Expr:
    """Apply the given functions in place of the unknowns of those names, and cancel g(g_inv(u))."""

    def visit(node: sp.Basic) -> sp.Basic:
        if not node.has(AppliedUndef):
            return node
        arguments = [visit(argument) for argument in node.args]
        if not is_call(node):
            return node.func(*arguments)
        if node.name in functions:
            return substitute(functions[node.name](*arguments), {})
        if is_call(arguments[0]) and arguments[0].name == inverse_name(node.name):
            return arguments[0].args[0]
        return node.func(*arguments)

    return visit(expr)


def composed(first: Functions, then: Functions) -> Functions:
    """The first functions, with the others in place of the unknowns that they call."""
    return {name: sp.Lambda(f.variables, substitute(f.expr, then)) for name, f in first.items()}


def function_of(arguments: Sequence[sp.Symbol], body: sp.Expr) -> sp.Lambda:
    """A Lambda that keeps its variable even where it is the identity, for which sympy would bring its own."""
    return sp.Expr.__new__(sp.Lambda, sp.Tuple(*arguments), sp.S(body))


def placeholders(count: int) -> tuple[sp.Symbol, ...]:
    return tuple(sp.Dummy(real=True) for _ in range(count))


def unknown(name: str, arity: int) -> sp.Lambda:
    """The unknown function of that name, as one that can be substituted."""
    return sp.Lambda(u := placeholders(arity), sp.Function(name)(*u))


class Names:
    """Hands out names that are not in use, from a list of favourites and then with numbers."""

    def __init__(self, taken: Iterable[str]) -> None:
        self.taken = set(taken)

    def fresh(self, favourites: Sequence[str]) -> str:
        numbered = (f"{favourites[0]}{k}" for k in itertools.count(1))
        return self._first(itertools.chain(favourites, numbered))

    def numbered(self, stem: str) -> str:
        return self._first(f"{stem}{k}" for k in itertools.count(1))

    def function(self, *favourites: str) -> type:
        return sp.Function(self.fresh(favourites or ("phi", "psi", "chi", "omega")))

    def _first(self, candidates: Iterable[str]) -> str:
        name = next(name for name in candidates if not self.taken & {name, inverse_name(name)})
        self.taken.add(name)
        return name
