"""`equivalent`: looks for a point where two formulas differ, and failing that for a proof that there is none."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import sympy as sp

from ufosym.algebra.comparison import Equation, Pair
from ufosym.algebra.containers import formulas_in, is_container, paired_entries
from ufosym.algebra.engine import Engine
from ufosym.algebra.equations import is_relation
from ufosym.algebra.inputs import read_container, read_formula
from ufosym.algebra.normal.transcendental import is_zero
from ufosym.algebra.rules import rule_index
from ufosym.algebra.simplification import simplified
from ufosym.algebra.terms.conversion import Reader
from ufosym.algebra.terms.facts import is_nonzero
from ufosym.algebra.terms.kinds import HYPERBOLIC_HEADS, TRIG_HEADS
from ufosym.algebra.terms.numbers import float_arithmetic
from ufosym.algebra.terms.reading import reader_for
from ufosym.algebra.terms.store import Store
from ufosym.algebra.terms.term import Term
from ufosym.algebra.unknowns import with_plain_unknowns
from ufosym.core.errors import UfosymError, UnsupportedError
from ufosym.core.routine import Routine
from ufosym.core.steps import inlined
from ufosym.core.trees import leaves_first, symbols_of
from ufosym.numerics.branches import cover_branches
from ufosym.numerics.intervals import Enclosure
from ufosym.numerics.multiprecision import context
from ufosym.numerics.ranges import Box, Ranges
from ufosym.numerics.sampling import Point, is_in_general_position, on_edges, scattered

_MOST_POINTS, _FEWEST_POINTS, _NODE_VISITS = 200, 52, 40_000
_FIRST_POINTS = 16
_PROOF_WORK, _PROOF_WORK_PER_NODE = 500_000, 50  # For the normal form.
_PROOF_NODES = 500  # The rules get no more work for a longer formula.
_MEROMORPHIC = {sp.Add, sp.Mul, sp.exp, *TRIG_HEADS, *HYPERBOLIC_HEADS}


@dataclass(frozen=True)
class Verdict:
    """True unless `status` is "different", in which case `counterexample` maps each symbol to a number.

    `values` are the two formulas' values there, with NaN for one that is not real. `points` counts the points compared.
    For containers, `entry` has the indices or keys that lead to the entries that differ.
    """

    status: Literal["proved", "sampled", "different"]
    counterexample: dict[sp.Symbol, Any] | None = None
    values: tuple[Any, Any] | None = None
    points: int = 0
    entry: tuple[Any, ...] = ()

    def __bool__(self) -> bool:
        return self.status != "different"

    def __repr__(self) -> str:
        if self.values is not None:
            place = ", ".join(f"{symbol} = {value}" for symbol, value in (self.counterexample or {}).items())
            where = "".join(f"[{str(key).strip('()')}]" for key in self.entry)
            where = (where and f" in entry {where}") + (place and f" at {place}")
            return f"False: different{where}: {self.values[0]} and {self.values[1]}"
        return (
            "True: proved"
            if self.status == "proved"
            else f"True: equal at high precision on {self.points} sampled points"
        )


def equivalent(a: Any, b: Any, ranges: Ranges | None = None) -> Verdict:
    """Whether two formulas have the same values on the ranges, or two equations the same solutions.

    A formula has sympy's value, which can be real though a part is not. They differ if one is real on a stretch
    where the other is not. Isolated holes, as in x/x, are overlooked, and floats are allowed their rounding error.
    An unknown function such as q(t), and each of its derivatives, counts as one more variable.

    Parameters
    ----------
    a, b : text, sympy expression, equation, Routine or fitted model
        Or matrices, arrays, dicts, sets, lists or vectors of them, which are compared entry by entry.
    ranges : dict from symbol or name to (low, high)
        Where to compare them. A symbol's own assumptions count too.

    Returns
    -------
    Verdict
        True or false, with the grounds or a counterexample.

    Examples
    --------
    >>> equivalent("sin(x)^4 - cos(x)^4", "-cos(2*x)")
    True: proved
    >>> equivalent("sqrt(x^2)", "x").status, bool(equivalent("sqrt(x^2)", "x", {"x": (0, 5)}))
    ('different', True)
    """
    a, b = (_as_trees(formula) for formula in (a, b))
    given = [tree for side in (a, b) for tree in formulas_in(side) if isinstance(tree, sp.Basic)]
    known = [symbol for tree in given for symbol in read_formula(tree).atoms(sp.Symbol)]
    (a, first_box), (b, second_box) = (read_container(side, ranges, known) for side in (a, b))
    return _compare_containers(a, b, first_box | second_box)


def _as_trees(formula: Any) -> Any:
    """A model or a routine as the tree of its output, or as a tuple of several."""
    if hasattr(formula, "expr_") or isinstance(formula, Routine):
        formula = read_formula(formula)
        formula = read_formula(inlined(formula)) if isinstance(formula, Routine) else formula
        return formula[0] if isinstance(formula, tuple) and len(formula) == 1 else formula
    return formula


def _compare_containers(a: Any, b: Any, box: Box) -> Verdict:
    """The first verdict that is false, or else the weakest."""
    verdicts: dict[tuple[sp.Basic, sp.Basic], Verdict] = {}
    for place, first, second in paired_entries(a, b):
        if all(isinstance(side, set | frozenset | sp.FiniteSet) for side in (first, second)):
            first, second = (sp.Tuple(*sorted(side, key=sp.default_sort_key)) for side in (first, second))
            verdict = _compare_sets(first, second, box)
        elif is_container(first) or is_container(second):
            return Verdict("different", None, (_shape(first), _shape(second)), entry=place)
        else:
            verdict = verdicts.get((first, second)) or _compare_formulas(first, second, box)
        if not verdict:
            return replace(verdict, entry=place)
        verdicts[first, second] = verdict
    sampled = [verdict for verdict in verdicts.values() if verdict.status == "sampled"]
    return min(sampled or verdicts.values(), key=lambda verdict: verdict.points, default=Verdict("proved"))


def _shape(value: Any) -> str:
    if not is_container(value):
        return "one formula"
    if hasattr(value, "keys"):
        return f"the keys {list(value.keys())}"
    return f"a {type(value).__name__} of shape {getattr(value, 'shape', None) or (len(formulas_in(value)),)}"


def _compare_sets(a: sp.Tuple, b: sp.Tuple, box: Box) -> Verdict:
    weakest = Verdict("proved")
    for own, others in ((a, b), (b, a)):
        for member in own:
            verdict = next(filter(None, (_compare_containers(member, other, box) for other in others)), None)
            if verdict is None:
                return Verdict(
                    "different", None, (member, "no such member") if own is a else ("no such member", member)
                )
            weakest = verdict if verdict.status == "sampled" else weakest
    return weakest


def _compare_formulas(a: sp.Basic, b: sp.Basic, box: Box) -> Verdict:
    if a == b:
        return Verdict("proved")
    a, b, unknowns = with_plain_unknowns(a, b, box, partial(proves, keeps_complex=True))
    verdict = _compare_plain_formulas(a, b, box)
    if not verdict.counterexample:
        return verdict
    return replace(verdict, counterexample={unknowns.get(key, key): u for key, u in verdict.counterexample.items()})


def _compare_plain_formulas(a: sp.Basic, b: sp.Basic, box: Box) -> Verdict:
    symbols = symbols_of(a, b)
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


def proves(a: sp.Expr, b: sp.Expr, box: Box, up_to_a_factor: bool = False, keeps_complex: bool = False) -> bool:
    """Whether exact algebra shows the two to be equal wherever both have a value."""
    try:
        with float_arithmetic():
            read = Reader(Store(box)) if keeps_complex else reader_for(box, a, b)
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
    term.store.work_limit = term.store.work + _PROOF_WORK + _PROOF_WORK_PER_NODE * term.size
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
    equations, short = (Equation(a, symbols), Equation(b, symbols)), (simplified(a, box), simplified(b, box))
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
