"""`Pool`: UFO's pooling stage, where the user says what a formula may be made of."""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial

import sympy as sp

from ufosym.core.errors import SettingError, UnknownFunctionError, suggestion
from ufosym.core.trees import size
from ufosym.functions.table import BY_ANY_NAME, DEFAULT_NAMES, FUNCTIONS, Function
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

    def __post_init__(self) -> None:
        for name in ("inner", "outer"):
            operators = getattr(self, name)
            if not operators or not set(operators) <= set("+-*/"):
                raise SettingError(f"Pool's {name} must be some of '+-*/', not {operators!r}.")
        for kind in NUMBER_KINDS:
            _check_values(kind, getattr(self, kind))
        _ = self.entries  # A bad name or definition fails here, not at the end of a search.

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

    @property
    def limited_kinds(self) -> list[str]:
        """The kinds of number that may not take just any value."""
        return [kind for kind in NUMBER_KINDS if getattr(self, kind) is not None]

    @property
    def is_restricted(self) -> bool:
        """Whether it limits the operators or the numbers, besides the functions."""
        return bool(self.limited_kinds) or set(self.inner) & set(self.outer) != set("+-*/")

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "entries"}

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
