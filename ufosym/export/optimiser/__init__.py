"""Makes a lowered program cheaper, by steps that keep its NaN and the bound on its rounding error."""

from ufosym.export.graph import Code
from ufosym.export.optimiser.factoring import factored
from ufosym.export.optimiser.forms import read_forms
from ufosym.export.optimiser.identities import without_repeats
from ufosym.export.optimiser.powers import with_shared_angles, with_shared_roots
from ufosym.export.optimiser.scheduling import scheduled

_LEAST_GAIN = 4  # In multiplications. For less, the formula is better left as its author ordered it.
_LONG = 40  # In fewer steps, repeats are too rare to look for.
_WORTH_REPEATING = 0.9  # The share of the steps that the first round must get below.


def _round(code: Code, of_slopes: bool, finds_repeats: bool = False, opens_brackets: bool = False) -> Code:
    forms = read_forms(without_repeats(code) if finds_repeats else code, of_slopes)
    rival = scheduled(factored(forms, opens_brackets))
    gain = code.graph.cost(code.results) - rival.graph.cost(rival.results)
    return rival if gain >= (1 if finds_repeats or opens_brackets else _LEAST_GAIN) else code


def optimised(code: Code, of_slopes: bool = False) -> Code:
    """The same results from fewer or cheaper steps. Factoring uncovers more repeats, so there are several rounds."""
    code = with_shared_angles(with_shared_roots(code))
    size = len(code.steps())
    if size < _LONG:
        return _round(code, of_slopes) if code.graph.cost(code.results) > _LEAST_GAIN else code
    code = _round(code, of_slopes, finds_repeats=True)
    if len(code.steps()) > _WORTH_REPEATING * size:
        return code
    code = _round(code, of_slopes, finds_repeats=True)
    return _round(code, of_slopes, opens_brackets=True)
