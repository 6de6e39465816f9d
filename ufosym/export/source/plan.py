"""The procedures of one exported file, before any language spells them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ufosym.core.errors import SettingError, check_choice
from ufosym.export.computation import Computation, Outputs, Selection, is_switch, lifted_constants, selected
from ufosym.export.graph import Code, own_routines
from ufosym.export.names import Namer, name_of
from ufosym.export.optimiser import SCALAR_CHECK, Shortcut
from ufosym.export.slots import Slot, shared_out
from ufosym.export.source.statements import Body, write_body
from ufosym.export.source.vectorising import batched, branch_free, may_fuse
from ufosym.export.subject import Subject
from ufosym.numerics.rescaling import DOUBLE_BITS, SINGLE_BITS, rescaled_routine

PATTERN_NAMES = {"gradient": ("rows", "columns"), "hessian": ("outputs", "rows", "columns")}
_ENDINGS = (
    *(kind + binding for kind in ("", "_gradient", "_hessian", "_array") for binding in ("", "_c")),
    *(f"_{kind}_{word}" for kind, words in PATTERN_NAMES.items() for word in ("size", *words)),
    *("_module", "_VERSIONS", "_INLINE", "_APART", "_LIKELY"),
)
_FEWEST_STEPS_FOR_VERSIONS = 60  # A shorter function gains less than it loses by being called through a pointer.
_ROUTINE_NAME = re.compile(r"([A-Za-z]\w*\.)*[A-Za-z]\w*", re.ASCII)


@dataclass(frozen=True)
class Options:
    """Those of `to_c`. `width` is how many elementary functions the language can compute side by side.

    It takes shortcuts if that is more than one. If it `has_versions`, a long shortcut is built for several processors.
    """

    cse: bool = True
    optimize: bool = True
    gradient: Selection = False
    hessian: Selection = False
    sparse: bool = False
    with_values: bool = False
    array: Selection = False
    complex: Selection = False
    functions: Mapping[Any, Any] | None = None
    constants: str = "literal"
    precision: str = "double"
    width: int = 1
    has_versions: bool = False


class Real(NamedTuple):
    """One real number within a parameter: an entry, or its real (0) or imaginary (1) part."""

    parameter: Slot
    indices: tuple[int, ...]
    part: int | None


@dataclass(frozen=True)
class Procedure:
    """It fills `outputs` with the values of its body, in a row, or `returns` the only one.

    The body of a `shortcut` ends with the values to check. Where one fails, it calls the procedure `as_written`.
    """

    name: str
    parts: Sequence[Outputs]
    code: Code
    body: Body
    returns: bool = False
    shortcut: Shortcut | None = None
    as_written: "Procedure | None" = None
    has_versions: bool = False

    @property
    def outputs(self) -> list[Slot]:
        return [slot for part in self.parts for slot in part.slots]


class Entry(NamedTuple):
    """How a public routine is called. A loop takes a value for each row of each `varying` argument."""

    name: str
    outputs: Sequence[Slot]
    returns: bool
    varying: Sequence[Slot] | None = None


def reals_of(slots: Sequence[Slot]) -> Iterator[Real]:
    for slot in slots:
        for index in slot.indices():
            yield from (Real(slot, index, part) for part in ((0, 1) if slot.is_complex else (None,)))


def _is_routine_name(name: object) -> bool:
    return isinstance(name, str) and bool(_ROUTINE_NAME.fullmatch(name))


def _as_vector(slot: Slot) -> Slot:
    """A matrix of one column needs one index."""
    return replace(slot, shape=slot.shape[:1]) if slot.shape[1:] == (1,) else slot


class Plan:
    """`arguments` are the formula's `variables`, and after them the constants if the caller passes those.

    Bodies read each real input by its name in `inputs`. `loads` says where those lie that are not arguments themselves.
    """

    def __init__(self, subject: Subject, name: str, namer: Namer, options: Options) -> None:
        check_choice("constants", options.constants, ("literal", "named", "arguments"))
        if options.constants != "literal" or options.precision == "single":
            bits = SINGLE_BITS if options.precision == "single" else DOUBLE_BITS
            subject = replace(subject, routine=rescaled_routine(subject.routine, bits))
        self.subject = subject = replace(subject, results=tuple(map(_as_vector, subject.results)))
        self.name, self.namer, self.options = name, namer, options
        self.own = own_routines(options.functions, _is_routine_name, "the name of a routine")
        floats = [] if options.constants == "literal" else lifted_constants(subject.routine)
        self.computation = Computation(subject, options.complex, self.own, floats, options.optimize and options.cse)
        self._name_inputs([float(number) for number in floats])
        self.value = self._procedure(name, [self._named(self.computation.values, "")], returns=True)
        self.derivatives: dict[str, Outputs] = {}
        self.procedures = [self.value]
        for order, (kind, selection) in enumerate(
            {"gradient": options.gradient, "hessian": options.hessian}.items(), 1
        ):
            if not is_switch(selection) or selection:
                self.derivatives[kind] = self._named(
                    self.computation.derivatives(selection, order, options.sparse), kind
                )
                together = (
                    [self.results, *self.derivatives.values()] if options.with_values else [self.derivatives[kind]]
                )
                self.procedures.append(self._procedure(f"{name}_{kind}", together))
        if not self.derivatives and (options.sparse or options.with_values):
            raise SettingError("sparse and with_values describe slopes. Ask for those with gradient or hessian.")
        self.varying = self._varying()

    def _name_inputs(self, floats: Sequence[float]) -> None:
        namer, slots = self.namer, self.computation.arguments
        for wish in (*(self.name + ending for ending in _ENDINGS), *(["I", "complex"] * self.computation.is_complex)):
            namer.take(wish)
        for routine in dict.fromkeys(part for names in self.own.values() for name in names for part in name.split(".")):
            if routine == self.name:
                raise SettingError(f"name and functions both use {routine!r}.")
            namer.take(routine)
        names = namer.take_all([slot.name or f"in{place + 1}" for place, slot in enumerate(slots)])
        self.variables = [replace(slot, name=name) for slot, name in zip(slots, names)]
        wishes = [
            slot.name or ("out" if len(self.subject.results) == 1 else f"out{k + 1}")
            for k, slot in enumerate(self.subject.results)
        ]
        self._result_names = namer.take_all(wishes)
        self.count, self.row = namer.take("n"), namer.take("i")
        self.inputs: list[str] = []
        self.loads: dict[str, Real] = {}
        for slot, symbols in zip(self.variables, shared_out(slots, self.subject.routine.inputs)):
            for place, real in enumerate(reals_of([slot])):
                wish = name_of(symbols[place >> slot.is_complex]) + {0: "_re", 1: "_im", None: ""}[real.part]
                self.inputs.append(namer.take(wish) if slot.shape or slot.is_complex else slot.name)
                self.loads |= {self.inputs[-1]: real} if self.inputs[-1] != slot.name else {}
        self.constants = {namer.take(f"c{k + 1}"): number for k, number in enumerate(floats)}
        self.passed = self.constants if self.options.constants == "arguments" else {}
        self.arguments = [*self.variables, *map(Slot, self.passed)]
        self.inputs += self.constants
        self.computation.rename_steps(namer.take)

    def _named(self, outputs: Outputs, kind: str) -> Outputs:
        """Slopes are called after their results, but a lone unnamed array is always `out`."""
        is_lone = outputs.pattern is not None or (len(outputs.slots) == 1 and not outputs.slots[0].name)
        if not kind or (
            is_lone
            and not self.options.with_values
            and not self.subject.results[0].name
            and len(self._result_names) == 1
        ):
            names = self._result_names
        else:
            names = [
                self.namer.take(kind if is_lone else f"{name}_{kind}")
                for name in self._result_names[: len(outputs.slots)]
            ]
        outputs = replace(outputs, slots=tuple(replace(slot, name=name) for slot, name in zip(outputs.slots, names)))
        if not kind:
            self.results = outputs
        return outputs

    def _body(self, code: Code) -> Body:
        fixed = self.constants.keys() - self.passed.keys()
        return write_body(code, self.inputs, self.namer.temporaries(), self.options.cse, fixed)

    def _batched(self, code: Code) -> Code:
        is_batched = self.options.width > 1 and self.computation.is_optimised and self.options.precision == "double"
        return batched(code, self.options.width) if is_batched else code

    def _procedure(self, name: str, parts: Sequence[Outputs], returns: bool = False) -> Procedure:
        code, options, returns = self.computation.code(parts), self.options, returns and self.subject.is_one_number
        quick = self._batched(code)
        names = [step.name for step in quick.steps().values()]
        has_versions = options.has_versions and ("batch" in names or len(names) >= _FEWEST_STEPS_FOR_VERSIONS)
        has_versions = has_versions and may_fuse(code, True)
        shortcut = None
        if options.width > 1:
            shortcut = self.computation.shortcut(parts, options.precision, SCALAR_CHECK, has_versions)
        if shortcut is None:
            return Procedure(name, parts, code, self._body(quick), returns)
        as_written = Procedure(self.namer.take(f"{name}_as_written"), parts, code, self._body(code), returns)
        (graph, results), checked = shortcut.code, list(shortcut.checks.kinds)
        code = Code(graph, [*results, *checked])
        body = self._body(self._batched(Code(graph, [*results, *checked, *checked])))  # Twice, to give each a name.
        return Procedure(name, parts, code, body, returns, shortcut, as_written, has_versions)

    def _varying(self) -> list[Slot] | None:
        """The arguments that have a value for each row of the loop, if there is one."""
        if is_switch(self.options.array):
            return self.variables if self.options.array else None
        places = set(selected(self.subject, self.options.array, "array"))
        groups = shared_out(self.variables, range(len(self.subject.routine.inputs)))
        return [slot for slot, own in zip(self.variables, groups) if not places.isdisjoint(own)]

    def vector_body(self) -> tuple[Body, dict[str, Real]] | None:
        """The value's body without branches or calls, and where it reads each input. Where it is NaN, ask the value."""
        is_possible = self.computation.is_optimised and not self.computation.is_complex and self.inputs
        shortcut = self.computation.shortcut(self.value.parts) if is_possible else None
        written = self.computation.code(self.value.parts)
        if not is_possible or (code := branch_free(shortcut.poisoned() if shortcut else written)) is None:
            return None
        sources = [*reals_of([*self.variables, *map(Slot, self.constants)])]
        names = [name if name in self.loads else self.namer.take(f"{name}_{self.row}") for name in self.inputs]
        body = write_body(code, names, self.namer.temporaries())
        return body, {name: real for name, real in zip(names, sources) if name in body.used}

    def parameters(self, procedure: Procedure) -> list[str]:
        return [slot.name for slot in (*self.arguments, *(() if procedure.returns else procedure.outputs))]

    def loads_of(self, procedure: Procedure) -> tuple[dict[str, Real], list[Slot]]:
        """What it must read from arrays and complex numbers, and the arguments that it does not use."""
        loads = {name: real for name, real in self.loads.items() if name in procedure.body.used}
        used = procedure.body.used | {real.parameter.name for real in loads.values()}
        return loads, [slot for slot in self.arguments if slot.name not in used]

    def entries(self) -> list[Entry]:
        loops = [] if self.varying is None else [Entry(f"{self.name}_array", self.value.outputs, False, self.varying)]
        return [*(Entry(procedure.name, procedure.outputs, procedure.returns) for procedure in self.procedures), *loops]

    @property
    def all_procedures(self) -> list[Procedure]:
        """Each after the one that it calls."""
        return [own for procedure in self.procedures for own in (procedure.as_written, procedure) if own]

    @property
    def named(self) -> dict[str, float]:
        """The constants that the file defines."""
        used = set().union(*(procedure.body.used for procedure in self.all_procedures))
        return {label: value for label, value in self.constants.items() if label in used and label not in self.passed}

    def patterns(self, first: int) -> dict[str, dict[str, list[int]]]:
        """For each kind of sparse slopes, its arrays of indices by their names. Indices start at `first`."""
        return {
            f"{self.name}_{kind}": {
                word: [index[k] + first for index in outputs.pattern] for k, word in enumerate(PATTERN_NAMES[kind])
            }
            for kind, outputs in self.derivatives.items()
            if outputs.pattern is not None
        }
