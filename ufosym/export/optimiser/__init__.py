"""Makes a lowered program cheaper. Nothing is multiplied out and nothing cancels, so NaN and accuracy are kept."""

from ufosym.export.graph import Code
from ufosym.export.optimiser.factoring import factored
from ufosym.export.optimiser.forms import read_forms
from ufosym.export.optimiser.powers import with_shared_roots
from ufosym.export.optimiser.scheduling import scheduled

_LEAST_GAIN = 4  # In multiplications. For less, the formula is better left as its author ordered it.


def optimised(code: Code, of_slopes: bool = False) -> Code:
    """The same results from fewer or cheaper steps."""
    code = with_shared_roots(code)
    if sum(bool(step.operands) for step in code.steps().values()) <= _LEAST_GAIN:
        return code
    rival = scheduled(factored(read_forms(code, of_slopes)))
    return rival if rival.graph.cost(rival.results) <= code.graph.cost(code.results) - _LEAST_GAIN else code
