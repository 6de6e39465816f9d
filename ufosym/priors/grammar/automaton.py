"""The many ways to write one formula, as a lazy automaton over tokens."""

import math
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

import sympy as sp


class Bracket(NamedTuple):
    """An opening bracket. What it holds is written from the state `inside`, and ends with a closing one."""

    inside: int


Token = str | float | Bracket
Part = str | float | tuple[Any, ...]  # A token, or (a function that gives the ways to write something, *arguments).
Ways = Iterator[tuple[float, tuple[Part, ...]]]  # Each with its cost, which is 0 for the plainest.
END = ("", 0)
_PROGRESS = 1.5  # What a name takes off the cost, so that a text that is going well is followed to its end.


def _bracketed(*parts: Part) -> Part:
    return (Bracket, *parts)


def _picks(parts: tuple[sp.Expr, ...]) -> Iterator[tuple[float, sp.Expr, tuple[sp.Expr, ...]]]:
    """(cost, any one part, the others). A number at the front is not passed over just for the progress."""
    detour = 0.3 + _PROGRESS * any(part.is_number for part in parts[:1])
    return ((detour * bool(k), part, parts[:k] + parts[k + 1 :]) for k, part in enumerate(parts))


def _sum(expr: sp.Expr) -> Ways:
    terms = tuple(sorted(sp.Add.make_args(expr), key=lambda term: not term.is_number))
    yield 0, ((_terms, terms, True),)
    if not terms[0].is_number:
        yield 1, ((_terms, (sp.S.Zero, *terms), True),)
    yield 1, (_bracketed((_sum, expr)),)


def _terms(terms: tuple[sp.Expr, ...], first: bool) -> Ways:
    if not terms:
        yield 0, ()
    for cost, term, others in _picks(terms):
        negative = term.as_coeff_Mul()[0].is_negative
        yield cost + 0.1 * negative, ("+",) * (not first) + ((_product, term), (_terms, others, False))
        if negative:
            yield cost, ("-", (_product, -term), (_terms, others, False))
    if len(terms) > 1 and not first:
        yield 1, ("+", _bracketed((_terms, terms, True)))
        yield 1.1, ("-", _bracketed((_terms, tuple(-term for term in terms), True)))


def _product(term: sp.Expr) -> Ways:
    factors = tuple(factor for factor in sp.Mul.make_args(term) if not factor.is_number)
    weight = sp.Mul(*(factor for factor in sp.Mul.make_args(term) if factor.is_number))
    if weight == 1 and factors:
        yield 0, ((_factors, factors, True),)
    yield float(weight == 1 and bool(factors)), ((_factors, (weight, *factors), True),)
    yield 1, (_bracketed((_product, term)),)


def _is_divisor(factor: sp.Expr) -> bool:
    return bool(factor.exp.is_Number and factor.exp < 0 if factor.is_Pow else factor.is_Rational and factor.p == 1)


def _factors(factors: tuple[sp.Expr, ...], first: bool) -> Ways:
    if not factors:
        yield 0, ()
    for cost, factor, others in _picks(factors):
        rest, divides = (_factors, others, False), _is_divisor(factor)
        yield cost + 0.4 * (divides and factor.is_Pow), ("*",) * (not first) + ((_power, factor, "*"), rest)
        if divides:
            yield cost + 0.5 * first, (1.0,) * first + ("/", (_power, 1 / factor, "/"), rest)
    if len(factors) > 1 and not first:
        yield 1, ("*", _bracketed((_factors, factors, True)))


def _power(factor: sp.Expr, joint: str) -> Ways:
    """`joint` is the operator before it, which joins the parts of a whole power too."""
    if not factor.is_Pow or factor.is_number:
        yield 0, ((_operand, factor),)
        if not factor.is_number:
            yield 1, ((_operand, factor), "^", 1.0)
        return
    base, exponent = (_operand, factor.base), factor.exp
    yield 0.1, (base, "^", (_operand, exponent))
    yield 1, (_bracketed((_factors, (factor,), True)),)
    if not exponent.is_number:
        yield 1, ("exp", _bracketed((_sum, sp.expand_mul(exponent * sp.log(factor.base), deep=False))))
    if exponent.is_Number and float(exponent) == 0.5:
        yield 0, ("sqrt", _bracketed((_sum, factor.base)))
    if exponent.is_Integer and 1 < exponent <= 8:
        lower, repeats = (_power, factor.base ** (exponent - 1), joint), _PROGRESS * len(factor.base.free_symbols)
        yield 0.5 + repeats, (base, joint, lower)


def _operand(expr: sp.Expr) -> Ways:
    is_call = isinstance(expr, sp.Function | sp.Max | sp.Min) and not isinstance(expr, sp.Piecewise)
    if expr.is_number or expr.is_Symbol:
        yield 0, (float(expr) if expr.is_number else expr.name,)
    elif is_call:
        given = expr.args[:1] if isinstance(expr, sp.Heaviside) else expr.args  # The value at zero goes unsaid.
        arguments = [part for argument in given for part in (",", (_sum, argument))][1:]
        yield 0, (type(expr).__name__.lower(), _bracketed(*arguments))
        if isinstance(expr, sp.Max) and len(expr.args) == 2 and expr.args[0] == 0:
            yield 0, ("hinge", _bracketed((_sum, expr.args[1])))
    yield float(expr.is_number or expr.is_Symbol or is_call), (_bracketed((_sum, expr)),)


class Spellings:
    """A state is what is still to be written up to the next closing bracket: a part, and the state after it.

    Terms and factors come in any order, with or without brackets and neutral numbers. Negative powers may be
    divisions, whole powers products, and u**v may be exp(v*log(u)).
    """

    def __init__(self, expr: sp.Expr) -> None:
        self._links: list[tuple[Part, int]] = [END]
        self._states: dict[tuple[Part, int], int] = {}
        self._ways = cache(lambda part: list(part[0](*part[1:])))
        self.moves: Callable[[int], dict[tuple[Token, int], float]] = cache(self._moves)
        self.start = self._before(((_sum, expr),), 0)

    def __len__(self) -> int:
        return len(self._links)

    def _before(self, parts: tuple[Part, ...], state: int) -> int:
        for part in reversed(parts):
            link = (part, state)
            state = self._states.setdefault(link, len(self._links))
            self._links += [link] * (state == len(self._links))
        return state

    def _moves(self, state: int) -> dict[tuple[Token, int], float]:
        """The cost of each (next token, state after it). The move END ends the text."""
        part, after = self._links[state]
        if not isinstance(part, tuple):
            return {(part, after): -_PROGRESS * (isinstance(part, str) and part not in "+-*/^),")}
        if part[0] is Bracket:
            return {(Bracket(self._before((*part[1:], ")"), 0)), after): 0.0}
        moves: dict[tuple[Token, int], float] = {}
        for cost, parts in self._ways(part):
            for move, more in self.moves(self._before(parts, after)).items():
                moves[move] = min(cost + more, moves.get(move, math.inf))
        return moves
