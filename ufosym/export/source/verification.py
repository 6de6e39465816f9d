"""`verify=True`: builds exported source with the user's compiler, runs it, and compares it with mpmath."""

import cmath
import math
import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import sympy as sp

from ufosym.core.errors import SettingError, VerificationError, suggestion
from ufosym.core.routine import Routine
from ufosym.export.computation import Outputs
from ufosym.export.names import name_of
from ufosym.export.slots import shared_out
from ufosym.export.source.plan import Options, Plan
from ufosym.export.source.printing import SourcePrinter
from ufosym.export.source.reference import OutOfRange, Reference, Truth
from ufosym.numerics.ranges import Ranges, read_ranges
from ufosym.numerics.sampling import scattered

_CANDIDATES = 240
_MOST_POINTS, _FEWEST_POINTS = 40, 4
_WORK = 20_000  # Nodes times points.
_SCALES = (3, 1, 5, 1, 100, 0.01, 10_000)


class Toolchain(NamedTuple):
    variable: str
    default: str
    suffix: str


def agrees(got: complex, truth: Truth, epsilon: float, scale: float = 0.0) -> bool:
    """Whether rounding explains the difference. `scale` is the size of terms that cancelled in `got`."""
    if truth.doubt == math.inf or got == truth.value:
        return True
    if cmath.isnan(truth.value):
        return cmath.isnan(got)
    return abs(got - truth.value) <= 100 * truth.doubt + 200 * epsilon * max(abs(truth.value), scale)


def with_stand_ins(plan: Plan) -> Options:
    """The user's routines are not at hand, so the check calls others, whose names say which slope they give."""
    names = {name: [f"stand_in_{j}_{k}" for k in range(len(own))] for j, (name, own) in enumerate(plan.own.items())}
    return replace(plan.options, functions=names)


def _stand_in(name: str, arguments: Sequence[sp.Expr]) -> sp.Expr:
    return 2 + sp.sin(int(name.split("_")[2]) + sum(u / 2**k for k, u in enumerate(arguments)))


def stand_in_text(printer: SourcePrinter, name: str, arity: int) -> str:
    """`_stand_in`, or one of its slopes, over the arguments u0, u1, ..."""
    function, slope = map(int, name.split("_")[2:])
    angle = " + ".join([str(function), *(f"u{k} / {2**k}" for k in range(arity))])
    return (
        f"{printer.intrinsic('cos')}({angle}) / {2 ** (slope - 1)}"
        if slope
        else f"2 + {printer.intrinsic('sin')}({angle})"
    )


def _checked_routine(plan: Plan) -> Routine:
    routine = plan.subject.routine
    if not plan.own:
        return routine

    def replaced(tree: sp.Basic) -> sp.Basic:
        def is_own(node: sp.Basic) -> bool:
            return node.is_Function and node.func.__name__ in plan.own and node not in routine.inputs

        return tree.replace(is_own, lambda node: _stand_in(plan.own[node.func.__name__][0], node.args))

    assignments = tuple((replaced(name), replaced(value)) for name, value in routine.assignments)
    return Routine(routine.inputs, assignments, tuple(map(replaced, routine.outputs)))


def _candidates(plan: Plan, ranges: Ranges | None) -> np.ndarray:
    """An argument such as q(t) is sampled as a symbol of that name. The range of an array holds for each entry."""
    symbols = [item if isinstance(item, sp.Symbol) else sp.Symbol(str(item)) for item in plan.subject.routine.inputs]
    groups = {
        slot.name: own for slot, own in zip(plan.subject.arguments, shared_out(plan.variables, symbols)) if slot.name
    }
    groups |= {symbol.name: [symbol] for symbol in symbols}
    for key in map(name_of, ranges or ()):
        if key not in groups:
            raise SettingError(f"ranges names {key!r}, which is not an argument.{suggestion(key, groups)}")
    box = read_ranges({symbol: own for key, own in (ranges or {}).items() for symbol in groups[name_of(key)]}, symbols)
    points = np.array([list(point.values()) for point in scattered(symbols, box, _CANDIDATES, _SCALES)], complex).real
    are_complex = np.array([slot.is_complex for slot in plan.variables for _ in range(slot.size)])
    return points + 1j * are_complex * np.roll(points, 1, axis=0) if are_complex.any() else points


def _samples(reference: Reference, candidates: np.ndarray) -> list[tuple[list[Any], list[Truth]]]:
    """Points with their true values; at most half are outside the formula's domain."""
    wanted = min(_MOST_POINTS, max(_FEWEST_POINTS, _WORK // (len(reference) + 1)))
    real: list[tuple[list[Any], list[Truth]]] = []
    undefined: list[tuple[list[Any], list[Truth]]] = []
    for point in candidates.tolist():
        try:
            truths = reference.values(point)
        except OutOfRange:
            continue
        (real if any(cmath.isfinite(truth.value + truth.doubt) for truth in truths) else undefined).append(
            (point, truths)
        )
        if len(real) == wanted:
            break
    if not real:
        raise VerificationError("The formula is not real and finite at any sample point. Say where it is with ranges.")
    return real + undefined[:wanted]


def _run(source: str, toolchain: Toolchain, points: Sequence[Sequence[float]]) -> np.ndarray:
    compiler = shlex.split(os.environ.get(toolchain.variable) or toolchain.default)
    if not shutil.which(compiler[0]):
        raise VerificationError(f"There is no compiler {compiler[0]!r}. Name one in the variable {toolchain.variable}.")
    # Each line opens with a spare number, so that a formula with no arguments has something to read.
    lines = "".join(" ".join(map(repr, [0.0, *point])) + "\n" for point in points)
    with tempfile.TemporaryDirectory() as folder:
        file, program = Path(folder, "formula" + toolchain.suffix), Path(folder, "formula")
        file.write_text(source, encoding="utf-8")
        for command in ([*compiler, "-O1", file.name, "-o", program.name, "-lm"], [str(program)]):
            done = subprocess.run(command, cwd=folder, input=lines, capture_output=True, text=True, errors="replace")
            if done.returncode:
                raise VerificationError(f"{Path(command[0]).name} failed ({done.returncode}): {done.stderr[-2000:]}")
    return np.array(done.stdout.split(), float).reshape(len(points), -1)


def _entries(outputs: Outputs, numbers: Iterator[float], count: int) -> np.ndarray:
    """The printed outputs, with a row for each of `count` results, and zeros between sparse entries."""
    entries = [
        complex(next(numbers), next(numbers)) if slot.is_complex else next(numbers)
        for slot in outputs.slots
        for _ in range(slot.size)
    ]
    if outputs.pattern is None:
        return np.reshape(entries, (count, -1))
    dense = np.zeros((count, *[len(outputs.by)] * outputs.order), complex if outputs.slots[0].is_complex else float)
    for index, entry in zip(outputs.pattern, entries):
        dense[index] = entry
    return dense.reshape(count, -1)


def _checks(
    reference: Reference, outputs: Outputs, got: np.ndarray, point: list[Any], truths: list[Truth]
) -> Iterator[tuple[complex, Truth, float]]:
    """What was computed, its truth, and the size of what cancelled. Derivatives are checked along random directions."""
    if not outputs.order:
        yield from ((entry, truth, 0.0) for entry, truth in zip(got[:, 0], truths))
        return
    directions = np.zeros((outputs.order, len(point)))
    directions[:, outputs.by] = np.random.default_rng(0).normal(size=(outputs.order, len(outputs.by)))
    directions *= np.abs(point)
    weights = directions[0, outputs.by] if outputs.order == 1 else np.outer(*directions[:, outputs.by]).ravel()
    for terms, truth, slope in zip(got * weights, truths, reference.slopes(point, *directions.tolist())):
        if truth.doubt < math.inf and not (outputs.pattern is not None and cmath.isnan(truth.value)):
            yield terms.sum(), slope, 100**outputs.order * max(np.abs(terms).sum(), abs(truth.value))


def verify_source(source: str, toolchain: Toolchain, plan: Plan, ranges: Ranges | None) -> None:
    """Raise unless the program in `source` prints the right outputs for each entry of the plan."""
    routine, real = _checked_routine(plan), np.float32 if plan.options.precision == "single" else np.float64
    epsilon, candidates = float(np.finfo(real).eps), _candidates(plan, ranges)
    reference = Reference(routine, epsilon, 1e30 if real is np.float32 else 1e300, plan.computation.is_complex)
    samples = _samples(
        reference, candidates.astype(np.result_type(real, np.complex64) if np.iscomplexobj(candidates) else real)
    )
    sizes = [1 + slot.is_complex for slot in plan.variables for _ in range(slot.size)]
    points = [[part for x, size in zip(point, sizes) for part in (x.real, x.imag)[:size]] for point, _ in samples]
    rows = _run(source, toolchain, [[*point, *plan.passed.values()] for point in points])
    parts = [
        *(part for procedure in plan.procedures for part in procedure.parts),
        *[plan.results] * (plan.varying is not None),
    ]
    for (point, truths), row in zip(samples, rows):
        numbers = iter(row)
        for outputs in parts:
            entries = _entries(outputs, numbers, len(truths))
            if any(routine.inputs[place].is_integer for place in outputs.by):
                continue
            for got, truth, scale in _checks(reference, outputs, entries, point, truths):
                if not agrees(got, truth, epsilon, scale):
                    what, place = (
                        ("value", "slope", "second derivative")[outputs.order],
                        dict(zip(map(name_of, routine.inputs), point)),
                    )
                    raise VerificationError(
                        f"The compiled {what} is {got} where mpmath gives {truth.value}, at {place}."
                    )
