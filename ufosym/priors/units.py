"""Physical units: which formulas are dimensionally consistent, and the same problem over dimensionless groups."""

import math
import re
import unicodedata
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
import sympy as sp

from ufosym.core.errors import SettingError, suggestion
from ufosym.core.trees import as_float, size
from ufosym.fitting.linear import solve
from ufosym.numerics.evaluation import evaluate
from ufosym.search.problem import Problem

_LONGEST_UNIT = 200
_TOWER = re.compile(r"(\*\*|\^)[^a-zA-Z]*(\*\*|\^)|(\*\*|\^)[\s(+-]*(\d{3}|[\d.]+e)")  # pint would compute 9^9^9.
_BASES_TRIED = 40


class _Unit(NamedTuple):
    """A value v in this unit is (v + offset) * factor in base units."""

    powers: dict[str, float]
    factor: float = 1.0
    offset: float = 0.0


def _plain_spelling(text: str) -> str:
    """pint refuses the signs for ohm and kelvin, and passes over a typeset minus, so that m^−1 would be m.

    >>> _plain_spelling("kg m⁻³"), _plain_spelling("m s−1"), _plain_spelling("℃")
    ('kg m^-3', 'm s^-1', '°C')
    """
    text = re.sub("[⁺⁻]?[⁰¹²³⁴⁵⁶⁷⁸⁹]+", r"^\g<0>", text.replace("º", "°").replace("˚", "°"))
    text = unicodedata.normalize("NFKC", text).translate(str.maketrans("−–‐∕⁄÷", "---///"))
    return re.sub(r"(?<=[^\W\d])(?<![\d.][eE])(?=-\d)", "^", text)


def _read_unit(name: str, unit: Any) -> _Unit:
    if find_spec("pint") is None:
        raise ImportError("units needs pint: pip install 'ufosym[units]'")
    import pint

    text = "" if unit is None else _plain_spelling(str(unit))
    if len(text) > _LONGEST_UNIT or _TOWER.search(text):
        raise SettingError(f"The unit of {name!r} is too long, or has too large a power: {text[:40]!r}.")
    registry = pint.get_application_registry()
    try:
        parsed = registry.parse_units(text)
        zero, one, two = (
            float(registry.Quantity(value, parsed).to_base_units().magnitude) for value in (0.0, 1.0, 2.0)
        )
    except Exception as error:  # pint's parser raises many kinds.
        raise SettingError(f"The unit of {name!r}, {text!r}, is not one that pint knows: {error}") from None
    if not math.isclose(two - one, one - zero, rel_tol=1e-9):
        raise SettingError(f"The unit of {name!r}, {text!r}, is logarithmic. Convert the column, or call it ''.")
    offset = float(f"{zero / (one - zero):.10g}")
    return _Unit(dict(parsed.dimensionality), float(f"{one - zero:.12g}") if offset else one, offset)


def _conversion(factor: float) -> sp.Expr:
    """Exact where it is a simple number, as for kilometres or degrees."""
    decade = sp.Integer(10) ** round(math.log10(factor))
    options = [decade, sp.Rational(factor).limit_denominator(3600), sp.pi / 180, 180 / sp.pi, 2 * sp.pi]
    return next((option for option in options if math.isclose(option, factor, rel_tol=1e-11)), as_float(factor))


class _Inconsistent(Exception):
    pass


@dataclass(frozen=True)
class Dimensions:
    """Tests formulas in which numbers are dimensionless. With no `wanted` dimension, any one will do."""

    of: dict[sp.Symbol, np.ndarray]
    wanted: np.ndarray | None

    def __call__(self, expr: sp.Expr) -> bool:
        try:
            found = self._dimension(expr)
        except _Inconsistent:
            return False
        return self.wanted is None or expr == 0 or bool(np.abs(found - self.wanted).max(initial=0) < 1e-9)

    def _common(self, dimensions: list[Any]) -> Any:
        if any(np.abs(other - dimensions[0]).max(initial=0) > 1e-9 for other in dimensions[1:]):
            raise _Inconsistent
        return dimensions[0] if dimensions else 0.0

    def _dimension(self, node: sp.Basic) -> Any:
        if not node.args:
            return self.of.get(node, 0.0)
        if node.is_Mul:
            return sum(map(self._dimension, node.args))
        if node.is_Pow and node.exp.is_number:
            return float(node.exp) * self._dimension(node.base)
        if isinstance(node, sp.Piecewise):
            for _, condition in node.args:
                self._dimension(condition)
            return self._common([self._dimension(value) for value, _ in node.args if value != 0])
        parts = [self._dimension(part) for part in node.args if part != 0]  # Zero has every dimension.
        if isinstance(node, sp.Add | sp.Abs | sp.Max | sp.Min | sp.Mod):
            return self._common(parts)
        self._common(parts if node.is_Relational or isinstance(node, sp.sign | sp.atan2) else [0.0, *parts])
        return 0.0


@dataclass(frozen=True)
class Restated:
    """A change of variables: y = scale * formula + shift, with each new symbol standing for its definition."""

    definitions: dict[sp.Symbol, sp.Expr]
    scale: sp.Expr
    shift: sp.Expr
    positive: tuple[sp.Symbol, ...]
    own_test: Callable[[sp.Expr], bool] | None
    original_test: Callable[[sp.Expr], bool] | None

    def _plainly(self, expr: sp.Expr) -> sp.Expr:
        return self.scale * expr.xreplace(self.definitions) + self.shift

    def admits(self, expr: sp.Expr) -> bool:
        if self.own_test is not None and not self.own_test(expr):
            return False
        return self.original_test is None or self.original_test(self._plainly(expr))

    def restore(self, expr: sp.Expr, tidy: bool = False) -> sp.Expr:
        """The formula over the table's own columns. `tidy` tries to cancel what the groups brought in."""
        plain = self._plainly(expr)
        if not tidy or size(plain) > 80:
            return plain
        known = {symbol: sp.Dummy(symbol.name, positive=True) for symbol in self.positive}
        signed = plain.xreplace(known)
        forms = (sp.expand_mul(signed, deep=False), sp.together(signed), sp.together(signed, deep=True))
        options = [plain, *(form.xreplace({dummy: symbol for symbol, dummy in known.items()}) for form in forms)]
        return min(
            (form for form in options if self.original_test is None or self.original_test(form)),
            key=size,
            default=plain,
        )

    def problem(self, original: Problem) -> Problem:
        """The problem over the new symbols, with weights that keep its loss the same."""
        data, symbols = original.data, tuple(self.definitions)
        same = symbols == data.symbols == tuple(self.definitions.values())
        X = data.X if same else evaluate(list(self.definitions.values()), data.symbols, data.X)
        codes = {data.symbols[column]: count for column, count in data.categories.items()}
        categories = {k: codes[symbol] for k, symbol in enumerate(symbols) if symbol in codes}
        data = replace(data, X=X, y=data.y - float(self.shift), symbols=symbols, categories=categories)
        if self.scale != 1:
            data = original.likelihood.divided(data, evaluate(self.scale, original.data.symbols, original.data.X))
        return replace(
            original,
            data=data,
            guesses=original.guesses if same and self.shift == 0 else (),
            admissible=self.admits if self.own_test or self.original_test else None,
        )


class Units:
    """The units of a table's columns and target, and of any unknown constants that the user names.

    >>> m, v = sp.symbols("m v")
    >>> units = Units({"m": "kg", "v": "m/s", "E": "J"}, (m, v), ["E"], "E")
    >>> units.dimensions(m * v**2 / 2), units.dimensions(m * v), units.dimensions(m * v**2 + 1)
    (True, False, False)
    """

    def __init__(
        self,
        units: Mapping[Any, Any],
        symbols: Sequence[sp.Symbol],
        targets: Collection[str],
        target: str,
        categorical: Collection[str] = (),
    ) -> None:
        given = dict.fromkeys(categorical, "") | {str(name): unit for name, unit in units.items()}
        columns = [symbol.name for symbol in symbols]
        if target not in given and "y" in given and "y" not in columns:
            target = "y"
        spare = [name for name in given if name not in (*columns, *targets, target)]
        for name in (*columns, target):
            if name not in given:
                kind, hint = "the target" if name == target else "column", suggestion(name, spare)
                raise SettingError(f"units has no entry for {kind} {name!r}. Use '' for a pure number.{hint}")
        self.symbols, self.constants = tuple(symbols), tuple(map(sp.Symbol, spare))
        self.units = {symbol: _read_unit(symbol.name, given[symbol.name]) for symbol in self.symbols}
        self.units |= {
            symbol: _read_unit(symbol.name, given[symbol.name])._replace(offset=0.0) for symbol in self.constants
        }
        self.target = _read_unit(target, given[target])
        kinds = sorted({kind for unit in (*self.units.values(), self.target) for kind in unit.powers})
        self._powers = {
            key: np.array([unit.powers.get(kind, 0.0) for kind in kinds], float) for key, unit in self.units.items()
        }
        self._wanted = np.array([self.target.powers.get(kind, 0.0) for kind in kinds], float)
        reachable = self._exponents(list(self.units), self._wanted) is not None
        self.dimensions = Dimensions(self._powers, self._wanted if reachable else None)

    def _exponents(self, basis: list[sp.Symbol], wanted: np.ndarray) -> np.ndarray | None:
        """The powers of the basis whose product has the wanted dimension."""
        matrix = np.array([self._powers[symbol] for symbol in basis]).reshape(len(basis), len(wanted)).T
        exponents = solve(matrix, wanted) if matrix.size else np.zeros(len(basis))
        return exponents if np.allclose(matrix @ exponents, wanted, atol=1e-9) else None

    def _absolute(self, symbol: sp.Symbol) -> sp.Expr:
        """A temperature counts from absolute zero. The value of an unknown constant goes into the fitted numbers."""
        offset = self.units[symbol].offset
        return sp.S.One if symbol in self.constants else symbol + as_float(offset) if offset else symbol

    def _restated(self, problem: Problem, definitions: dict, scale: sp.Expr, test: Dimensions | None) -> Restated:
        positive = tuple(symbol for symbol, low in zip(problem.data.symbols, problem.data.X.min(axis=0)) if low > 0)
        shift = -as_float(self.target.offset) if self.target.offset else sp.S.Zero
        return Restated(definitions, scale, shift, positive, test, problem.admissible)

    def over_columns(self, problem: Problem) -> Restated:
        """The search over the columns themselves, in which inconsistent formulas are turned away."""
        definitions = {symbol: self._absolute(symbol) for symbol in self.symbols}
        return self._restated(problem, definitions, sp.S.One, self.dimensions)

    def checking(self, problem: Problem) -> Problem:
        """The problem as it is, with inconsistent formulas turned away."""
        if self.constants or self.target.offset or any(unit.offset for unit in self.units.values()):
            raise SettingError("With a grammar, units can hold neither named constants nor a scale such as degC.")
        return self.over_columns(problem).problem(problem)

    def _product(self, basis: list[sp.Symbol], unit: _Unit, powers: np.ndarray) -> sp.Expr | None:
        """The product of powers of the basis that has this unit."""
        exponents = self._exponents(basis, powers)
        if exponents is None:
            return None
        parts = [(symbol, Fraction(power).limit_denominator(60)) for symbol, power in zip(basis, exponents.tolist())]
        factor = math.prod(self.units[symbol].factor ** float(power) for symbol, power in parts) / unit.factor
        known = not any(power and symbol in self.constants for symbol, power in parts)
        factors = (self._absolute(symbol) ** sp.Rational(power) for symbol, power in parts)
        return sp.Mul(_conversion(factor) if known else 1, *factors)

    def _bases(self, problem: Problem) -> list[list[sp.Symbol]]:
        """Sets of quantities with independent dimensions, none of which is ever zero. Positive ones come first."""
        offsets = np.array([self.units[symbol].offset for symbol in self.symbols])
        low, high = problem.data.X.min(axis=0) + offsets, problem.data.X.max(axis=0) + offsets
        rng, bases = np.random.default_rng(0), {}
        for _ in range(_BASES_TRIED):
            order = sorted(rng.permutation(len(low)), key=lambda k: low[k] <= 0)
            basis: list[sp.Symbol] = []
            for symbol in (*self.constants, *(self.symbols[k] for k in order if low[k] > 0 or high[k] < 0)):
                if self._exponents(basis, self._powers[symbol]) is None:
                    basis.append(symbol)
            bases[frozenset(basis)] = basis
        return list(bases.values())

    def over_groups(self, problem: Problem) -> Restated | None:
        """The search over Buckingham's dimensionless groups, where there are fewer columns and every formula is
        consistent. None if the columns cannot make the target's unit, or make it only by dividing by zero.
        """
        rows = slice(None, None, max(len(problem.data.y) // 500, 1))
        X, y, options = problem.data.X[rows], problem.data.y[rows] + self.target.offset, []
        for basis in self._bases(problem):
            scale = self._product(basis, self.target, self._wanted)
            others = [symbol for symbol in self.units if symbol not in basis and symbol not in self.constants]
            units = [self._product(basis, self.units[symbol], self._powers[symbol]) for symbol in others]
            if scale is None or None in units:
                continue
            groups = [self._absolute(symbol) / unit for symbol, unit in zip(others, units)]
            values = evaluate([*groups, scale], problem.data.symbols, X)
            if np.isfinite(values).all() and (values[:, -1].min() > 0 or not problem.likelihood.needs_positive_y):
                # Simple groups are best, and then the scale that explains most of y.
                spread = np.std(np.log(np.abs(y / values[:, -1])[y != 0])) if y.any() else 0.0
                options.append((sum(map(size, [*groups, scale])) + 4 * spread, groups, scale))
        if not options:
            return None
        _, groups, scale = min(options, key=lambda option: option[0])
        definitions = {group if group.is_Symbol else sp.Symbol(f"({group})"): group for group in groups or [sp.S.One]}
        return self._restated(problem, definitions, scale, None)
