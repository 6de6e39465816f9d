"""From sympy trees to terms and back. sympy's slow automatic evaluation is skipped where it would do nothing."""

from bisect import bisect
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from typing import Any

import sympy as sp
from mpmath.libmp import prec_to_dps, to_float, to_str
from sympy.core.function import Application, AppliedUndef
from sympy.functions.elementary.piecewise import ExprCondPair

from ufosym.algebra.terms import kinds
from ufosym.algebra.terms.kinds import CALL, EVEN, NUMBER, ODD, PRODUCT, SUM
from ufosym.algebra.terms.numbers import Number, tidy
from ufosym.algebra.terms.store import Store
from ufosym.algebra.terms.term import Term, sign_balance
from ufosym.algebra.terms.traversal import memoized
from ufosym.core.building import MPMATH_LOCK, SYMPY_ORDER, build, evalf
from ufosym.core.trees import as_float, size
from ufosym.syntax.limits import call_is_too_large
from ufosym.syntax.shields import assemble

_DOUBLE_BITS, _AS_FLOAT_BITS, _MOST_FLOAT_BITS = 53, 60, 90
COMPLEX_HEADS = {sp.re, sp.im, sp.conjugate, sp.arg}
_CONDITIONS = (sp.Rel, sp.And, sp.Or, sp.Not)
_SINGLE_VALUED = {sp.exp, *kinds.TRIG_HEADS, *kinds.HYPERBOLIC_HEADS}
_HEADS_SYMPY_KEEPS = {*_SINGLE_VALUED, *kinds.INVERSE_HEADS, *kinds.INVERSE_HYPERBOLIC_HEADS, sp.log, sp.Abs, sp.erf}
_MOST_COMPARED, _DEEPEST_EVALUATED = 6, 4
_MOST_SORTED_DIRECTLY = 40
_PLAIN = {"commutative": True}


class NotAlgebraic(ArithmeticError):
    """A tree that the laws of real arithmetic do not govern: it holds an infinity, or factors that do not commute."""


@lru_cache(maxsize=4096)
def _symbol_flags(symbol: sp.Symbol) -> int:
    if symbol.assumptions0 == _PLAIN:
        return kinds.SYMBOL
    is_complex = symbol.is_extended_real is False or (symbol.is_complex and not symbol.is_real)
    return kinds.SYMBOL | kinds.ASSUMED | (kinds.NONREAL if is_complex else 0)


def _is_complex(expr: sp.Basic) -> bool:
    if expr.is_Symbol:
        return bool(_symbol_flags(expr) & kinds.NONREAL)
    if expr.is_Pow:
        return bool(expr.base.is_Number and expr.exp.is_Number and expr.base < 0 and expr.exp % 1)
    return expr is sp.I


def distinct_parts(*trees: sp.Basic) -> list[sp.Basic]:
    """Each object in the trees once. It goes by identity, which is much quicker than sympy's hashing and comparing."""
    found, pending = {}, list(trees)
    while pending:
        node = pending.pop()
        if id(node) not in found:
            found[id(node)] = node
            pending += node.args
    return list(found.values())


def _has_part(expr: sp.Basic, test: Callable[[sp.Basic], bool]) -> bool:
    return any(map(test, distinct_parts(expr)))


def holds_imaginary(expr: sp.Basic) -> bool:
    """Whether it has I, a root of a negative number, or a symbol that is declared complex."""
    return _has_part(expr, _is_complex)


def holds_complex(expr: sp.Basic) -> bool:
    """Whether the formula is about complex numbers, so that its complex values count too."""
    return _has_part(expr, lambda node: type(node) in COMPLEX_HEADS or _is_complex(node))


def _may_leave_the_reals(node: sp.Basic) -> bool:
    if node.is_Pow:
        return not node.exp.is_Integer
    is_known = isinstance(node, sp.Function) and not isinstance(node, AppliedUndef)
    return (
        node.func not in kinds.REAL_ON_REALS
        if is_known
        else _is_complex(node) or isinstance(node, sp.CRootOf | sp.RootSum)
    )


class Reader:
    """Reads trees into one store. With `infer_signs`, the argument of a root or logarithm counts as not negative."""

    def __init__(self, store: Store, infer_signs: bool = False) -> None:
        self.store, self.infer_signs = store, infer_signs
        self.known: dict[int, tuple[Term, int, sp.Basic]] = {}  # The tree is kept so that its id stays its own.

    def __call__(self, expr: sp.Basic) -> Term:
        return self.read(expr)[0]

    def read(self, expr: sp.Basic) -> tuple[Term, int, sp.Basic]:
        entry = self.known.get(id(expr))
        if entry is None:
            term, nodes = self._branch(expr) if expr.args else (self._leaf(expr), 1)
            if term.source is None and nodes == term.size and _is_as_planned(term, expr):
                term.source = expr
            entry = self.known[id(expr)] = term, nodes, expr
        return entry

    def _leaf(self, expr: sp.Basic) -> Term:
        store = self.store
        if expr.is_Rational:
            return store.number(expr.p if expr.q == 1 else Fraction(expr.p, expr.q))
        if expr.is_Float:
            return self._float(expr)
        if expr is sp.E:
            return store.call(sp.exp, store.one)
        if expr.is_Number or expr is sp.zoo or (isinstance(expr, sp.Expr) and not expr.is_commutative):
            raise NotAlgebraic
        if expr.is_Symbol:
            return store.atom(expr, _symbol_flags(expr))
        flags = kinds.NONREAL if expr is sp.I else kinds.CONSTANT if expr.is_NumberSymbol else kinds.SYMBOL
        return store.atom(expr, flags)

    def _float(self, expr: sp.Float) -> Term:
        if expr._prec > _MOST_FLOAT_BITS or abs(expr._mpf_[2]) > 100_000:  # Merging would lose its digits.
            return self.store.atom(expr, kinds.SYMBOL)
        self.store.float_bits = max(self.store.float_bits, expr._prec)
        double = to_float(expr._mpf_, rnd="n")
        is_double = expr._prec <= _AS_FLOAT_BITS and 1e-300 < abs(double) < 1e300
        return self.store.number(
            tidy(Decimal(repr(double) if is_double else to_str(expr._mpf_, prec_to_dps(expr._prec))))
        )

    def _branch(self, expr: sp.Basic) -> tuple[Term, int]:
        store, head = self.store, expr.func
        if head is sp.Piecewise:
            return self._piecewise(expr)
        if not (head is sp.Add or head is sp.Mul or head is sp.Pow or _is_plain_call(expr)):
            return self._opaque(expr)
        entries = [self.read(argument) for argument in expr.args]
        args, nodes = [entry[0] for entry in entries], 1 + sum([entry[1] for entry in entries])
        if head is sp.Add:
            return store.add(args), nodes
        if head is sp.Mul:
            return store.multiply(args), nodes
        if (head is sp.re or head is sp.conjugate or head is sp.im) and not args[0].deep & store.complex_flags:
            return store.zero if head is sp.im else args[0], nodes
        is_root = head is sp.Pow and args[1].kind == NUMBER and args[1].coefficient % 1
        if self.infer_signs and (head is sp.log or is_root):
            store.nonnegative.add(args[0].rest if args[0].coefficient > 0 else args[0])
        return store.call(head, *args), nodes

    def _opaque(self, expr: sp.Basic) -> tuple[Term, int]:
        if (
            not isinstance(expr, sp.Expr)
            or not expr.is_commutative
            or expr.is_Order
            or isinstance(expr, sp.AccumBounds)
        ):
            raise NotAlgebraic
        is_complex = _has_part(expr, _is_complex if self.store.real_parts else _may_leave_the_reals)
        term = self.store.atom(expr, kinds.SYMBOL | kinds.ASSUMED | (kinds.NONREAL if is_complex else 0), size(expr))
        return term, term.size

    def _piecewise(self, expr: sp.Piecewise) -> tuple[Term, int]:
        branches = Reader(self.store)  # A branch says nothing about signs outside it.
        try:
            args = [branches(part) for pair in expr.args for part in pair.args]
        except ArithmeticError:
            return self._opaque(expr)
        return self.store.call(sp.Piecewise, *args), size(expr)


def _is_plain_call(expr: sp.Basic) -> bool:
    if expr.func in kinds.HEAD_FLAGS or isinstance(expr, _CONDITIONS):
        return True
    return (
        isinstance(expr, Application)
        and all(isinstance(part, sp.Expr) for part in (expr, *expr.args))
        and expr.is_commutative
    )


def write(term: Term) -> sp.Basic:
    if term.source is None:
        with MPMATH_LOCK:
            term.source = _WRITERS[term.kind](term)
    return term.source


def _write_number(term: Term) -> sp.Expr:
    value, bits = term.coefficient, term.store.float_bits
    if type(value) is not Decimal:
        return sp.Integer(value) if type(value) is int else sp.Rational(value.numerator, value.denominator)
    if bits > _AS_FLOAT_BITS or not -300 < value.adjusted() < 300:
        return sp.Float(str(value), precision=max(bits, _AS_FLOAT_BITS))
    double = float(value)
    return sp.Float(double) if bits == _DOUBLE_BITS and float(f"{double:.15g}") == double else as_float(double)


def _in_sympy_order(parts: list[sp.Expr]) -> list[sp.Expr]:
    """Comparing trees is slow. A long sum's products are first sorted by the ranks of their factors, which are few."""
    if len(parts) > _MOST_SORTED_DIRECTLY:
        products = [part for part in parts if part.is_Mul]
        factors = {id(factor): factor for part in products for factor in part.args}
        ranks = {id(factor): k for k, factor in enumerate(sorted(factors.values(), key=SYMPY_ORDER))}
        products.sort(key=lambda part: (len(part.args), [ranks[id(factor)] for factor in part.args]))
        others = sorted((part for part in parts if not part.is_Mul), key=SYMPY_ORDER)
        split = bisect(others, SYMPY_ORDER(products[0]), key=SYMPY_ORDER) if products else 0
        return others[:split] + products + others[split:]
    return sorted(parts, key=SYMPY_ORDER)


def _join(operation: Any, number: sp.Expr | None, others: list[sp.Expr], evaluate: bool) -> sp.Expr:
    numbers = [] if number is None else [number]
    if evaluate:
        return build(operation, *numbers, *others)
    return operation._from_args(numbers + _in_sympy_order(others), is_commutative=True)


def _is_as_planned(term: Term, expr: sp.Basic) -> bool:
    """False if sympy turned the term into another kind, which may merge with its neighbours."""
    if term.kind == PRODUCT:
        return expr.is_Mul if len(term.powers) > 1 or term.coefficient != 1 else expr.is_Pow
    if term.kind == NUMBER:
        return expr.is_Float if term.surface & kinds.FLOAT else expr.is_Rational
    return term.kind == kinds.ATOM or expr.func is (sp.Add if term.kind == SUM else term.head)


def _write_sum(term: Term) -> sp.Expr:
    number = next((write(part) for part in term.args if part.kind == NUMBER), None)
    parts = [part for part in term.args if part.kind != NUMBER]
    others = [write(part) for part in parts]
    return _join(sp.Add, number, others, not all(map(_is_as_planned, parts, others)))


def _write_product(term: Term) -> sp.Expr:
    store, factors = term.store, []
    # Assumptions change only roots and powers of calls, such as Abs(x)**2.
    has_powers = any(type(e) is not int or (e != 1 and base.kind == CALL) for base, e in term.powers)
    evaluate = bool(term.deep & kinds.NONREAL or (has_powers and term.deep & kinds.ASSUMED))
    for base, exponent in term.powers:
        written = write(base)
        evaluate |= base.kind == NUMBER or base.head is sp.Pow or not _is_as_planned(base, written)
        if exponent != 1 and base.kind == kinds.ATOM and type(exponent) is int:  # The same few recur in a polynomial.
            known = store.memo[_write_product]
            if (base, exponent) not in known:
                known[base, exponent] = build(sp.Pow, written, sp.Integer(exponent))
            written = known[base, exponent]
        elif exponent != 1:
            power = written, write(store.number(exponent))
            written = (
                build(sp.Pow, *power) if evaluate or not base.deep & kinds.SYMBOL else sp.Pow(*power, evaluate=False)
            )
        factors.append(written)
    return _join(sp.Mul, None if term.coefficient == 1 else write(store.number(term.coefficient)), factors, evaluate)


def _write_call(term: Term) -> sp.Basic:
    head, args = term.head, [write(argument) for argument in term.args]
    if head is sp.Abs and term.deep & kinds.SYMBOL and not term.deep & kinds.ASSUMED:  # sympy would bring in re(x).
        return head(-args[0] if _sympy_flips(term.args[0]) else args[0], evaluate=False)
    if (
        head in COMPLEX_HEADS and term.deep & kinds.SYMBOL
    ):  # sympy takes a plain symbol for complex, and would split it.
        return head(*args, evaluate=False)
    if term.deep & kinds.SYMBOL and (head is sp.acot or (head in kinds.TRIG_HEADS and term.args[0].head is sp.acot)):
        return head(*args, evaluate=False)  # sympy would change the value at 0, or add a pole there.
    if (
        head is sp.Pow and term.args[0] is term.store.zero and term.deep & kinds.SYMBOL
    ):  # sympy makes 0**-x into zoo**x.
        return head(*args, evaluate=False)
    if head in _HEADS_SYMPY_KEEPS and _sympy_keeps(head, term.args[0]):
        return head(*args, evaluate=False)
    if head is not sp.Pow and any(call_is_too_large(head.__name__, argument) for argument in args):
        return head(*args, evaluate=False)
    try:
        if head is sp.Piecewise:
            args = [ExprCondPair(*pair) for pair in zip(args[::2], args[1::2])]
        return assemble(head, args) if _is_heavy(term) else build(head, *args)
    except (ValueError, TypeError):  # Max and the comparisons refuse a constant that turned out not to be real.
        raise NotAlgebraic from None


@memoized
def _nesting(term: Term) -> int:
    return (term.kind == CALL) + max(map(_nesting, term.children), default=0)


def _is_heavy(call: Term) -> bool:
    """sympy compares all pairs of the arguments of Max, and takes exponential time over a nest of functions."""
    has_many = call.surface & kinds.EXTREME and len(call.args) > _MOST_COMPARED
    return bool(call.deep & kinds.SYMBOL) and (has_many or _nesting(call) > _DEEPEST_EVALUATED)


def _sympy_keeps(head: Any, u: Term) -> bool:
    if (
        u.deep & (kinds.SYMBOL | kinds.ASSUMED | kinds.NONREAL) != kinds.SYMBOL
        or u.surface & kinds.CONSTANT
        or u.kind == CALL
    ):
        return False
    return not ((head in ODD or head in EVEN) and _sympy_flips(u))


def _sympy_flips(u: Term) -> bool:
    """The store's convention for signs is sympy's, but for some sums with as many negative terms as positive."""
    if u.kind != SUM or sign_balance(u):
        return False
    is_simple = sum(part.kind != NUMBER for part in u.args) == 1 and not u.surface & (kinds.DENOMINATOR | kinds.EXP)
    return not is_simple and write(u).could_extract_minus_sign()


_WRITERS = {NUMBER: _write_number, SUM: _write_sum, PRODUCT: _write_product, CALL: _write_call}


def evaluated(term: Term) -> Term:
    """A call as sympy's automatic evaluation leaves it, which knows the special values of its functions."""
    value = build(term.head, *map(write, term.args))
    return term if value.func is term.head or holds_imaginary(value) else Reader(term.store)(value)


def numeric_value(term: Term) -> Number:
    """The value of a term without symbols, as a float."""
    value = evalf(write(term), 30)
    if not value.is_Float:
        raise NotAlgebraic
    return tidy(Decimal(str(value)))
