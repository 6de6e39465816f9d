"""sympy trees as plain JSON data, and back, node for node.

Trees are written as one list of nodes, children first, so that what they share is written once. Reading evaluates
nothing, which keeps the order of every sum and product and hence each bit of the values.

>>> x = sp.Symbol("x")
>>> writer = TreeWriter()
>>> writer.add(sp.sin(x) + x), writer.nodes
(2, [['Symbol', 'x'], ['sin', 0], ['Add', 0, 1]])
>>> read_trees(writer.nodes)[2]
x + sin(x)
"""

from collections.abc import Callable, Sequence
from itertools import repeat
from typing import Any

import sympy as sp
from mpmath.libmp import from_man_exp
from sympy.core.function import AppliedUndef
from sympy.functions.elementary.piecewise import ExprCondPair

from ufosym.core.errors import LimitError, UnsupportedError
from ufosym.functions.primitives import ALGORITHMS, PRIMITIVES, REDUCTIONS

MOST_NODES = 1_000_000  # In one tree, with shared parts counted at each use.
DEEPEST = 250
MOST_BITS = 4096  # Of a whole number, and of a Float's mantissa and magnitude.
_TOO_LARGE = f"A saved formula may have {MOST_NODES:,} nodes, nested {DEEPEST} deep."

_CONSTANTS = {
    type(constant).__name__: constant
    for constant in (
        *(sp.pi, sp.E, sp.I, sp.EulerGamma, sp.GoldenRatio, sp.Catalan),
        *(sp.oo, -sp.oo, sp.zoo, sp.nan, sp.true, sp.false),
    )
}
_LATTICES = (sp.Min, sp.Max, sp.And, sp.Or)
_PAIRS = (sp.Pow, sp.Eq, sp.Ne, sp.Lt, sp.Le, sp.Gt, sp.Ge, ExprCondPair, sp.Lambda)
_FUNCTIONS = (*PRIMITIVES, *REDUCTIONS, *ALGORITHMS, sp.polygamma)
COMPOUNDS = {sp.Add, sp.Mul, sp.Piecewise, sp.Not, sp.Xor, sp.ITE, sp.Tuple, *_LATTICES, *_PAIRS, *_FUNCTIONS}
_KINDS: dict[str, Any] = {kind.__name__: kind for kind in COMPOUNDS}
_ARITY = {sp.Not: 1, sp.ITE: 3, **dict.fromkeys(_PAIRS, 2)}


class TreeWriter:
    """Collects the `nodes` of any number of trees."""

    def __init__(self) -> None:
        self.nodes: list[list[Any]] = []
        self._places: dict[sp.Basic, int] = {}

    def add(self, tree: sp.Basic, depth: int = 1) -> int:
        """The place in `nodes` of the tree's root."""
        if depth > DEEPEST:
            raise LimitError(_TOO_LARGE)
        if tree not in self._places:
            node = [*_head(tree), *map(self.add, tree.args, repeat(depth + 1))]
            self._places[tree] = len(self.nodes)
            self.nodes.append(node)
        return self._places[tree]


def _head(node: sp.Basic) -> list[Any]:
    name = type(node).__name__
    if type(node) is sp.Dummy:
        return ["Dummy", node.name, node._assumptions_orig, node.dummy_index]
    if type(node) is sp.Symbol:
        assumptions = {fact: truth for fact, truth in node._assumptions_orig.items() if fact != "commutative"}
        return ["Symbol", node.name, assumptions] if assumptions else ["Symbol", node.name]
    if node.is_Rational:
        return ["Rational", int(node.p), int(node.q)]
    if node.is_Float:
        negative, mantissa, exponent, _ = node._mpf_
        return ["Float", int(-mantissa if negative else mantissa), int(exponent), node._prec]
    if isinstance(node, AppliedUndef):
        return ["Function", name]
    if _KINDS.get(name) is type(node) or _CONSTANTS.get(name) is node:
        return [name]
    raise UnsupportedError(f"sympy's {name} cannot be saved.")


def read_trees(nodes: Sequence[Sequence[Any]], check: Callable[[sp.Basic], None] = lambda node: None) -> list[sp.Basic]:
    """The tree at each place of a TreeWriter's `nodes`. `check` sees each one before its parent is built."""
    trees: list[sp.Basic] = []
    sizes: list[int] = []
    depths: list[int] = []
    places: list[int]
    for name, *rest in nodes:
        if name in _ATOMS:
            tree, places = _ATOMS[name](*rest), []
        elif name in _CONSTANTS:
            tree, places = _CONSTANTS[name], []
        else:
            kind, places = (sp.Function(_name(rest[0])), rest[1:]) if name == "Function" else (_kind(name), rest)
            if not all(type(place) is int and 0 <= place < len(trees) for place in places):
                raise ValueError(f"a {name} node refers to a node that does not come before it")
            tree = compound(kind, [trees[place] for place in places])
        sizes.append(1 + sum(sizes[place] for place in places))
        depths.append(1 + max((depths[place] for place in places), default=0))
        if sizes[-1] > MOST_NODES or depths[-1] > DEEPEST:
            raise LimitError(_TOO_LARGE)
        check(tree)
        trees.append(tree)
    return trees


def _kind(name: str) -> Any:
    if name not in _KINDS:
        raise UnsupportedError(f"A formula has no node called {name!r}.")
    return _KINDS[name]


def compound(kind: Any, args: Sequence[sp.Basic]) -> sp.Basic:
    """The node with just these arguments. sympy's constructors would sort them, and compute."""
    if len(args) != _ARITY.get(kind, len(args)) or not (args or kind is sp.Tuple):
        raise ValueError(f"a {kind.__name__} node has {len(args)} arguments")
    arithmetic = kind in (sp.Add, sp.Mul, sp.Pow)
    if (arithmetic or kind in _FUNCTIONS) and not all(isinstance(argument, sp.Expr) for argument in args):
        raise ValueError(f"a {kind.__name__} node has an argument that is not a number")
    if (kind in _FUNCTIONS and kind not in _LATTICES) or issubclass(kind, AppliedUndef):
        return kind(*args, evaluate=False)
    node = sp.Basic.__new__(kind, *args)
    if arithmetic:
        node.is_commutative = True
    elif kind in _LATTICES or kind is sp.Xor:
        node._argset = frozenset(args)
    return node


def _name(name: object) -> str:
    if not isinstance(name, str):
        raise ValueError("a name is not text")
    return name


def _whole(*numbers: object) -> None:
    if not all(type(number) is int for number in numbers):
        raise ValueError("a number's parts are not whole numbers")


def _require_bits(*bits: int) -> None:
    if max(bits) > MOST_BITS:
        raise LimitError(f"A saved formula's numbers may have {MOST_BITS} bits.")


def _rational(numerator: int, denominator: int) -> sp.Rational:
    _whole(numerator, denominator)
    _require_bits(numerator.bit_length(), denominator.bit_length())
    return sp.Rational(numerator, denominator)


def _float(mantissa: int, exponent: int, precision: int) -> sp.Float:
    _whole(mantissa, exponent, precision)
    _require_bits(mantissa.bit_length(), abs(exponent), precision)
    return sp.Float._new(from_man_exp(mantissa, exponent), max(precision, 1), zero=False)


def _symbol(name: str, assumptions: dict[str, bool] | None = None) -> sp.Symbol:
    return sp.Symbol(_name(name), **(assumptions or {}))


def _dummy(name: str, assumptions: dict[str, bool], index: int) -> sp.Dummy:
    _whole(index)
    return sp.Dummy(_name(name), dummy_index=index, **assumptions)


_ATOMS: dict[str, Callable[..., sp.Basic]] = {
    "Symbol": _symbol,
    "Dummy": _dummy,
    "Rational": _rational,
    "Float": _float,
}
