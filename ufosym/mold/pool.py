"""`Pool`: UFO's pooling stage, where the user says what a formula may be made of."""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from numbers import Integral, Real
from typing import Any

import sympy as sp

from ufosym.core.errors import SettingError, UnknownFunctionError, suggestion
from ufosym.core.trees import size
from ufosym.functions.table import BY_ANY_NAME, DEFAULT_NAMES, FUNCTIONS, Function
from ufosym.mold.calls import POWERS, calls, depth_inside
from ufosym.numerics.lowering import lower
from ufosym.syntax import parse

Definitions = Mapping[str, str | sp.Expr]
# A tuple (low, high) is a continuous range; a list, set or range holds the discrete values allowed.
Values = tuple[float, float] | Collection[float] | None
NUMBER_KINDS = ("w", "a0", "a", "b", "c")


@dataclass(frozen=True)
class Pool:
    """The functions, operators and numbers of UFO's block `w * f(a0 + a*x**b + ...)**c`.

    Parameters
    ----------
    functions : names, a dict of definitions, a list of both, or "all"
        A definition is a formula in one symbol, such as `{"softplus": "log(1 + exp(u))"}`.
    inner, outer : str
        The operators allowed inside a block, and between blocks.
    w, a0, a, b, c : (low, high), a list of values, or None for any
        Outer weights, intercepts of blocks, inner weights, exponents of variables and exponents of blocks.
    costs : dict, optional
        How many nodes a call of a function counts as, in the score and against `max_size`. The default is 1.
    nesting : dict of dicts, optional
        `{"sin": {"cos": 0, "exp": 1}}` allows no `cos` inside a `sin`, and there no `exp` inside another.

    Examples
    --------
    >>> [entry.name for entry in Pool(["sin", {"softplus": "log(1 + exp(u))"}]).entries]
    ['sin', 'softplus']
    """

    functions: str | Definitions | Iterable[str | Definitions] = DEFAULT_NAMES
    inner: str = field(default="+-*/", kw_only=True)
    outer: str = field(default="+-*/", kw_only=True)
    w: Values = field(default=None, kw_only=True)
    a0: Values = field(default=None, kw_only=True)
    a: Values = field(default=None, kw_only=True)
    b: Values = field(default=None, kw_only=True)
    c: Values = field(default=None, kw_only=True)
    costs: Mapping[str, float] | None = field(default=None, kw_only=True)
    nesting: Mapping[str, Mapping[str, int]] | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        for name in ("inner", "outer"):
            operators = getattr(self, name)
            if not operators or not set(operators) <= set("+-*/"):
                raise SettingError(f"Pool's {name} must be some of '+-*/', not {operators!r}.")
        for kind in NUMBER_KINDS:
            _check_values(kind, getattr(self, kind))
        # A bad name or definition fails here, not at the end of a search.
        _ = self.entries, self.extra_nodes, self._nesting_limits

    @cached_property
    def entries(self) -> tuple[Function, ...]:
        """The chosen functions."""
        if self.functions == "all":
            return tuple(FUNCTIONS.values())
        chosen: dict[str, Function] = {}
        for item in [self.functions] if isinstance(self.functions, str | Mapping) else self.functions:
            found = [_look_up(item)] if isinstance(item, str) else [_define(*pair) for pair in item.items()]
            chosen |= {entry.name: entry for entry in found}
        return tuple(chosen.values())

    def _named(self, name: object, setting: str) -> Function:
        """Powers need no entry in the pool, and so can always be named."""
        known = {entry.name: entry for entry in (*self.entries, *map(_look_up, ("inv", *POWERS)))}
        entry = BY_ANY_NAME.get(str(name))
        if (own := entry.name if entry else str(name)) not in known or own == "identity":
            hint = suggestion(str(name), known) or f" Choose from {', '.join(known)}."
            raise SettingError(f"Pool's {setting} names {name!r}, which is not one of its functions.{hint}")
        return known[own]

    @cached_property
    def extra_nodes(self) -> dict[str, float]:
        """By function, how many nodes a call counts as beyond its own."""
        costs = {} if self.costs is None else self.costs
        if not (isinstance(costs, Mapping) and all(_is_at_least_zero(cost, Real) for cost in costs.values())):
            raise SettingError(f"Pool's costs must be a dict from function names to numbers from 0 up, not {costs!r}.")
        return {self._named(name, "costs").name: float(cost) - 1 for name, cost in costs.items()}

    @cached_property
    def _nesting_limits(self) -> list[tuple[Function, Function, int]]:
        """Each (outer function, inner function, greatest depth)."""
        nesting = {} if self.nesting is None else self.nesting
        if not isinstance(nesting, Mapping) or not all(
            isinstance(limits, Mapping) and all(_is_at_least_zero(depth, Integral) for depth in limits.values())
            for limits in nesting.values()
        ):
            raise SettingError(
                f"Pool's nesting must be like {{'sin': {{'cos': 0}}}}, with whole numbers from 0 up, not {nesting!r}."
            )
        return [
            (self._named(outer, "nesting"), self._named(inner, "nesting"), depth)
            for outer, limits in nesting.items()
            for inner, depth in limits.items()
        ]

    def size(self, expr: sp.Expr) -> float:
        """A formula's nodes, with each call counted by its cost.

        >>> Pool(costs={"sin": 5}).size(sp.sin(sp.Symbol("x")))
        6.0
        """
        priced = {name: self._named(name, "costs") for name in self.extra_nodes}
        return size(expr) + sum(self.extra_nodes[name] for name, _ in (calls(expr, priced) if priced else ()))

    def admits(self, expr: sp.Expr, max_size: float = math.inf) -> bool:
        """Whether a formula keeps to the limits on nesting, and to `max_size` with the costs counted."""
        return self.size(expr) <= max_size and all(
            depth_inside(node, inner) <= depth
            for outer, inner, depth in self._nesting_limits
            for _, node in calls(expr, {outer.name: outer})
        )

    @property
    def limited_kinds(self) -> list[str]:
        """The kinds of number that may not take just any value."""
        return [kind for kind in NUMBER_KINDS if getattr(self, kind) is not None]

    @property
    def is_restricted(self) -> bool:
        """Whether it limits the operators or the numbers, besides the functions."""
        return bool(self.limited_kinds) or set(self.inner) & set(self.outer) != set("+-*/")

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name in self.__dataclass_fields__}

    def bounds(self, kind: str) -> tuple[float, float]:
        """The least and the greatest value of one kind of number."""
        values = getattr(self, kind)
        return (-math.inf, math.inf) if values is None else (float(min(values)), float(max(values)))

    def choices(self, kind: str) -> list[float] | None:
        """The values of a discrete kind of number, in order; None if it is continuous."""
        values = getattr(self, kind)
        return None if values is None or isinstance(values, tuple) else sorted(map(float, values))

    def nearest(self, kind: str, value: float) -> float:
        """The allowed number that is closest to `value`."""
        low, high = self.bounds(kind)
        return min(self.choices(kind) or [min(max(value, low), high)], key=lambda choice: abs(choice - value))


def _is_at_least_zero(value: Any, kind: type) -> bool:
    return isinstance(value, kind) and 0 <= value < math.inf  # type: ignore[operator]


def _check_values(kind: str, values: Values) -> None:
    if values is None:
        return
    numeric = isinstance(values, Collection) and len(values) > 0 and all(hasattr(v, "__float__") for v in values)
    if not numeric or (isinstance(values, tuple) and not (len(values) == 2 and values[0] <= values[1])):
        raise SettingError(f"Pool's {kind} must be a tuple (low, high) or a list of values, not {values!r}.")


def _look_up(name: str) -> Function:
    if name not in BY_ANY_NAME:
        raise UnknownFunctionError(f"There is no function called {name!r}.{suggestion(name, BY_ANY_NAME)}")
    return BY_ANY_NAME[name]


def _substitute(body: sp.Expr, symbol: sp.Symbol, argument: sp.Expr) -> sp.Expr:
    return body.xreplace({symbol: argument})


def _define(name: str, definition: str | sp.Expr) -> Function:
    if name in BY_ANY_NAME:
        raise SettingError(f"The pool already has a function called {name!r}. Give yours another name.")
    body = parse(definition) if isinstance(definition, str) else definition
    if not isinstance(body, sp.Expr) or len(body.free_symbols) != 1:
        raise SettingError(f"The definition of {name!r} must be a formula in one symbol, not {definition!r}.")
    (symbol,) = body.free_symbols
    lower(body, [symbol])
    return Function(name, partial(_substitute, body, symbol), cost=min(2.0 + size(body) / 4, 4.0))


def read_pool(pool: Pool | None) -> Pool:
    if pool is not None and not isinstance(pool, Pool):
        raise SettingError(f"pool must be None or a Pool, such as Pool(['sin', 'exp']), not {pool!r}.")
    return pool or Pool()
