"""Integrates a flat program over many short intervals side by side, with sensitivities, by Dormand and Prince's pair.

A `bundle` has shape (states, 1 + states + parameters, lanes). For each state it holds the value, then the slopes by the
interval's starting states, then the slopes by the parameters. Each lane is one interval.
"""

import numpy as np

from ufosym.kernels.compiling import helper, kernel
from ufosym.kernels.programs.evaluation import ADJOINTS, COLUMNS, VALUES, backward, forward, load_tile, padded
from ufosym.kernels.programs.program import OPCODES
from ufosym.kernels.programs.tiles import assign, multiply, multiply_add

STAGES = 7
PRESENT, TRIAL = STAGES, STAGES + 1  # The bundles that follow those of the stages' rates.
SPANS, ERRORS = -1, -2  # The rows of `lanes` that follow the program's inputs.
_VARIABLE = OPCODES["variable"]
_TIMES = np.array([0, 1 / 5, 3 / 10, 4 / 5, 8 / 9, 1, 1])
_WEIGHTS = np.array(
    [
        [0, 0, 0, 0, 0, 0],
        [1 / 5, 0, 0, 0, 0, 0],
        [3 / 40, 9 / 40, 0, 0, 0, 0],
        [44 / 45, -56 / 15, 32 / 9, 0, 0, 0],
        [19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729, 0, 0],
        [9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656, 0],
        [35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84],
    ]
)
_ERROR_WEIGHTS = np.array([71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40])


@helper
def _load_inputs(bundle: np.ndarray, drive: np.ndarray, at: float, first: int, rows: int, lanes: np.ndarray) -> None:
    states = bundle.shape[0]
    for i in range(states):
        assign((lanes[i], bundle[i, 0], padded(rows)))
    for j in range(drive.shape[0]):
        for row in range(rows):
            cubic = drive[j, first + row]
            lanes[states + j, row] = ((cubic[0] * at + cubic[1]) * at + cubic[2]) * at + cubic[3]


@helper
def _rates(
    code: np.ndarray,
    outputs: np.ndarray,
    bundle: np.ndarray,
    rows: int,
    lanes: np.ndarray,
    work: np.ndarray,
    out: np.ndarray,
) -> None:
    """The variational equations, with time counted in shares of each lane's interval."""
    states, width, length, spans = bundle.shape[0], bundle.shape[1], padded(rows), lanes[SPANS]
    forward(code, 0, True, lanes, 0, rows, work[VALUES])
    for i in range(states):
        multiply((out[i, 0], work[VALUES, outputs[i]], spans, length))
        for k in range(width - 1 - states):
            assign((work[COLUMNS, k], 0.0, length))
        backward(code[: outputs[i] + 1], spans, length, work)
        for k in range(states):
            assign((out[i, 1 + k], 0.0, length))
        for k in range(width - 1 - states):
            assign((out[i, 1 + states + k], work[COLUMNS, k], length))
        for register in range(outputs[i] + 1):
            j = code[register].a
            if code[register].op == _VARIABLE and j < states:
                for k in range(1, width):
                    multiply_add((out[i, k], work[ADJOINTS, register], bundle[j, k], out[i, k], length))


@helper
def _error(bundles: np.ndarray, step: float, tolerance: np.ndarray, first: int, rows: int, errors: np.ndarray) -> float:
    """The largest error of a step in any lane, as a multiple of what is allowed."""
    worst = 0.0
    for i in range(bundles.shape[1]):
        assign((errors, 0.0, padded(rows)))
        for stage in range(STAGES):
            multiply_add((errors, bundles[stage, i, 0], step * _ERROR_WEIGHTS[stage], errors, padded(rows)))
        for row in range(rows):
            error = abs(errors[row]) / (tolerance[first + row, i] + 1e-13 * abs(bundles[PRESENT, i, 0, row]))
            worst = max(worst, error) if error < np.inf else np.inf
    return worst


@kernel
def integrate_intervals(
    code: np.ndarray,
    outputs: np.ndarray,
    starts: np.ndarray,
    spans: np.ndarray,
    drive: np.ndarray,
    tolerance: np.ndarray,
    most_steps: int,
    bundles: np.ndarray,
    lanes: np.ndarray,
    work: np.ndarray,
    out: np.ndarray,
) -> int:
    """Write each interval's last bundle to out (intervals, states, columns). Returns the steps taken, or -1 on failure.

    `starts` and `tolerance` have shape (intervals, states). `drive` (inputs, intervals, 4) holds each other input as a
    cubic in the share of the interval that has passed. Every instruction must be marked active.
    """
    states, width, tile, total = bundles.shape[1], bundles.shape[2], bundles.shape[3], 0
    size = states * width * tile
    present, trial = bundles[PRESENT], bundles[TRIAL]
    for first in range(0, spans.size, tile):
        rows = min(tile, spans.size - first)
        load_tile(lanes[SPANS], spans, first, rows, 0.0)
        assign((present, 0.0, size))
        for i in range(states):
            assign((present[i, 1 + i], 1.0, tile))
            for row in range(rows):
                present[i, 0, row] = starts[first + row, i]
        _load_inputs(present, drive, 0.0, first, rows, lanes)
        _rates(code, outputs, present, rows, lanes, work, bundles[0])
        at, step, steps = 0.0, 1.0, 0
        while at < 1.0 - 1e-14:
            steps += 1
            if steps > most_steps or step < 1e-9:
                return -1
            step = min(step, 1.0 - at)
            for stage in range(1, STAGES):
                assign((trial, present, size))
                for earlier in range(stage):
                    multiply_add((trial, bundles[earlier], step * _WEIGHTS[stage, earlier], trial, size))
                _load_inputs(trial, drive, at + step * _TIMES[stage], first, rows, lanes)
                _rates(code, outputs, trial, rows, lanes, work, bundles[stage])
            error = _error(bundles, step, tolerance, first, rows, lanes[ERRORS])
            if error <= 1.0:
                at += step
                assign((present, trial, size))
                assign((bundles[0], bundles[STAGES - 1], size))
            step *= min(max(0.9 * (error + 1e-10) ** -0.2, 0.1), 5.0)
        total += steps
        for row in range(rows):
            for i in range(states):
                for k in range(width):
                    out[first + row, i, k] = present[i, k, row]
    return total
