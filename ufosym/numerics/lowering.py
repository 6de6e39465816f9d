"""From sympy trees and routines to flat programs, with common subexpressions shared."""

import math
from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import TypeAlias

import numpy as np
import sympy as sp
from sympy.codegen.cfunctions import expm1
from sympy.core.function import AppliedUndef
from sympy.core.relational import Relational
from sympy.functions.elementary.piecewise import ExprCondPair

from ufosym.core.building import build, evalf
from ufosym.core.errors import UnsupportedError
from ufosym.core.routine import Routine
from ufosym.functions.primitives import (
    ALGORITHMS,
    BUILT_IN,
    COMPLETE_ARITIES,
    PRIMITIVES,
    REDUCTIONS,
    Definition,
    Known,
    definition,
)
from ufosym.kernels.programs.program import FIXED, INSTRUCTION, OPCODES
from ufosym.numerics.constants import DIGITS, folded, value_of
from ufosym.numerics.rescaling import has_opposed_factors, is_extreme, rescaled
from ufosym.numerics.tables import as_table

Formula: TypeAlias = sp.Expr | Sequence[sp.Expr] | Routine
_LARGEST_MULTIPLIED_POWER = 32  # Beyond it, repeated squaring loses more digits than pow.
_MOST_BINOMIAL_FACTORS = 20
_STRUCTURES = (sp.Add, sp.Mul, sp.Pow, sp.Piecewise, ExprCondPair, Relational, sp.And, sp.Or, sp.Not, sp.Xor, sp.ITE)


@dataclass(frozen=True)
class Program:
    """Instructions, and the registers that hold the results. The last result is in the last register.

    `parameters` are in column order; the first `linear` of them are outer weights that a fit solves directly.
    """

    code: np.ndarray
    outputs: np.ndarray
    parameters: tuple[sp.Symbol, ...] = ()
    linear: int = 0

    @property
    def parameter_rows(self) -> np.ndarray:
        """The instruction that holds each parameter."""
        rows = np.flatnonzero(self.code["column"] >= 0)
        return rows[np.argsort(self.code["column"][rows])]


class Assembler:
    """Collects instructions; equal ones share a register, and constant parts become one number."""

    def __init__(self, inputs: Sequence[sp.Basic]) -> None:
        self.rows: list[tuple[int, int, int, int, int, int, float]] = []
        self.inputs = {symbol: index for index, symbol in enumerate(inputs)}
        self._has_numeric_inputs = any(symbol.is_Number for symbol in inputs)  # Exports pass constants as arguments.
        self.known: dict[sp.Basic, int] = {}
        self._assigned: dict[sp.Basic, int] = {}
        self._numbers: dict[sp.Basic, sp.Expr] = {}
        self._registers: dict[tuple[object, ...], int] = {}

    def emit(self, name: str, *operands: int, number: float = 0.0, column: int = FIXED) -> int:
        key = (name, operands, number, column)
        if key not in self._registers:
            active = column >= 0 or (name != "variable" and any(self.rows[k][5] for k in operands))
            a, b, c = (*operands, 0, 0, 0)[:3]
            self._registers[key] = len(self.rows)
            self.rows.append((OPCODES[name], a, b, c, column, active, number))
        return self._registers[key]

    def lookup(self, key: int, entries: Sequence[float], default: float) -> int:
        """entries[key], or the default where the key is no index."""
        register = len(self.rows)
        self.rows.append((OPCODES["lookup"], key, len(entries), 0, FIXED, self.rows[key][5], default))
        self.rows += [(OPCODES["constant"], 0, 0, 0, FIXED, False, entry) for entry in entries]
        return register

    def assign(self, assignments: Iterable[tuple[sp.Symbol, sp.Expr]]) -> None:
        for symbol, value in assignments:
            if symbol in self.known or symbol in self.inputs:
                raise UnsupportedError(f"The routine gives {symbol} a value twice.")
            self.known[symbol] = self._assigned[symbol] = self.lower(value)

    def lower(self, root: sp.Basic) -> int:
        """The register of a tree."""
        waiting, needs_rescaling = self._survey(root)
        if needs_rescaling and not self._has_numeric_inputs:
            root = rescaled(root, fixed=ChainMap[sp.Basic, int](self.inputs, self._assigned))
            waiting, _ = self._survey(root)
        for node in waiting:
            self.known[node] = self._lower(node)
        return self._register(root)

    def _survey(self, root: sp.Basic) -> tuple[list[sp.Basic], bool]:
        """Fold the constants. Returns the nodes that need a register, leaves first, and whether any may overflow.

        The nodes are visited from a stack, so any depth will do.
        """
        stack: list[tuple[sp.Basic, sp.Basic | None, bool]] = [(root, None, False)]
        waiting: dict[sp.Basic, None] = {}
        is_at_risk = False
        while stack:
            node, parent, is_ready = stack.pop()
            if is_ready:
                if all(map(self._is_number, node.args)) and (value := self._constant_value(node)) is not None:
                    self._numbers[node] = value
                    is_at_risk = is_at_risk or is_extreme(value)
                    continue
                is_at_risk = is_at_risk or (node.is_Mul and has_opposed_factors(node))
                if not self._is_merged(node, parent):
                    waiting[node] = None
            elif node.is_Number or node in self._numbers:
                is_at_risk = is_at_risk or is_extreme(self._number(node))
            elif node in self.known or node in self.inputs or node in waiting:
                continue
            elif node.args and self._is_supported(node):
                table = node.is_Piecewise and as_table(node)
                stack.append((node, parent, True))
                stack += [(argument, node, False) for argument in ([table.key] if table else reversed(node.args))]
            else:
                self._numbers[node] = _leaf_value(node)
        return list(waiting), is_at_risk

    def _constant_value(self, node: sp.Basic) -> sp.Expr | None:
        """The value of a node whose parts are numbers, or None to leave it to the program."""
        return (
            value_of(node, self._numbers) if isinstance(node, sp.Expr) and not isinstance(node, AppliedUndef) else None
        )

    def _is_supported(self, node: sp.Basic) -> bool:
        if node.func is sp.polygamma:
            return node.args[0] is sp.S.Zero
        return (
            isinstance(node, _STRUCTURES)
            or node.func in PRIMITIVES
            or node.func in REDUCTIONS
            or (node.func in ALGORITHMS and COMPLETE_ARITIES.get(node.func, len(node.args)) == len(node.args))
        )

    def _is_merged(self, node: sp.Basic, parent: sp.Basic | None) -> bool:
        """Whether the parent takes the node apart, so that it may need no register of its own."""
        if parent is None:
            return False
        if node.func is sp.exp:
            return parent.is_Add or parent.is_Mul
        if node.is_Add:
            return parent.func is sp.log
        return (node.is_Mul and parent.is_Add) or (node.is_Pow and parent.is_Mul) or isinstance(node, ExprCondPair)

    def _register(self, node: sp.Basic) -> int:
        if node not in self.known:
            if node in self.inputs:
                self.known[node] = self.emit("variable", self.inputs[node])
            elif self._is_number(node):
                self.known[node] = self.emit("constant", number=float(self._number(node)))
            else:
                self.known[node] = self._lower(node)
        return self.known[node]

    def _lower(self, node: sp.Basic) -> int:
        if node.is_Add:
            return self._sum(node.args)
        if node.is_Mul:
            return self._product(*self._split(node))
        if node.is_Pow:
            base, exponent = node.args
            if self._is_number(exponent):
                return self._power(base, self._number(exponent))
            return self.emit("power", self._register(base), self._register(exponent))
        if isinstance(node, sp.Piecewise):
            table = as_table(node)
            return (
                self.lookup(self._register(table.key), table.entries, table.default) if table else self._piecewise(node)
            )
        if isinstance(node, sp.Expr):
            return self._function(node)
        return self._condition(node)

    def _function(self, node: sp.Expr) -> int:
        if node.func is sp.polygamma:
            return self.call(sp.digamma, self._register(node.args[1]))
        if node.func is sp.binomial and node.args[1].is_Integer and 0 < node.args[1] <= _MOST_BINOMIAL_FACTORS:
            top, count = self._register(node.args[0]), int(node.args[1])
            falling = self._multiplied([top, *(self.emit("shift", top, number=-float(k)) for k in range(1, count))])
            return self.emit("divide", falling, self.emit("constant", number=float(math.factorial(count))))
        if node.func is sp.log and len(node.args) == 1 and self._is_one_plus(node.args[0]):
            return self.emit("log1p", self._sum([term for term in node.args[0].args if not self._is_number(term)]))
        if node.func not in PRIMITIVES:
            return self._defined(node)
        registers = [self._register(argument) for argument in node.args]
        name = PRIMITIVES[node.func]
        if name == "log" and len(registers) == 2:
            return self.emit("divide", *(self.emit("log", register) for register in registers))
        if name == "atan2" and not node.args[0].is_Symbol:  # Adding 0 turns -0, whose angle would be -pi, into 0.
            registers[0] = self.emit("shift", registers[0], number=0.0)
        if len(registers) == 1:
            return self.emit(name, *registers)
        return reduce(lambda a, b: self.emit(name, a, b), registers)

    def _defined(self, node: sp.Expr) -> int:
        numbers = {k: self._number(node.args[k]) for k in BUILT_IN.get(node.func, ()) if self._is_number(node.args[k])}
        known = tuple((k, n if n % 1 else sp.Integer(n)) for k, n in numbers.items() if n.is_finite)
        registers = [self._register(argument) for k, argument in enumerate(node.args) if k not in dict(known)]
        if known and definition(node.func, len(registers), known).result is sp.nan:
            raise UnsupportedError(f"{node.func.__name__} is not supported for the order or degree {node.args[0]}.")
        return self.call(node.func, *registers, known=known)

    def call(self, function: type, *registers: int, known: Known = ()) -> int:
        """A function that is not primitive, by its definition."""
        return self.inline(definition(function, len(registers), known), registers)

    def inline(self, body: Definition, registers: Sequence[int]) -> int:
        parameters, steps, result = body
        outer, self.known = self.known, dict(zip(parameters, registers))
        inputs, self.inputs = self.inputs, {}  # A number that stands for an input outside is a number here.
        self.assign(steps.items())
        register = self.lower(result)
        self.known, self.inputs = outer, inputs
        return register

    def _piecewise(self, node: sp.Piecewise) -> int:
        result = self.emit("constant", number=math.nan)
        for value, condition in (piece.args for piece in reversed(node.args)):
            chosen = self._register(value)
            result = chosen if condition is sp.true else self.emit("select", self._register(condition), chosen, result)
        return result

    def _is_number(self, node: sp.Basic) -> bool:
        if node.is_Number:
            return not (self._has_numeric_inputs and node in self.inputs)
        return not node.is_Symbol and node in self._numbers

    def _number(self, node: sp.Basic) -> sp.Expr:
        return node if node.is_Number else self._numbers[node]

    def _split(self, term: sp.Expr) -> tuple[sp.Expr, list[sp.Expr]]:
        """The constant weight of a term, and its other factors."""
        if not term.is_Mul or term in self.inputs:
            return sp.S.One, [term]
        weights = [self._number(factor) for factor in term.args if self._is_number(factor)]
        weight = weights[0] if len(weights) == 1 else folded(sp.Mul, *weights) if weights else sp.S.One
        return weight, [factor for factor in term.args if not self._is_number(factor)]

    def _offset(self, terms: Sequence[sp.Expr]) -> float:
        offsets = [self._number(term) for term in terms if self._is_number(term)]
        return float(offsets[0] if len(offsets) == 1 else folded(sp.Add, *offsets)) if offsets else 0.0

    def _is_one_plus(self, node: sp.Expr) -> bool:
        return bool(node.is_Add) and node not in self.inputs and self._offset(node.args) == 1

    def _less_one(self, terms: Sequence[sp.Expr]) -> int | None:
        """The place of the term c*exp(u) whose c the constant term takes away again."""
        offset = self._offset(terms)
        for place, term in enumerate(terms if offset else ()):
            weight, factors = self._split(term)
            is_exponential = len(factors) == 1 and factors[0].func is sp.exp and not self._is_number(term)
            if is_exponential and float(weight) == -offset and factors[0] not in self.inputs:
                return place
        return None

    def _sum(self, terms: Sequence[sp.Expr]) -> int:
        offset, place = self._offset(terms), self._less_one(terms)
        parts = {k: self._split(term) for k, term in enumerate(terms) if not self._is_number(term)}
        if place is not None:
            weight, (growth,) = parts[place]
            offset, parts[place] = 0.0, (weight, [expm1(*growth.args, evaluate=False)])
        first, *others = parts.values() or [(sp.S.Zero, [])]
        total = self._product(*first)
        for weight, factors in others:
            if weight is sp.S.NegativeOne:
                total = self.emit("subtract", total, self._product(sp.S.One, factors))
            elif weight is sp.S.One or _is_rounded_fraction(weight):
                total = self.emit("add", total, self._product(weight, factors))
            else:
                total = self.emit("add_scaled", self._product(sp.S.One, factors), total, number=float(weight))
        return self.emit("shift", total, number=offset) if offset else total

    def _multiplied(self, registers: Sequence[int]) -> int:
        return reduce(lambda a, b: self.emit("multiply", a, b), registers)

    def _product(self, weight: sp.Expr, factors: Sequence[sp.Expr]) -> int:
        above, below = [], []
        for factor in factors:
            is_fixed_power = factor.is_Pow and factor not in self.inputs and self._is_number(factor.exp)
            if is_fixed_power and float(self._number(factor.exp)) < 0:
                below.append(self._power(factor.base, -self._number(factor.exp)))
            else:
                above.append(self._register(factor))
        # u/3 is a division: multiplying by a rounded third would move floor(u/3) and Mod off whole numbers.
        scale, divisor = (weight.p, weight.q) if _is_rounded_fraction(weight) else (float(weight), 1)
        if above:
            result = self._multiplied(above)
            result = result if scale == 1 else self.emit("scale", result, number=float(scale))
        else:
            result = self.emit("constant", number=float(scale))
        if divisor != 1:
            below.append(self.emit("constant", number=float(divisor)))
        return self.emit("divide", result, self._multiplied(below)) if below else result

    def _power(self, base: sp.Expr, exponent: sp.Expr) -> int:
        register, doubled = self._register(base), 2 * float(exponent)
        if not (doubled.is_integer() and 0 < abs(doubled) <= 2 * _LARGEST_MULTIPLIED_POWER):
            return self.emit("power", register, self.emit("constant", number=float(exponent)))
        whole, half = divmod(int(abs(doubled)), 2)
        result = self.whole_power(register, whole, [self.emit("sqrt", register)] if half else [])
        return result if doubled > 0 else self.emit("divide", self.emit("constant", number=1.0), result)

    def whole_power(self, register: int, whole: int, others: Sequence[int] = ()) -> int:
        """By repeated squaring, times any other factors."""
        factors = list(others)
        while whole:
            if whole & 1:
                factors.append(register)
            whole >>= 1
            if whole:
                register = self.emit("multiply", register, register)
        return self._multiplied(factors)

    def _negated(self, truth: int) -> int:
        return self.emit("subtract", self.emit("constant", number=1.0), truth)

    def _condition(self, node: sp.Basic) -> int:
        """Truth is 1, falsehood 0, and a comparison with an undefined value NaN."""
        parts = [self._register(argument) for argument in node.args]
        if node.is_Relational:
            name = {"<": "less", ">": "less", "<=": "less_equal", ">=": "less_equal"}.get(node.rel_op, "equal")
            truth = self.emit(name, *(parts[::-1] if ">" in node.rel_op else parts))
            return self._negated(truth) if node.rel_op == "!=" else truth
        if isinstance(node, sp.ITE):
            return self.emit("select", *parts)
        if isinstance(node, sp.Xor):
            return reduce(lambda a, b: self.emit("abs", self.emit("subtract", a, b)), parts)
        if isinstance(node, sp.Or):
            return self._negated(reduce(lambda a, b: self.emit("both", a, b), map(self._negated, parts)))
        every = reduce(lambda a, b: self.emit("both", a, b), parts)
        return self._negated(every) if isinstance(node, sp.Not) else every

    def finish(self, outputs: Sequence[int], parameters: Sequence[sp.Symbol] = (), linear: int = 0) -> Program:
        results = list(outputs)
        if results[-1] != len(self.rows) - 1:
            self.rows.append((OPCODES["scale"], results[-1], 0, 0, FIXED, self.rows[results[-1]][5], 1.0))
            results[-1] = len(self.rows) - 1
        return Program(np.array(self.rows, INSTRUCTION), np.array(results, np.int64), tuple(parameters), linear)


def _is_rounded_fraction(number: sp.Expr) -> bool:
    return bool(number.is_Rational and number.q & (number.q - 1) and max(abs(number.p), number.q) < 2**53)


def _leaf_value(node: sp.Basic) -> sp.Expr:
    """The value of a constant such as pi, or one that only sympy can compute, such as zeta(3)."""
    if node.is_Symbol:
        raise UnsupportedError(f"The formula uses {node}, which is not among its inputs.")
    if node is sp.true or node is sp.false:
        return sp.Integer(bool(node))
    if node is sp.zoo:
        return sp.nan
    if isinstance(node, sp.Expr) and node.is_number and (value := evalf(node, DIGITS)).is_Number:
        return value
    if isinstance(node, AppliedUndef):
        raise UnsupportedError(
            f"The unknown function {node.name} is not supported. "
            f"In an export, list {node} in args, or name its routine in functions."
        )
    raise UnsupportedError(f"{node if node.is_Atom else node.func.__name__} is not supported.")


def _outer_weights(expr: sp.Expr, candidates: Sequence[sp.Symbol]) -> tuple[dict[sp.Symbol, sp.Expr], sp.Expr]:
    """Write expr as the sum of weight * column, and a rest. No column, nor the rest, holds any of the weights."""
    columns: dict[sp.Symbol, sp.Expr] = {}
    rest = expr
    for weight in candidates:
        terms = sp.Add.make_args(rest)
        holders = [sp.Mul.make_args(term) for term in terms if term.has(weight)]
        if not all(weight in factors for factors in holders):
            continue
        column = sp.Add(*(build(sp.Mul, *(factor for factor in factors if factor != weight)) for factors in holders))
        if holders and not column.has(weight) and not any(other.has(weight) for other in columns.values()):
            columns[weight] = column
            rest = build(sp.Add, *(term for term in terms if not term.has(weight)))
    return columns, rest


def lower(
    formula: Formula,
    inputs: Sequence[sp.Symbol],
    parameters: Mapping[sp.Symbol, float] | None = None,
    linear: Sequence[sp.Symbol] = (),
) -> Program:
    """The flat program of a formula, with `parameters` free to be fitted from the given values.

    Those among `linear` that are outer weights of a single expression are moved to the front and solved directly.
    """
    values = dict(parameters or {})
    assembler = Assembler(inputs)
    if isinstance(formula, Routine):
        assignments, outputs = formula.assignments, list(formula.outputs)
    else:
        assignments, outputs = (), [formula] if isinstance(formula, sp.Basic) else list(formula)
    columns, outputs[-1] = _outer_weights(outputs[-1], () if assignments else linear)
    order = [*columns, *(symbol for symbol in values if symbol not in columns)]
    for column, symbol in list(enumerate(order))[len(columns) :]:
        assembler.known[symbol] = assembler.emit("constant", number=values[symbol], column=column)
    assembler.assign(assignments)
    registers = [assembler.lower(output) for output in outputs]
    for column, (symbol, term) in enumerate(zip(columns, [assembler.lower(term) for term in columns.values()])):
        registers[-1] = assembler.emit("add_scaled", term, registers[-1], number=values[symbol], column=column)
    return assembler.finish(registers, order, len(columns))
