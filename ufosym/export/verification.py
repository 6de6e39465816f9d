"""`verify=True`: builds exported source with the user's compiler, runs it, and compares it with mpmath."""

import math
import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import sympy as sp

from ufosym.core.errors import SettingError, VerificationError, suggestion
from ufosym.export.names import name_of
from ufosym.export.plan import Plan
from ufosym.export.reference import OutOfRange, Reference, Truth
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


def agrees(got: float, truth: Truth, epsilon: float, scale: float = 0.0) -> bool:
    """Whether rounding explains the difference. `scale` is the size of terms that cancelled in `got`."""
    if truth.doubt == math.inf or got == truth.value:
        return True
    if math.isnan(truth.value):
        return math.isnan(got)
    return abs(got - truth.value) <= 100 * truth.doubt + 200 * epsilon * max(abs(truth.value), scale)


def _candidates(inputs: Sequence[sp.Basic], ranges: Ranges | None) -> np.ndarray:
    """An argument such as q(t) is sampled as a symbol of that name."""
    symbols = [item if item.is_Symbol else sp.Symbol(str(item)) for item in inputs]
    box, names = read_ranges(ranges, symbols), [symbol.name for symbol in symbols]
    for key in map(name_of, ranges or ()):
        if key not in names:
            raise SettingError(f"ranges names {key!r}, which is not an argument.{suggestion(key, names)}")
    return np.array([list(point.values()) for point in scattered(symbols, box, _CANDIDATES, _SCALES)], float)


def _samples(reference: Reference, candidates: np.ndarray) -> list[tuple[list[float], list[Truth]]]:
    """Points with their true values; at most half are outside the formula's domain."""
    wanted = min(_MOST_POINTS, max(_FEWEST_POINTS, _WORK // (len(reference) + 1)))
    real: list[tuple[list[float], list[Truth]]] = []
    undefined: list[tuple[list[float], list[Truth]]] = []
    for point in candidates.tolist():
        try:
            truths = reference.values(point)
        except OutOfRange:
            continue
        (real if any(math.isfinite(truth.value + truth.doubt) for truth in truths) else undefined).append(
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


def verify_source(source: str, toolchain: Toolchain, plan: Plan, is_single: bool, ranges: Ranges | None) -> None:
    """Raise unless the program in `source` prints the right values, and slopes if the plan has them."""
    routine, real = plan.subject.routine, np.float32 if is_single else np.float64
    epsilon = float(np.finfo(real).eps)
    reference = Reference(routine, epsilon, 1e30 if is_single else 1e300)
    samples = _samples(reference, _candidates(routine.inputs, ranges).astype(real))
    rows = _run(source, toolchain, [[*point, *plan.passed.values()] for point, _ in samples])
    rng, count = np.random.default_rng(0), len(routine.outputs)
    for (point, truths), row in zip(samples, rows):
        checks = [("value", got, truth, 0.0) for got, truth in zip(row, truths)]
        if plan.gradient and not any(symbol.is_integer for symbol in routine.inputs):
            direction = rng.normal(size=len(point)) * point
            terms = row[count:].reshape(count, -1) * direction
            for parts, truth, slope in zip(terms, truths, reference.slopes(point, direction.tolist())):
                if truth.doubt < math.inf:
                    checks.append(("slope", parts.sum(), slope, 100 * max(np.abs(parts).sum(), abs(truth.value))))
        for what, got, truth, scale in checks:
            if not agrees(got, truth, epsilon, scale):
                place = dict(zip(plan.variables, point))
                raise VerificationError(f"The compiled {what} is {got} where mpmath gives {truth.value}, at {place}.")
