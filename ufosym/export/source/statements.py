"""From a graph to the statements of one procedure, in no language yet.

A value that is used once is written in place. A value that only one branch of a choice needs is computed inside that
branch, so a guarded sqrt or division raises no floating-point exception in the user's program.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from ufosym.export.graph import COMPARISONS, Code, Graph, Step

_LONGEST_STATEMENT = {True: 60, False: 400}  # In nodes, with and without shared subexpressions.
_DEEPEST_STATEMENT = 40
_DEEPEST_BRANCH = 16

Scope = tuple[tuple[int, int], ...]  # The choices around a statement: each one's register, and which side.


class Operation(NamedTuple):
    """A step applied to its operands, in exactly this order."""

    name: str
    operands: tuple["Value", ...]
    number: Any = 0.0


Value: TypeAlias = Operation | str | float  # A string is the name of a variable.


@dataclass
class Assignment:
    """`is_new` marks the one assignment of a variable. That of a batch of calls fills an array."""

    target: str
    value: Value
    is_new: bool = False


@dataclass
class Choice:
    """An if-else chain in which every arm assigns `target`. The last arm has no test."""

    target: str
    arms: list[tuple[Operation | None, list["Statement"]]]
    is_new: bool


Statement: TypeAlias = Assignment | Choice


@dataclass(frozen=True)
class Body:
    """`temporaries` gives the length of each that is an array, else 0. `used` names the inputs that are read."""

    statements: list[Statement]
    values: list[Value]
    temporaries: dict[str, int]
    used: set[str]


def _plain(code: Code, is_constant: Callable[[int], bool]) -> Code:
    """The graph in the operations of source text.

    A choice becomes if_less(x, y, yes, no) or its like. An operation on constants alone reads one of them from a
    variable, as Fortran refuses to compile a constant expression that is undefined.
    """
    plain = Graph()
    places: dict[int, int] = {}

    def constant_among(operands: Sequence[int]) -> list[int]:
        steps = [plain.steps[operand] for operand in operands]
        fixed = steps and all(
            s.name == "constant" or (s.name == "variable" and is_constant(int(s.number))) for s in steps
        )
        return [plain.emit("copy", operands[0]), *operands[1:]] if fixed else list(operands)

    def emit(name: str, *operands: int, number: Any = 0.0) -> int:
        return plain.emit(name, *constant_among(operands), number=number)

    def choose(truth: int, yes: int, no: int) -> int:
        name, operands, _ = plain.steps[truth]
        if name == "subtract" and plain.literal(operands[0]) == 1:
            return choose(operands[1], no, yes)
        if name in (*COMPARISONS, "is_nan"):
            return plain.emit(f"if_{name}", *operands, yes, no)
        return plain.emit("if_less", *constant_among([plain.constant(0), truth]), yes, no)

    def scaled(number: float, operand: int) -> int:
        return emit("negate", operand) if number == -1 else emit("multiply", plain.constant(number), operand)

    for register, (name, old, number) in code.steps().items():
        operands = [places[operand] for operand in old]
        match name:
            case "variable":
                place = plain.emit(name, number)
            case "constant":
                place = plain.constant(number)
            case "scale":
                place = scaled(number, *operands)
            case "shift":
                place = emit("add", operands[0], plain.constant(number))
            case "add_scaled":
                place = emit("add", operands[1], scaled(number, operands[0]))
            case "lookup":
                place = emit(name, *operands, number=code.graph.tables[number])
            case "select":
                place = choose(*operands)
            case "power" if (plain.literal(operands[1]) or 0) % 1 > 0:
                place = emit("pow", *operands)
            case _:
                place = emit(name, *operands, number=number)
        places[register] = place
    code.graph.pass_marks(plain, places)
    return Code(plain, [places[register] for register in code.results])


def _is_choice(step: Step) -> bool:
    return step.name.startswith("if_")


def _common(first: Scope, second: Scope) -> Scope:
    while first != second[: len(first)]:
        first = first[:-1]
    return first


class _Writer:
    def __init__(self, graph: Graph, inputs: Sequence[str], fresh: Callable[[], str], cse: bool) -> None:
        self.steps, self.inputs, self.labels, self.fresh, self.cse = graph.steps, inputs, graph.labels, fresh, cse
        self.uses: Counter[int] = Counter()
        self.scopes: dict[int, Scope] = {}
        self.named = set(self.labels)
        self.members: defaultdict[Scope, list[int]] = defaultdict(list)
        self.symbols: dict[int, str] = {}

    def place(self, order: Sequence[int], results: Sequence[int]) -> None:
        """Put each step in the innermost branch that holds all its uses."""
        self.uses.update(results)
        self.scopes.update(dict.fromkeys(results, ()))
        for register in reversed(order):
            step, scope = self.steps[register], self.scopes[register]
            tested = len(step.operands) - 2 if _is_choice(step) else len(step.operands)
            if _is_choice(step) or step.name == "copy":
                self.named.update((register, *step.operands[:tested]))
            if step.name == "batch":
                self.named.add(register)
            if len(set(step.operands)) < len(step.operands):
                self.named.update(step.operands[:tested])
            for position, operand in enumerate(step.operands):
                is_inside = position >= tested and len(scope) < _DEEPEST_BRANCH
                inner = (*scope, (register, position - tested)) if is_inside else scope
                self.scopes[operand] = _common(self.scopes.get(operand, inner), inner)
                self.uses[operand] += 1

    def name(self, order: Sequence[int]) -> None:
        """Give a variable to what is shared, or too long or deep for one statement."""
        sizes: dict[int, int] = {}
        depths: dict[int, int] = {}
        for register in order:
            operands = self.steps[register].operands
            size = 1 + sum(sizes[operand] for operand in operands)
            depth = 1 + max((depths[operand] for operand in operands), default=0)
            is_large = size > _LONGEST_STATEMENT[self.cse] or depth > _DEEPEST_STATEMENT
            if operands and (register in self.named or is_large or (self.cse and self.uses[register] > 1)):
                self.members[self.scopes[register]].append(register)
                size = depth = 1
            sizes[register], depths[register] = size, depth

    def value(self, register: int) -> Value:
        name, operands, number = self.steps[register]
        if register in self.symbols:
            return self.symbols[register]
        if name in ("constant", "variable"):
            return number if name == "constant" else self.inputs[number]
        values = tuple([self.value(operand) for operand in operands])
        return values[0] if name == "copy" else Operation(name, values, number)

    def block(self, scope: Scope, checked: frozenset[int], target: str = "", result: int = -1) -> list[Statement]:
        """The statements of a scope. In a branch, the last leaves register `result` in `target`."""
        statements: list[Statement] = []
        for register in self.members.pop(scope, ()):
            is_choice = _is_choice(self.steps[register])
            if is_choice and register == result:
                return [*statements, self.choice(register, checked, target, False)]
            symbol = self.labels.get(register) or self.fresh()
            statements.append(
                self.choice(register, checked, symbol, True)
                if is_choice
                else Assignment(symbol, self.value(register), True)
            )
            self.symbols[register] = symbol
        return statements if not target else [*statements, Assignment(target, self.value(result))]

    def choice(self, register: int, checked: frozenset[int], target: str, is_new: bool) -> Choice:
        """`checked` holds the registers that the enclosing tests have shown not to be NaN."""
        name, (*tested, yes, no), _ = self.steps[register]
        arms: list[tuple[Operation | None, list[Statement]]] = []
        doubtful = [k for k in dict.fromkeys(tested) if k not in checked and not self._is_ordered(k)]
        if doubtful and name != "if_is_nan":
            test = Operation("is_nan", tuple(map(self.value, doubtful)))
            arms.append((test, [Assignment(target, float("nan"))]))
        scope, known = self.scopes[register], checked.union(tested)
        first = self.block((*scope, (register, 0)), checked if name == "if_is_nan" else known, target, yes)
        arms.append((Operation(name.removeprefix("if_"), tuple(map(self.value, tested))), first))
        rest = self.block((*scope, (register, 1)), known, target, no)
        return Choice(
            target, arms + (rest[0].arms if len(rest) == 1 and isinstance(rest[0], Choice) else [(None, rest)]), is_new
        )

    def _is_ordered(self, register: int) -> bool:
        step = self.steps[register]
        return step.name == "constant" and step.number == step.number


def write_body(
    code: Code, inputs: Sequence[str], fresh: Callable[[], str], cse: bool = True, constants: Collection[str] = ()
) -> Body:
    """`inputs` name the variables, of which `constants` are fixed at compile time."""
    plain, outputs = _plain(code, lambda place: inputs[place] in constants)
    writer, order = _Writer(plain, inputs, fresh, cse), plain.needed(outputs)
    writer.place(order, outputs)
    writer.name(order)
    statements = writer.block((), frozenset())
    used = {inputs[plain.steps[k].number] for k in order if plain.steps[k].name == "variable"}
    steps = {name: plain.steps[register] for register, name in writer.symbols.items()}
    temporaries = {name: len(s.operands) * len(s.number) if s.name == "batch" else 0 for name, s in steps.items()}
    return Body(statements, [*map(writer.value, outputs)], temporaries, used)
