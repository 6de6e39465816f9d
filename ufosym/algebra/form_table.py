"""`forms`: the different equal forms of a formula, side by side."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import sympy as sp

from ufosym.algebra.expansion import expanded
from ufosym.algebra.inputs import read_expression, read_formula
from ufosym.algebra.normal.kernels import in_simpler_kernels
from ufosym.algebra.normal.polynomials import multiply_out, split_fraction
from ufosym.algebra.normal.rational import factored
from ufosym.algebra.normal.transcendental import hyperbolic_as_exponentials, trig_as_exponentials
from ufosym.algebra.simplification import simplified, simplify
from ufosym.algebra.terms import kinds
from ufosym.algebra.terms.conversion import Reader, write
from ufosym.algebra.terms.numbers import float_arithmetic
from ufosym.algebra.terms.reading import Values
from ufosym.algebra.terms.store import Store
from ufosym.algebra.terms.term import Term
from ufosym.algebra.terms.traversal import memoized, transform
from ufosym.core.building import MPMATH_LOCK
from ufosym.core.display import latex, latex_words
from ufosym.core.errors import LimitError, SettingError, UnsupportedError, suggestion
from ufosym.core.routine import is_readable
from ufosym.core.trees import size
from ufosym.numerics.ranges import Box, Ranges

_WORK = 400_000  # For each form. One that needs more is left out.
_HIGHEST_HORNER_DEGREE = 60  # Deeper nests pass the limits of sympy's printers.
_LARGEST_SPLIT_FRACTION, _MOST_SPLIT_SYMBOLS = 120, 5  # sympy's partial fractions take minutes on more.
_LONGEST_TEXT = 100


class Forms(Mapping[str, sp.Expr]):
    """From the name of each form that applies to its formula. Pick one as `table["factored"]` or `table.factored`.

    It shows as a table, typeset in Jupyter, in which forms that came out the same share a row. `table[0]` picks by row.
    """

    def __init__(self, found: dict[str, sp.Expr]) -> None:
        self._found = found

    def __getitem__(self, key: str | int) -> sp.Expr:
        if isinstance(key, int):
            return list(self._rows())[key]
        name = self._name(key)
        if name not in self._found:
            raise KeyError(f"No form {key!r} applies. There are: {', '.join(self)}.{suggestion(str(key), self)}")
        return self._found[name]

    def _name(self, key: str) -> str | None:
        return next((name for name in self._found if name.lower() == str(key).lower().replace("_", " ")), None)

    def __getattr__(self, name: str) -> sp.Expr:
        if name.startswith("_"):
            raise AttributeError(name)
        try:
            return self[name]
        except KeyError as error:
            raise AttributeError(*error.args) from None

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *(name.lower().replace(" ", "_") for name in self)]

    def __iter__(self) -> Iterator[str]:
        return iter(self._found)

    def __len__(self) -> int:
        return len(self._found)

    def _rows(self) -> dict[sp.Expr, list[str]]:
        rows = defaultdict(list)
        for name, expr in self._found.items():
            rows[expr].append(name)
        return rows

    def __repr__(self) -> str:
        rows = [("", "form", "nodes", "operations", "")]
        for k, (expr, names) in enumerate(self._rows().items()):
            text = str(expr) if is_readable(expr) else "..."
            text = text if len(text) <= _LONGEST_TEXT else text[:_LONGEST_TEXT] + "..."
            rows.append((str(k), ", ".join(names), str(size(expr)), str(sp.count_ops(expr)), text))
        width = max(len(row[1]) for row in rows)
        return "\n".join(
            f"{k:1} {name:{width}} {nodes:>6} {ops:>10}  {text}".rstrip() for k, name, nodes, ops, text in rows
        )

    def _repr_latex_(self) -> str:
        lines = [r" & \text{form} & \text{nodes} & \text{operations} & \\ \hline"]
        for k, (expr, names) in enumerate(self._rows().items()):
            shown = rf"\displaystyle {latex(expr)}" if is_readable(expr) else latex_words("too long to show")
            lines.append(
                rf"{k} & {latex_words(', '.join(names))} & {size(expr)} & {sp.count_ops(expr)} & {shown} \\[1ex]"
            )
        return "$$\\begin{array}{rlrrl}\n" + "\n".join(lines) + "\n\\end{array}$$"


def forms(expr: Any, ranges: Ranges | None = None, *, variable: Any = None) -> Forms:
    """The equal forms of a formula that apply, each with its size, and each ready to pick.

    They are: shortest, factored, expanded, collected, Horner, partial fractions, exponentials, and sines and cosines.

    Parameters
    ----------
    expr : text, sympy expression or fitted model
    ranges : dict from symbol or name to (low, high)
        Where the forms must hold.
    variable : symbol, name or a part such as sin(x)
        What to collect, nest and split by. By default it is a derivative if there is one, and else the part of the
        highest degree.

    Returns
    -------
    Forms
        A mapping from names to formulas, which shows as a table.

    Examples
    --------
    >>> table = forms("(x^2 + 3*x + 2)/(x^2 + 4*x + 3)")
    >>> table.factored, table["partial fractions"]
    ((x + 2)/(x + 3), 1 - 1/(x + 3))
    """
    tree, box = read_expression(expr, ranges)
    if not isinstance(tree, sp.Expr) or not tree.is_commutative or tree.is_Matrix:
        raise UnsupportedError(f"forms takes one formula, not {type(tree).__name__}. Pass an entry or a side.")
    chosen = None if variable is None else read_formula(variable, symbols=tree.free_symbols)
    if chosen is not None and not tree.has(chosen):
        raise SettingError(f"The formula has no variable {chosen}.")
    found = {"shortest": simplify(tree, box)}
    for name, make in _MAKERS.items():
        # A form that is too large, or that has no meaning for this formula, is left out.
        with float_arithmetic(), suppress(ArithmeticError, LimitError, RecursionError):
            if (form := make(_Subject(found["shortest"], box, chosen))) is not None:
                found[name] = form
    return Forms(found)


class _Subject:
    """The shortest form of the formula as a term, and the variable to arrange it by."""

    def __init__(self, shortest: sp.Expr, box: Box, variable: sp.Expr | None) -> None:
        self.box, self.read = box, Reader(Store(box))
        self.read.store.work_limit = _WORK
        self.term, self._variable = self.read(shortest), variable

    @property
    def sides(self) -> tuple[Term, Term]:
        """The numerator and the denominator, multiplied out."""
        above, below = split_fraction(factored(self.term))
        return multiply_out(above), multiply_out(below)

    @property
    def variable(self) -> Term:
        if self._variable is not None:
            return self.read(self._variable)
        above, below = self.sides
        degrees = Counter[Term]()
        for part in (*above.parts, *below.parts):
            for base, e in part.powers:
                if base.deep & kinds.SYMBOL and type(e) is int and base.head is not sp.exp:
                    degrees[base] = max(degrees[base], e)

        def rank(base: Term) -> tuple:
            """Between equals, x, t and s are likelier to be the variable than a, b and c."""
            return isinstance(base.head, sp.Derivative), degrees[base], str(write(base))

        return max(degrees, key=rank, default=self.term.store.zero)

    def coefficients(self, polynomial: Term) -> dict[Term, Term]:
        """By the factors that hold the variable, what multiplies them, in its shortest form."""
        store, variable, groups = polynomial.store, self.variable, defaultdict(list)
        for part in polynomial.parts:
            varying = store.monomial(1, tuple(pair for pair in part.powers if variable in _parts(pair[0])))
            groups[varying].append(part / varying)
        return {
            key: self.read(simplified(write(store.add(parts)), self.box, Values.COMPLEX))
            for key, parts in groups.items()
        }


@memoized
def _parts(term: Term) -> frozenset[Term]:
    return frozenset([term]).union(*map(_parts, term.children))


def _collected(subject: _Subject) -> sp.Expr | None:
    above, below = (
        side.store.add([power * coefficient for power, coefficient in subject.coefficients(side).items()])
        for side in subject.sides
    )
    return write(above / below) if any(side.kind == kinds.SUM for side in subject.sides) else None


def _horner(subject: _Subject) -> sp.Expr | None:
    x, nests, highest = subject.variable, [], 0
    for side in subject.sides:
        coefficients = subject.coefficients(side)
        if not all(
            base is x and type(e) is int and e <= _HIGHEST_HORNER_DEGREE
            for key in coefficients
            for base, e in key.powers
        ):
            return None
        by_degree = sorted(
            ((dict(key.powers).get(x, 0), c) for key, c in coefficients.items()), key=lambda pair: -pair[0]
        )
        nest, degree = x.store.zero, by_degree[0][0]
        highest = max(highest, degree * (len(by_degree) > 1))
        for lower, coefficient in by_degree:
            nest, degree = nest * x ** (degree - lower) + coefficient, lower
        nests.append(nest * x**degree)
    return write(nests[0] / nests[1]) if highest > 1 else None


def _partial_fractions(subject: _Subject) -> sp.Expr | None:
    x, (above, below) = subject.variable, subject.sides
    fraction, unknown = write(above / below), sp.Dummy()
    if below.kind != kinds.SUM or x not in _parts(below) or size(fraction) > _LARGEST_SPLIT_FRACTION:
        return None
    fraction = fraction.xreplace({write(x): unknown})
    if len(fraction.free_symbols) > _MOST_SPLIT_SYMBOLS or not fraction.is_rational_function(unknown):
        return None
    with MPMATH_LOCK, suppress(sp.BasePolynomialError, NotImplementedError):
        if sp.degree(sp.fraction(fraction)[1], unknown) <= _HIGHEST_HORNER_DEGREE // 4:
            split = sp.apart(fraction, unknown).xreplace({unknown: write(x)})
            return split if split.is_Add else None
    return None


def _rewritten(term: Term, change: Callable[[Term], Term]) -> sp.Expr:
    return write(multiply_out(transform(term, lambda node: change(node) if node.kind == kinds.CALL else node)))


def _as_exponentials(call: Term) -> Term:
    return trig_as_exponentials(call) if call.surface & kinds.TRIG else hyperbolic_as_exponentials(call)


def _in_exponentials(subject: _Subject) -> sp.Expr | None:
    if not subject.term.deep & (kinds.TRIG | kinds.HYPERBOLIC):
        return write(subject.term) if subject.term.deep & kinds.EXP else None
    return _rewritten(subject.term, _as_exponentials)


def _in_sines_and_cosines(subject: _Subject) -> sp.Expr | None:
    form = _rewritten(
        subject.term, lambda call: in_simpler_kernels(call) if call.surface & (kinds.TRIG | kinds.EXP) else call
    )
    return form if form.has(sp.sin, sp.cos) else None


_MAKERS: dict[str, Callable[[_Subject], sp.Expr | None]] = {
    "factored": lambda subject: write(factored(subject.term)),
    "expanded": lambda subject: expanded(write(subject.term), subject.box),
    "collected": _collected,
    "Horner": _horner,
    "partial fractions": _partial_fractions,
    "exponentials": _in_exponentials,
    "sines and cosines": _in_sines_and_cosines,
}
