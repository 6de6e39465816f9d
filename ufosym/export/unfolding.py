"""Works out the parts of a formula that are not plain arithmetic: sums, entries of matrices and derivatives.

The trees are not rebuilt, since sympy would rearrange them. Each such part is assigned its value, as a name would be.
"""

from collections.abc import Collection

import sympy as sp
from sympy.concrete.expr_with_limits import ExprWithLimits
from sympy.matrices.expressions.matexpr import MatrixElement

from ufosym.core.errors import LimitError, UnsupportedError
from ufosym.export.matrices import Matrices
from ufosym.export.slots import ARRAY_SYMBOLS
from ufosym.functions.orthogonal import POLYNOMIALS

MOST_TERMS = 100_000  # Of all the sums and products of one formula together.
_PLAIN = (sp.Add, sp.Mul, sp.Pow)
_BINDING = (ExprWithLimits, sp.Limit, sp.Lambda, sp.CRootOf)


def _worked_out(derivative: sp.Derivative) -> sp.Expr:
    """sympy leaves the slopes of re(x), im(x) and sign(x) in Abs(x).diff(x), unless it knows that x is real."""
    real = {symbol: sp.Dummy(real=True) for symbol in derivative.free_symbols if symbol.is_Symbol}
    return derivative.xreplace(real).doit().xreplace({dummy: symbol for symbol, dummy in real.items()})


def _whole_indices(node: sp.Expr, indices: Collection[sp.Expr]) -> tuple[int, ...]:
    if not all(index.is_Integer for index in indices):
        raise UnsupportedError(f"{node} is not supported: an index must be a whole number, or run in a finite Sum.")
    return tuple(map(int, indices))


def _terms(body: sp.Expr, index: sp.Expr, values: range) -> list[sp.Expr]:
    """An orthogonal polynomial stays whole: written out in powers, one of high degree would lose its digits."""
    polynomials, terms = body.atoms(*POLYNOMIALS), []
    for place in ({index: sp.Integer(k)} for k in values):
        whole = {call: call.func(*(part.xreplace(place) for part in call.args), evaluate=False) for call in polynomials}
        terms.append(body.xreplace(whole | place))
    return terms


class Unfolding:
    """Collects assignments in order, and notes the `free` symbols and arrays and the `extents` of their indices.

    What is `given` as an argument, such as a derivative, stays as it is.
    """

    def __init__(self, given: Collection[sp.Basic]) -> None:
        self.assignments: list[tuple[sp.Basic, sp.Expr]] = []
        self.free: dict[sp.Basic, None] = {}
        self.extents: dict[sp.Basic, list[int]] = {}
        self.holds_imaginary_unit = False
        self.matrices = Matrices(self.let)
        self._given, self._terms = given, 0
        self._assigned_matrices: set[sp.Basic] = set()
        self._seen: set[sp.Basic] = set()

    def let(self, value: sp.Expr) -> sp.Expr:
        if value.is_Atom or isinstance(value, MatrixElement) or (value.is_Mul and (-value).is_Symbol):
            return value
        self.assign(name := sp.Dummy(), value)
        return name

    def assign(self, target: sp.Basic, value: sp.Basic) -> None:
        if getattr(target, "is_Matrix", False):
            self._assigned_matrices.add(target)
            self.matrices.known[target] = self.matrices.named(self.matrices.entries(value))
            return
        self.visit(value)
        self._seen.add(target)
        self.assignments.append((target, value))

    def visit(self, root: sp.Basic) -> None:
        stack, seen = [root], self._seen
        while stack:
            node = stack.pop()
            if node in seen:
                continue
            seen.add(node)
            if node.is_Symbol and not isinstance(node, sp.Indexed):
                self.free[node] = None
            elif node in self._given and not isinstance(node, sp.Indexed | MatrixElement):
                continue
            elif type(node) in _PLAIN or node.is_Number:
                stack += node.args
            elif (value := self._value(node)) is not None and value != node:
                self.assign(node, value)
            elif isinstance(node, _BINDING):
                stack += node.free_symbols
            elif not isinstance(node, sp.Indexed | MatrixElement):
                self.holds_imaginary_unit |= node is sp.I
                stack += node.args

    def _value(self, node: sp.Basic) -> sp.Expr | None:
        match node:
            case sp.Indexed():
                return self._indexed(node)
            case MatrixElement():
                index = _whole_indices(node, node.args[1:])
                if isinstance(node.parent, sp.MatrixSymbol) and node.parent not in self._assigned_matrices:
                    self.free[node.parent] = None
                return self.matrices.entries(node.parent)[index]
            case sp.Trace():
                return sp.Add(*self.matrices.entries(node.arg).diagonal())
            case sp.Determinant():
                return self.matrices.inverted(self.matrices.entries(node.arg))[1]
            case sp.Sum() | sp.Product():
                return self._written_out(node)
            case sp.Derivative():
                return _worked_out(node)
            case sp.Subs() | sp.RootSum():
                return node.doit()
            case sp.hankel1() | sp.hankel2():
                return sp.besselj(*node.args) + (1 if node.func is sp.hankel1 else -1) * sp.I * sp.bessely(*node.args)
            case sp.Ynm() if node.args[0].is_Integer and node.args[1].is_Integer:
                return node.func(*node.args).expand(func=True)
            case sp.CRootOf() if not node.is_real:
                return node.eval_approx(30)
        if getattr(node, "is_Matrix", False) or isinstance(node, ARRAY_SYMBOLS):
            raise UnsupportedError(f"{node} is an array, which is not supported where a number belongs.")
        return None

    def _indexed(self, node: sp.Indexed) -> sp.Expr | None:
        index = _whole_indices(node, node.indices)
        sizes = node.base.shape or [sp.oo] * len(index)
        extent = self.extents.setdefault(node.base, [0] * len(index))
        if not len(index) == len(sizes) == len(extent) or any(
            k < 0 or (n.is_number and k >= n) for k, n in zip(index, sizes)
        ):
            raise UnsupportedError(f"{node} lies outside its array, whose indices start at 0.")
        self.free[node.base] = None
        extent[:] = [max(size, k + 1) for size, k in zip(extent, index)]
        return None

    def _written_out(self, node: sp.Sum | sp.Product) -> sp.Expr | None:
        """The outermost limits only: what is inside is visited in its turn."""
        *inner, (index, first, last) = node.limits
        if not (first.is_Integer and last.is_Integer):
            if node.free_symbols:
                raise UnsupportedError(
                    f"A {node.func.__name__} from {first} to {last} is not supported. Its limits must be whole numbers."
                )
            return None
        # sympy's sum from 5 to 2 is minus that from 3 to 4.
        values = range(first, last + 1) if first <= last + 1 else range(last + 1, first)
        self._terms += len(values)
        if self._terms > MOST_TERMS:
            raise LimitError(f"Sums and products may have {MOST_TERMS} terms in all.")
        body = node.func(node.function, *inner) if inner else node.function
        is_bound_again = any(index in part.variables for part in body.atoms(ExprWithLimits))
        terms = [body.subs(index, k) for k in values] if is_bound_again else _terms(body, index, values)
        if isinstance(node, sp.Sum):
            return sp.Add(*terms) if first <= last + 1 else -sp.Add(*terms)
        return sp.Mul(*terms) if first <= last + 1 else 1 / sp.Mul(*terms)
