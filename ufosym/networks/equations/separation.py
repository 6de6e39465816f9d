"""`separate`: a formula as a sum, a product, a function of a sum, or a short sum of products."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from numbers import Integral

import sympy as sp

from ufosym.algebra import simplify_on_domain
from ufosym.core.errors import LimitError, SettingError, check_choice
from ufosym.core.trees import size
from ufosym.networks.equations.budget import expansion_size
from ufosym.networks.equations.calls import Names, function_of
from ufosym.networks.equations.checking import agree, points, values_at
from ufosym.networks.equations.coefficients import collected, expanded
from ufosym.networks.equations.elementary import antiderivative, invert, like, peel, tidy
from ufosym.networks.equations.reading import read_formula, symbol_in
from ufosym.networks.equations.typesetting import latex, latex_lines
from ufosym.syntax.numbers import without_decimals

LARGEST_FORMULA = 1000
_MOST_EXPANDED_TERMS, _HIGHEST_FACTORED = 2000, 30
_U = sp.Dummy("u", real=True)
Parts = dict[sp.Symbol, sp.Expr]
Found = tuple[sp.Expr, list[Parts]]  # The outer function in _U, and the terms.


@dataclass(frozen=True)
class Separation:
    """`outer` of the sum of `terms`. A term is the product of its values, each a function of one variable.

    `form` is "sum", "product", "function of a sum" or "sum of products". The identity holds where the formula is real
    and `domain` is true: x*y, say, is exp(log(x) + log(y)) only for positive x and y.
    """

    form: str
    outer: sp.Lambda
    terms: tuple[Parts, ...]
    domain: sp.Basic = sp.true

    @property
    def parts(self) -> Parts:
        """The one function of each variable, in every form but a sum of products."""
        if self.form == "sum of products":
            raise SettingError("A sum of products has several functions of each variable: read `terms`.")
        return {variable: part for term in self.terms for variable, part in term.items()}

    @property
    def expr(self) -> sp.Expr:
        return self.outer(sp.Add(*(sp.Mul(*term.values()) for term in self.terms)))

    def _repr_latex_(self) -> str:
        terms = (r"\,".join(rf"\left[{latex(part)}\right]" for part in term.values()) for term in self.terms)
        lines = [" + ".join(terms)]
        if not self.outer.is_identity:
            outer = rf"k({latex(self.outer.variables[0])}) = {latex(self.outer.expr)}"
            lines = [rf"k\left({lines[0]}\right)", outer]
        return latex_lines(lines + [rf"\text{{where }} {latex(self.domain)}"] * (self.domain is not sp.true))


def _rewritings(expr: sp.Expr, *rewrites: Callable[[sp.Expr], sp.Expr]) -> Iterator[sp.Expr]:
    if expansion_size(expr) <= _MOST_EXPANDED_TERMS:
        yield from (rewrite(expr) for rewrite in rewrites)


def _sorted_out(expr: sp.Expr, operation: type, variables: Sequence[sp.Symbol]) -> Parts | None:
    """The arguments of a sum or a product by variable, if none holds two. Constants go to the first."""
    parts: dict[sp.Symbol, list[sp.Expr]] = {variable: [] for variable in variables}
    for argument in operation.make_args(expr):  # type: ignore[attr-defined]
        present = [variable for variable in variables if argument.has(variable)]
        if len(present) > 1:
            return None
        parts[(present or variables)[0]].append(argument)
    return {variable: operation(*arguments) for variable, arguments in parts.items()}


def _anchor(expr: sp.Expr, variables: Sequence[sp.Symbol], *nonzero: sp.Expr) -> Parts | None:
    """A plain point at which the formula is real, and the others given are real and not zero."""
    parameters = next(points(expr.free_symbols - set(variables), 1))
    levels = [[sp.S(level)] * len(variables) for level in (0, 1, sp.S.Half, 2)]
    for level in [*levels, *([sp.Rational(k + 1, scale) for k in range(len(variables))] for scale in (1, 7, 31))]:
        point = dict(zip(variables, level))
        if values_at([expr, *nonzero], point | parameters):
            # Rounding hides a root or a pole, as of tan(pi*x), which exact substitution shows.
            values = values_at([part.xreplace(point) for part in (expr, *nonzero)], parameters)
            if values and all(values[1:]):
                return point
    return None


def _section(expr: sp.Expr, variable: sp.Symbol, anchor: Parts) -> sp.Expr:
    return expr.xreplace({other: value for other, value in anchor.items() if other != variable})


def _split(
    expr: sp.Expr, operation: type, variables: Sequence[sp.Symbol], *rewrites: Callable[[sp.Expr], sp.Expr]
) -> Iterator[Parts]:
    """The parts of a sum or a product: as written, as rewritten, and as sections through one point."""
    if parts := _sorted_out(expr, operation, variables):
        yield parts
    sections = None
    if anchor := _anchor(expr, variables, *[expr] * (operation is sp.Mul)):
        undo = -expr.xreplace(anchor) if operation is sp.Add else 1 / expr.xreplace(anchor)
        sections = {v: operation(_section(expr, v, anchor), *[undo] * bool(k)) for k, v in enumerate(variables)}
        rebuilt = operation(*sections.values())
        if not (agree(expr, rebuilt, variables) or agree(expr, rebuilt)):
            return  # Then no rewriting will split it, and those are slow.
    yield from filter(None, (_sorted_out(form, operation, variables) for form in _rewritings(expr, *rewrites)))
    if sections:
        yield sections


def _as_sum(expr: sp.Expr, variables: Sequence[sp.Symbol]) -> Iterator[Found]:
    for parts in _split(expr, sp.Add, variables, sp.expand, lambda e: sp.expand(e, force=True)):
        yield _U, [{variable: part} for variable, part in parts.items()]


def _as_product(expr: sp.Expr, variables: Sequence[sp.Symbol]) -> Iterator[Found]:
    for parts in _split(expr, sp.Mul, variables, _factored, lambda e: sp.expand_power_base(e, force=True)):
        yield _U, [parts]


def _factored(expr: sp.Expr) -> sp.Expr:
    is_low = all(abs(power.exp) <= _HIGHEST_FACTORED for power in expr.atoms(sp.Pow) if power.exp.is_Number)
    return sp.factor(sp.expand(expr)) if is_low else expr


def _as_function_of_sum(expr: sp.Expr, variables: Sequence[sp.Symbol]) -> Iterator[Found]:
    outer, inner = _U, expr
    while layer := peel(inner, variables, _U):
        outer, inner = outer.xreplace({_U: layer[0]}), layer[1]
    for _, terms in itertools.islice(_as_sum(inner, variables), 1):
        yield outer, terms
    for found, terms in _by_slopes(inner, variables):
        yield outer.xreplace({_U: found}), terms


def _by_slopes(expr: sp.Expr, variables: Sequence[sp.Symbol]) -> Iterator[Found]:
    """If F = k(p(x) + q(y)), then F_x/F_y = p'(x)/q'(y). Integrating gives p and q, and then one section gives k."""
    slopes = {variable: expr.diff(variable) for variable in variables}
    if size(expr) > 200 or (anchor := _anchor(expr, variables, *slopes.values())) is None:
        return
    first, rates = variables[0], {}
    for v in variables:
        other = variables[1] if v == first else first
        rates[v] = _section(slopes[v] / slopes[other], v, anchor) * slopes[other].xreplace(anchor)
    if not all(agree(slopes[v] * rates[first], slopes[first] * rates[v], variables) for v in variables[1:]):
        return
    rates = {v: simplify_on_domain(rate) for v, rate in rates.items()}
    unit = sp.factor(rates[first]).as_independent(first, as_Add=False)[0]
    parts: Parts = {v: antiderivative(simplify_on_domain(rate / unit), v) for v, rate in rates.items()}
    if any(part is None for part in parts.values()):
        return
    if all(part.could_extract_minus_sign() for part in parts.values()):
        parts = {variable: -part for variable, part in parts.items()}
    total = sp.Add(*parts.values())
    for point, v in itertools.product([_anchor(expr + total, variables), anchor], variables):
        if point and (inverse := invert(_section(total, v, point), v, _U)) is not None:
            outer = simplify_on_domain(tidy(_section(expr, v, point).xreplace({v: inverse})))
            yield outer, [{variable: part} for variable, part in parts.items()]


def _as_sum_of_products(expr: sp.Expr, variables: Sequence[sp.Symbol], most: int) -> Iterator[Found]:
    for form in _rewritings(expr, expanded, lambda e: expanded(sp.expand(e, force=True))):
        if (terms := _lowest_rank(form, variables, most)) is not None:
            yield _U, terms
    written = [_sorted_out(term, sp.Mul, variables) for term in sp.Add.make_args(expr)]
    if all(written) and len(written) <= most:
        yield _U, [term for term in written if term]


def _lowest_rank(expr: sp.Expr, variables: Sequence[sp.Symbol], most: int) -> list[Parts] | None:
    """Factors the table of coefficients between the first variable and the others, then goes on with those."""
    first, others = variables[0], variables[1:]
    if most < 1:
        return None
    if not others:
        return [{first: expr}]
    rows: dict[sp.Expr, list[sp.Expr]] = {}
    for term in sp.Add.make_args(expr):
        if term.has(sp.Add):
            above, below = term.as_numer_denom()
            term = above / sp.factor(below)
        weight, key = term.as_independent(first, as_Add=False)
        if key.has(*others):
            return None
        rows.setdefault(key, []).append(weight)
    table = [collected(sp.Add(*row), others) for row in rows.values()]
    columns = sorted(set().union(*table), key=sp.default_sort_key)
    left, right = sp.Matrix([[row.get(key, 0) for key in columns] for row in table]).rank_decomposition()
    terms: list[Parts] = []
    for k, (factor, rest) in enumerate(zip(sp.Matrix([list(rows)]) * left, right * sp.Matrix(columns)), 1):
        if (later := _lowest_rank(rest, others, most - len(terms) - (left.cols - k))) is None:
            return None
        terms += [{first: factor} | term for term in later]
    return terms


_FORMS = {
    "sum": _as_sum,
    "product": _as_product,
    "function of a sum": _as_function_of_sum,
}


def separate(
    expr: sp.Expr | str,
    variables: Sequence[sp.Symbol | str] | None = None,
    *,
    form: str | None = None,
    max_terms: int = 8,
) -> Separation | None:
    """Write a formula with functions of one variable each, or return None where no such form is found.

    Other symbols than `variables` are parameters. The forms are tried in the order "sum", "product",
    "function of a sum" and "sum of products", unless `form` names one.

    >>> found = separate("(x + y)/(1 - x*y)")
    >>> found.outer, found.parts
    (Lambda(u, tan(u)), {x: atan(x), y: atan(y)})
    """
    given = read_formula(expr)
    forms = _FORMS | {"sum of products": lambda expr, inside: _as_sum_of_products(expr, inside, max_terms)}
    if not isinstance(max_terms, Integral) or max_terms < 1:
        raise SettingError(f"max_terms must be a whole number of at least 1, not {max_terms!r}.")
    if form is not None:
        check_choice("form", form, forms)
    if size(given) > LARGEST_FORMULA:
        raise LimitError(f"The formula has more than {LARGEST_FORMULA} nodes.")
    variables = [variables] if isinstance(variables, str | sp.Symbol) else variables
    chosen = sorted(given.free_symbols, key=str) if variables is None else [symbol_in(given, v) for v in variables]
    if not (chosen := [variable for variable in dict.fromkeys(chosen) if given.has(variable)]):
        raise SettingError(f"{given} holds none of the variables.")
    real = {symbol: symbol if symbol.is_real else sp.Dummy(symbol.name, real=True) for symbol in given.free_symbols}
    target, inside = without_decimals(given).xreplace(real), [real[variable] for variable in chosen]
    for name in [form] if form else forms:
        partial = None
        for outer, terms in forms[name](target, inside):
            domain = _domain(target, outer, terms, inside)
            if domain is sp.true:
                return _published(given, Separation(name, function_of([_U], outer), tuple(terms)), real)
            if domain is not None and partial is None:
                partial = Separation(name, function_of([_U], outer), tuple(terms), domain)
        if partial:
            return _published(given, partial, real)
    return None


def _domain(target: sp.Expr, outer: sp.Expr, terms: list[Parts], variables: Sequence[sp.Symbol]) -> sp.Basic | None:
    """Where the parts give the formula: everywhere, wherever they are real, for positive variables, or None."""
    total = sp.Add(*(sp.Mul(*term.values(), evaluate=False) for term in terms), evaluate=False)
    with sp.evaluate(False):  # Or exp(log(x)) would pass for x, where x is negative.
        rebuilt = outer.xreplace({_U: total})
    if agree(target, rebuilt, covering=True):
        return sp.true
    roots = [power.base >= 0 for power in total.atoms(sp.Pow) if power.exp.is_Rational and not power.exp.is_Integer]
    real = sp.And(*(log.args[0] > 0 for log in total.atoms(sp.log)), *roots)
    if agree(target, rebuilt):
        return real if real is not sp.true else sp.And(*(variable > 0 for variable in variables))
    return sp.And(real, *(variable > 0 for variable in variables)) if agree(target, rebuilt, variables) else None


def _published(given: sp.Expr, found: Separation, real: Parts) -> Separation:
    """The same over the caller's symbols, and with decimals if the caller wrote any."""
    back = {new: old for old, new in real.items()} | {_U: sp.Symbol(Names(map(str, real)).fresh(["u"]))}

    def shown(part: sp.Expr) -> sp.Expr:
        return like(given, part).xreplace(back)

    terms = tuple({back[variable]: shown(part) for variable, part in term.items()} for term in found.terms)
    return Separation(found.form, function_of([back[_U]], shown(found.outer.expr)), terms, found.domain.xreplace(back))
