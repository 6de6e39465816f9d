"""How many digits each constant needs in print, judged by what rounding it does to the formula's values."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import sympy as sp
from sympy.core.relational import Relational

from ufosym.core.routine import Routine, expressions
from ufosym.core.substitution import substitute
from ufosym.numerics.evaluation import run_with_jacobian
from ufosym.numerics.lowering import lower

FEWEST, MOST = 4, 17
_SHARE_OF_NOISE = 0.1  # Rounding may add this share of the noise, which adds half a per cent to the error.
_FINEST, _COARSEST = 1e-6, 1e-3  # Limits on what it may add, as shares of the values' range.
_THRESHOLD_SHARE = 1e-4  # Of its column's range: how far rounding may move a threshold, which has no slope.
_TYPICAL = 0.9  # The quantile of the effects that counts. Points near a pole would ask for every digit.


def _digits_within(value: float, allowed: float) -> int:
    return next((k for k in range(FEWEST, MOST) if abs(float(f"{value:.{k}g}") - value) <= allowed), MOST)


def printed_digits(
    formula: Routine, points: np.ndarray, noise: Sequence[Callable[[np.ndarray], np.ndarray | float]]
) -> dict[float, int]:
    """The significant digits for each Float, by its size, with which the formula keeps its values at the points.

    `noise` gives, for each output, the standard deviation at its values.

    >>> x = sp.Symbol("x")
    >>> formula = Routine((x,), (), (0.123456789 * x**2 - 493827.156,))
    >>> sorted(printed_digits(formula, np.linspace(1990, 2010, 9)[:, None], [lambda f: 0.3]).values())
    [8, 8]
    """
    trees = expressions(formula)
    numbers = {
        number: sp.Dummy() for tree in trees for number in tree.atoms(sp.Float) if 0 < abs(float(number)) < math.inf
    }
    values = {symbol: float(number) for number, symbol in numbers.items()}
    steps = tuple((symbol, substitute(value, numbers)) for symbol, value in formula.assignments)
    allowed = np.full(len(numbers), np.inf)
    for output, deviation in zip(formula.outputs, noise):
        program = lower(Routine(formula.inputs, steps, (substitute(output, numbers),)), formula.inputs, values)
        f, slopes = run_with_jacobian(program, points)
        f, slopes = f[np.isfinite(f)], np.nan_to_num(slopes[np.isfinite(f)])
        if len(f) and numbers:
            extent = np.ptp(np.quantile(f, [1 - _TYPICAL, _TYPICAL])) or np.abs(f).max()
            finest = _FINEST * np.minimum(extent, np.abs(f))
            harmless = np.clip(_SHARE_OF_NOISE * deviation(f), finest, _COARSEST * extent) / math.sqrt(len(numbers))
            allowed = np.fmin(allowed, 1 / np.quantile(np.abs(slopes) / (harmless[:, None] + 1e-300), _TYPICAL, axis=0))
    widths = dict(zip(formula.inputs, np.ptp(points, axis=0)))
    for test in (test for tree in trees for test in tree.atoms(Relational)):
        width = min((widths[symbol] for symbol in test.free_symbols if widths.get(symbol)), default=np.inf)
        allowed = np.where(
            [test.has(number) for number in numbers], np.fmin(allowed, _THRESHOLD_SHARE * width), allowed
        )
    digits: dict[float, int] = {}
    for value, limit in zip(map(abs, values.values()), allowed):
        digits[value] = max(digits.get(value, FEWEST), _digits_within(value, limit))
    return digits
