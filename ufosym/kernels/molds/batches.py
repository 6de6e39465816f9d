"""From a canonical mold to a flat program, and the batch kernels built on that: values, fits and snaps."""

import math

import numpy as np

from ufosym.kernels.compiling import helper, kernel
from ufosym.kernels.molds.canonical import copy_mold, exponent_cost, is_whole
from ufosym.kernels.molds.nodes import FREE_COEFFICIENT_COST, FREE_EXPONENT_COST, TERM, VARIABLE
from ufosym.kernels.programs.evaluation import VALUES, forward
from ufosym.kernels.programs.least_squares import GRAM, fit_program
from ufosym.kernels.programs.program import FIXED, OPCODES
from ufosym.kernels.vector.lanes import WIDTH

_VARIABLE, _CONSTANT, _SCALE, _SHIFT, _ADD_SCALED, _MULTIPLY, _DIVIDE, _SQRT, _EXP, _LOG = (
    OPCODES[name]
    for name in ("variable", "constant", "scale", "shift", "add_scaled", "multiply", "divide", "sqrt", "exp", "log")
)
_POWER = OPCODES["power"]
_ZERO, _ONE = 0, 1  # Registers that every lowered mold starts with.
_LARGEST_MULTIPLIED_POWER = 16.0
_ROOM_FOR_A_NODE = 16


@helper
def _emit(code: np.ndarray, at: int, op: int, a: int, b: int, number: float, column: int) -> int:
    step = code[at]
    step.op, step.a, step.b, step.c, step.number, step.column = op, a, b, _ZERO, number, column
    step.active = 0
    step.active = column >= 0 or (op != _VARIABLE and (code[a].active or code[b].active))
    return at + 1


@helper
def _emit_power(code: np.ndarray, at: int, base: int, exponent: float) -> tuple[int, int]:
    """A positive multiple of one half. Returns (next instruction, register of the power)."""
    result, whole = -1, int(exponent)
    if exponent != whole:
        result, at = at, _emit(code, at, _SQRT, base, _ZERO, 0.0, FIXED)
    while whole:
        if whole & 1:
            if result < 0:
                result = base
            else:
                result, at = at, _emit(code, at, _MULTIPLY, result, base, 0.0, FIXED)
        whole >>= 1
        if whole:
            base, at = at, _emit(code, at, _MULTIPLY, base, base, 0.0, FIXED)
    return at, result


@kernel
def lower_mold(mold: np.ndarray, library: np.ndarray, macros: np.ndarray, code: np.ndarray) -> tuple[int, int, int]:
    """Returns (instructions, parameters, linear parameters); no instructions if `code` is too short."""
    count, linear = mold[0].span, 0
    for i in range(count):
        mold[i].register, mold[i].column = -1, FIXED
        if mold[i].parent == 0:
            mold[i].column = linear
            linear += 1
    size = linear
    at = _emit(code, _emit(code, 0, _CONSTANT, _ZERO, _ZERO, 0.0, FIXED), _CONSTANT, _ZERO, _ZERO, 1.0, FIXED)
    for i in range(count - 1, 0, -1):
        node, parent = mold[i], mold[mold[i].parent]
        if at + library[node.index].length + _ROOM_FOR_A_NODE + linear > code.size:
            return 0, 0, 0
        if node.parent == 0:
            continue
        if node.free:
            node.column = size
            size += 1
        value, so_far = node.register, parent.register
        if node.kind == TERM:
            if so_far < 0 and value >= 0 and node.number == 1.0 and not node.free:
                parent.register = value
                continue
            op = (_CONSTANT if so_far < 0 else _SHIFT) if value < 0 else (_SCALE if so_far < 0 else _ADD_SCALED)
            first = max(so_far if value < 0 else value, _ZERO)
            parent.register, at = at, _emit(code, at, op, first, max(so_far, _ZERO), node.number, node.column)
            continue
        symbol = library[node.index]
        if node.kind == VARIABLE:
            value, at = at, _emit(code, at, _VARIABLE, symbol.column, _ZERO, 0.0, FIXED)
            node.register = value
        elif symbol.length:
            offset = at - 1  # A macro's register 0 is its argument.
            for step in macros[symbol.start : symbol.start + symbol.length]:
                a, b = step.a + offset if step.a else value, step.b + offset if step.b else value
                at = _emit(code, at, step.op, a, b, step.number, FIXED)
                code[at - 1].c = step.c + offset if step.c else value
            value = at - 1
        op = _MULTIPLY
        if node.free and symbol.has_zero:  # Slower than exp(b*log(x)), whose slope by b would be NaN at zero.
            at = _emit(code, at, _CONSTANT, _ZERO, _ZERO, node.number, node.column)
            value, at = at, _emit(code, at, _POWER, value, at - 1, 0.0, FIXED)
        elif node.free or not is_whole(2.0 * node.number) or abs(node.number) > _LARGEST_MULTIPLIED_POWER:
            at = _emit(code, at, _LOG, value, _ZERO, 0.0, FIXED)
            at = _emit(code, at, _SCALE, at - 1, _ZERO, node.number, node.column)
            value, at = at, _emit(code, at, _EXP, at - 1, _ZERO, 0.0, FIXED)
        else:
            at, value = _emit_power(code, at, value, abs(node.number))
            if node.number < 0.0:
                op, so_far = _DIVIDE, max(so_far, _ONE)
        if so_far >= 0:
            value, at = at, _emit(code, at, op, so_far, value, 0.0, FIXED)
        parent.register = value
    total = _ZERO
    for i in range(1, count):
        node = mold[i]
        if node.parent == 0:
            total, at = at, _emit(code, at, _ADD_SCALED, max(node.register, _ONE), total, node.number, node.column)
    mold[0].register = total
    return at, size, linear


@kernel
def tabulate_molds(
    molds: np.ndarray,
    library: np.ndarray,
    macros: np.ndarray,
    code: np.ndarray,
    table: np.ndarray,
    work: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write each mold's values on the first rows of the table to out (molds, rows)."""
    tile = work.shape[2] - WIDTH
    for k in range(out.shape[0]):
        length, _, _ = lower_mold(molds[k], library, macros, code)
        for start in range(0, out.shape[1], tile):
            rows = min(tile, out.shape[1] - start)
            forward(code[:length], 0, True, table, start, rows, work[VALUES])
            source, target = work[VALUES, length - 1], out[k, start:]
            for row in range(rows):
                target[row] = source[row] if length else math.nan


@helper
def _sweep(matrix: np.ndarray, size: int, k: int) -> None:
    """One pivot of Gauss-Jordan inversion. On an inverse, it gives the inverse with parameter k held fixed."""
    pivot = matrix[k, k]
    for i in range(size):
        if i != k:
            ratio = matrix[i, k] / pivot
            for j in range(size):
                if j != k:
                    matrix[i, j] -= ratio * matrix[k, j]
            matrix[i, k] = -ratio
    for j in range(size):
        matrix[k, j] /= pivot
    matrix[k, k] = 1.0 / pivot


@helper
def _snap(mold: np.ndarray, size: int, error: float, rate: float, algebra: np.ndarray) -> bool:
    """Round numbers to simple values, while each nat saved raises the log of the squared error by less than `rate`.

    The other numbers move to make up for each rounding, to first order.
    """
    gram, covariance = algebra[GRAM], algebra[GRAM + 1]
    for i in range(size):
        for j in range(size):
            covariance[i, j] = gram[min(i, j), max(i, j)]
        covariance[i, i] = covariance[i, i] * (1.0 + 1e-12) + 1e-300
    for k in range(size):
        _sweep(covariance, size, k)
    snapped = False
    while True:
        least, chosen, target, rise = rate, 0, 0.0, 0.0
        for i in range(1, mold[0].span):
            node = mold[i]
            if not node.free or not covariance[node.column, node.column] > 0.0:
                continue
            for option in range(1 if node.parent == 0 else 3):
                value, saving = 0.0, FREE_COEFFICIENT_COST + 2.0 * node.span
                if option and node.kind == TERM:
                    value, saving = 2.0 * option - 3.0, FREE_COEFFICIENT_COST
                elif option:
                    value = math.floor(node.number * option + 0.5) / option
                    saving = max(FREE_EXPONENT_COST - exponent_cost(value, node.kind), 0.5)
                added = (node.number - value) ** 2 / covariance[node.column, node.column]
                # Far from the fitted value the estimate means little, so near values go first.
                distance = abs(node.number - value) if node.kind != TERM or option else 0.0
                price = (math.log(1.0 + added / error) + rate * distance) / saving
                if price < least:
                    least, chosen, target, rise = price, i, value, added
        if not chosen:
            return snapped
        k = mold[chosen].column
        move = (target - mold[chosen].number) / covariance[k, k]
        for i in range(1, mold[0].span):
            if mold[i].free:
                mold[i].number += move * covariance[mold[i].column, k]
        mold[chosen].number, mold[chosen].free = target, 0
        _sweep(covariance, size, k)
        error += rise
        snapped = True


@kernel
def fit_molds(
    molds: np.ndarray,
    scores: np.ndarray,
    picks: np.ndarray,
    library: np.ndarray,
    macros: np.ndarray,
    code: np.ndarray,
    table: np.ndarray,
    rows: int,
    steps: int,
    tolerance: float,
    floor: float,
    work: np.ndarray,
    algebra: np.ndarray,
    snap_rate: float,
    snapped: np.ndarray,
) -> tuple[float, int]:
    """Fit molds[picks] in place and score their mean squared errors, never below `floor`.

    With a `snap_rate`, rounded copies (not yet canonical) go to `snapped`. Returns (work in nanoseconds of a
    reference core, count of copies).
    """
    spent, copies = 0.0, 0
    for k in picks:
        mold = molds[k]
        length, size, linear = lower_mold(mold, library, macros, code)
        if not length:
            continue
        program, least, bar = code[:length], floor * rows, scores[k].bar * rows
        error, passes = fit_program(program, size, linear, table, rows, steps, tolerance, least, bar, work, algebra)
        spent += 600.0 + passes * (length * (8.0 + 0.22 * rows) + size * size * (3.0 + 0.04 * rows))
        scores[k].error = max(error / rows, floor)
        if error < math.inf:
            best = algebra[GRAM + 1, 0]
            for step in program:
                if step.column >= 0:
                    best[step.column] = step.number
            for i in range(1, mold[0].span):
                if mold[i].free:
                    mold[i].number = best[mold[i].column]
            if snap_rate > 0.0 and copies < snapped.shape[0]:
                copy_mold(mold, snapped[copies])
                copies += _snap(snapped[copies], size, scores[k].error * rows, snap_rate, algebra)
    return spent, copies
