"""The one evaluator: runs a flat program over rows, a tile at a time, forwards for values and backwards for slopes.

`inputs` has shape (variables, rows). `work` has shape (3, registers, tile + WIDTH) and holds values, adjoints and
Jacobian columns; the spare WIDTH keeps its rows off the same cache sets.
"""

import math

import numpy as np

from ufosym.kernels.compiling import helper, kernel
from ufosym.kernels.programs.program import OPCODES
from ufosym.kernels.programs.tiles import apply_operation, assign, pull_back
from ufosym.kernels.vector.lanes import WIDTH

TILE = 256
VALUES, ADJOINTS, COLUMNS = range(3)
_VARIABLE, _LOOKUP = OPCODES["variable"], OPCODES["lookup"]


def aligned_zeros(*shape: int) -> np.ndarray:
    """Zeros that start on a cache line."""
    size = math.prod(shape)
    raw = np.zeros(size + WIDTH)
    start = -raw.__array_interface__["data"][0] % 64 // 8
    return raw[start : start + size].reshape(shape)


def workspace(registers: int, tile: int = TILE) -> np.ndarray:
    return aligned_zeros(3, registers + 3, tile + WIDTH)


@helper
def padded(rows: int) -> int:
    return (rows + WIDTH - 1) // WIDTH * WIDTH


@helper
def load_tile(tile: np.ndarray, source: np.ndarray, start: int, rows: int, padding: float) -> None:
    whole = rows // WIDTH * WIDTH
    assign((tile, source[start:], whole))
    for row in range(whole, padded(rows)):
        tile[row] = source[start + row] if row < rows else padding


@helper
def look_up(code: np.ndarray, i: int, length: int, values: np.ndarray) -> None:
    for row in range(length):
        key = values[code[i].a, row]
        is_listed = 0 <= key < code[i].b and key == int(key)
        values[i, row] = code[i + 1 + int(key)].number if is_listed else key if key != key else code[i].number


@helper
def forward(
    code: np.ndarray, first: int, fresh: bool, inputs: np.ndarray, start: int, rows: int, values: np.ndarray
) -> None:
    """Run code[first:] on a tile. Unless the tile is `fresh`, inactive registers still hold their values."""
    length = padded(rows)
    i = first
    while i < code.size:
        step = code[i]
        if fresh or step.active:
            if step.op == _VARIABLE:
                load_tile(values[i], inputs[step.a], start, rows, inputs[step.a, start])
            elif step.op == _LOOKUP:
                look_up(code, i, length, values)
            else:
                apply_operation((step.op, values, values.shape[1], i, step.a, step.b, step.c, step.number, length))
        i += 1 + step.b if step.op == _LOOKUP else 1


@helper
def backward(code: np.ndarray, seed: np.ndarray, length: int, work: np.ndarray) -> None:
    """Fill the adjoints of active registers, and each parameter's column, with seed * d(last register)."""
    values, adjoints, columns = work[VALUES], work[ADJOINTS], work[COLUMNS]
    for i in range(code.size - 1):
        if code[i].active:
            assign((adjoints[i], 0.0, length))
    assign((adjoints[code.size - 1], seed, length))
    for i in range(code.size - 1, -1, -1):
        step = code[i]
        if step.active and step.op != _VARIABLE:
            column = columns[step.column] if step.column >= 0 else columns[columns.shape[0] - 1]
            stride = values.shape[1]
            pull_back((step.op, values, adjoints, column, stride, i, step.a, step.b, step.c, step.number, length))


@kernel
def run_program(
    code: np.ndarray, outputs: np.ndarray, inputs: np.ndarray, work: np.ndarray, out: np.ndarray, slopes: np.ndarray
) -> None:
    """Write the `outputs` registers to out (outputs, rows), and the last one's slopes to (parameters, rows)."""
    tile = work.shape[2] - WIDTH
    ones = work[COLUMNS, slopes.shape[0]]
    for start in range(0, inputs.shape[1], tile):
        rows = min(tile, inputs.shape[1] - start)
        forward(code, 0, True, inputs, start, rows, work[VALUES])
        for k in range(outputs.size):
            source, target = work[VALUES, outputs[k]], out[k, start:]
            for row in range(rows):
                target[row] = source[row]
        if slopes.shape[0]:
            assign((ones, 1.0, padded(rows)))
            backward(code, ones, padded(rows), work)
            for k in range(slopes.shape[0]):
                source, target = work[COLUMNS, k], slopes[k, start:]
                for row in range(rows):
                    target[row] = source[row]
