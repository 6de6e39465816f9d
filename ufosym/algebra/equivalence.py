"""`equivalent`: looks for a point where two formulas differ, and failing that for a proof that there is none."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import sympy as sp

from ufosym.algebra.comparison import Equation, Pair
from ufosym.algebra.engine import Engine
from ufosym.algebra.equations import is_relation
from ufosym.algebra.inputs import read_expression, read_formula
from ufosym.algebra.normal.transcendental import is_zero
from ufosym.algebra.rules import rule_index
from ufosym.algebra.simplification import simplify
from ufosym.algebra.terms.facts import is_nonzero
from ufosym.algebra.terms.kinds import HYPERBOLIC_HEADS, TRIG_HEADS
from ufosym.algebra.terms.numbers import float_arithmetic
from ufosym.algebra.terms.reading import reader_for
from ufosym.algebra.terms.store import Term
from ufosym.core.errors import UfosymError, UnsupportedError
from ufosym.core.trees import leaves_first, symbols_of
from ufosym.numerics.branches import cover_branches
from ufosym.numerics.intervals import Enclosure
from ufosym.numerics.multiprecision import context
from ufosym.numerics.ranges import Box, Ranges, read_ranges
from ufosym.numerics.sampling import Point, is_in_general_position, on_edges, scattered

_MOST_POINTS, _FEWEST_POINTS, _NODE_VISITS = 200, 52, 40_000
_FIRST_POINTS = 16
_PROOF_WORK, _PROOF_NODES = 300_000, 500  # A longer formula gets no more work for its proof.
_MEROMORPHIC = {sp.Add, sp.Mul, sp.exp, *TRIG_HEADS, *HYPERBOLIC_HEADS}


@dataclass(frozen=True)
class Verdict:
    """True unless `status` is "different", in which case `counterexample` maps each symbol to a number.

    `values` are the two formulas' values there, with NaN for one that is not real. `points` counts the points compared.
    """

    status: Literal["proved", "sampled", "different"]
    counterexample: dict[sp.Symbol, Any] | None = None
    values: tuple[Any, Any] | None = None
    points: int = 0

    def __bool__(self) -> bool:
        return self.status != "different"

    def __repr__(self) -> str:
        if self.values is not None:
            place = ", ".join(f"{symbol} = {value}" for symbol, value in (self.counterexample or {}).items())
            return f"False: different{place and ' at ' + place}: {self.values[0]} and {self.values[1]}"
        return (
            "True: proved"
            if self.status == "proved"
            else f"True: equal at high precision on {self.points} sampled points"
        )


def equivalent(a: Any, b: Any, ranges: Ranges | None = None) -> Verdict:
    """Whether two formulas have the same values on the ranges, or two equations the same solutions.

    A formula has sympy's value, which can be real though a part is not. They differ if one is real on a stretch
    where the other is not. Isolated holes, as in x/x, are overlooked.
    Floats are allowed their rounding error.

    >>> equivalent("sin(x)^4 - cos(x)^4", "-cos(2*x)")
    True: proved
    >>> equivalent("sqrt(x^2)", "x").status, bool(equivalent("sqrt(x^2)", "x", {"x": (0, 5)}))
    ('different', True)
    """
    given = [read_expression(formula, ranges)[0] for formula in (a, b) if not isinstance(formula, str)]
    known = [symbol for tree in given for symbol in tree.atoms(sp.Symbol)]
    a, b = (read_formula(f, ranges, known) if isinstance(f, str) else given.pop(0) for f in (a, b))
    symbols = symbols_of(a, b)
    box = read_ranges(ranges, symbols)
    if a == b:
        return Verdict("proved")
    if a.func is sp.Eq and b.func is sp.Eq and is_relation(a) and is_relation(b):
        return _compare_equations(a, b, symbols, box)
    if not all(isinstance(tree, sp.Expr) and tree.is_commutative for tree in (a, b)):
        raise UnsupportedError(
            f"Expected two formulas or two equations, not {type(a).__name__} and {type(b).__name__}."
        )
    try:
        pair = Pair(a, b, symbols, via_complex=True)
    except UnsupportedError as error:
        if proves(a, b, box):
            return Verdict("proved")
        raise UnsupportedError(f"No proof was found, and sampling is not possible. {error}") from None
    points = _points(pair, symbols, box)
    verdict = _compare_values(pair, itertools.islice(points, _FIRST_POINTS))
    is_proved = bool(verdict) and proves(a, b, box)
    if verdict and not (is_proved and verdict.points and _gaps(a, box) == _gaps(b, box)):  # A proof ignores domains.
        verdict = _compare_values(pair, itertools.chain(points, _in_branches(a, b, symbols, box)), verdict.points)
    return _finish(verdict, bool(verdict) and is_proved)


def _gaps(expr: sp.Expr, box: Box) -> set[sp.Basic]:
    """The parts that may leave the formula with no value on a stretch. An analytic one has only isolated holes."""
    enclosure, analytic, found = Enclosure(box), set[sp.Basic](), set()
    for part in leaves_first(expr):
        is_smooth = part.func in _MEROMORPHIC or (part.is_Pow and part.exp.is_Integer)
        if not part.args or (is_smooth and analytic.issuperset(part.args)):
            analytic.add(part)
        elif isinstance(part, sp.Piecewise):  # What its branches lack says nothing of the whole.
            return set() if enclosure(expr).defined else {expr}
        elif isinstance(part, sp.Expr) and not (part.is_Add or part.is_Mul or enclosure(part).defined):
            found.add(part)
    return found


def _finish(verdict: Verdict, is_proved: bool) -> Verdict:
    if is_proved:
        return Verdict("proved", points=verdict.points)
    if verdict and not verdict.points:
        raise UfosymError(
            "No proof was found, and no point to compare the formulas at. Give ranges where they are real."
        )
    return verdict


def proves(a: sp.Expr, b: sp.Expr, box: Box, up_to_a_factor: bool = False) -> bool:
    """Whether exact algebra shows the two to be equal wherever both have a value."""
    try:
        with float_arithmetic():
            read = reader_for(box, a, b)
            first, second = read(a), read(b)
            if not up_to_a_factor and _is_provably_zero(first - second):
                return True
            engine = Engine(read.store, rule_index(), min(first.size + second.size, _PROOF_NODES))
            first, second = engine.best(first).term, engine.best(second).term
            if up_to_a_factor:
                ratio = engine.best(first / second).term
                return is_nonzero(ratio) and all(is_nonzero(base) for base, _ in ratio.powers)
            return _is_provably_zero(engine.best(first - second).term)
    except (ArithmeticError, RecursionError):
        return False


def _is_provably_zero(term: Term) -> bool:
    term.store.work_limit = term.store.work + _PROOF_WORK
    try:
        return is_zero(term)
    except ArithmeticError:
        return False


def _points(pair: Pair, symbols: list[sp.Symbol], box: Box) -> Iterator[tuple[Point, bool]]:
    """Each with whether it is in general position, where a missing value shows a stretch and not a hole."""
    count = max(_FEWEST_POINTS, min(_MOST_POINTS, _NODE_VISITS // len(pair.evaluator.nodes))) if symbols else 1
    landmarks, is_generic = pair.landmarks(), not any(symbol.is_integer for symbol in symbols)
    yield from ((point, is_generic) for point in scattered(symbols, box, count - count // 4, landmarks=landmarks))
    yield from ((point, False) for point in on_edges(symbols, box, count // 4, landmarks))


def _in_branches(a: sp.Expr, b: sp.Expr, symbols: list[sp.Symbol], box: Box) -> Iterator[tuple[Point, bool]]:
    for point in cover_branches([a, b], symbols, box).points:
        yield point, is_in_general_position(point, symbols)


def _plain(value: Any) -> Any:
    """A Python number, or a sympy one where a double would overflow or underflow."""
    if value is None or value.imag:
        return float("nan") if value is None else complex(value)
    return float(value) if not value or abs(context().mag(value)) < 1000 else sp.Float(str(value), 17)


def _compare_values(pair: Pair, points: Iterator[tuple[Point, bool]], agreed: int = 0) -> Verdict:
    for point, is_generic in points:
        if found := pair.difference(point, is_generic):
            return Verdict("different", point, (_plain(found[0]), _plain(found[1])), agreed)
        agreed += found is not None
    return Verdict("sampled", points=agreed)


def _compare_equations(a: sp.Eq, b: sp.Eq, symbols: list[sp.Symbol], box: Box) -> Verdict:
    """Solves each equation along lines through the box, and tries the solutions in the other."""
    equations, short = (Equation(a, symbols), Equation(b, symbols)), (simplify(a, box), simplify(b, box))
    points, agreed = [point for point, _ in _points(Pair(a.lhs - a.rhs, b.lhs - b.rhs, symbols), symbols, box)], 0
    points += cover_branches([a, b], symbols, box).points
    for own, symbol in itertools.product((0, 1), symbols[:6]):
        # Simplifying turns a double root, at which no sign changes, into a simple one.
        solved = Equation(short[own], symbols) if short[own].func is sp.Eq else equations[own]
        for root in itertools.islice(solved.roots(symbol, points), 6):
            if equations[1 - own].fails_at(root, symbol, is_rounded=(a, b)[own].has(sp.Float)):
                place = {key: _plain(value) for key, value in root.items()}
                return Verdict("different", place, (own == 0, own == 1), agreed)
            agreed += 1
    a, b = short
    is_proved = a == b or (a.func is b.func is sp.Eq and proves(a.lhs - a.rhs, b.lhs - b.rhs, box, up_to_a_factor=True))
    return _finish(Verdict("sampled", points=agreed), is_proved)
