"""Makes a lowered program cheaper, by steps that keep the bound on its rounding error.

Reordered sums and products can overflow where the written ones do not, and differ from them on a pole. So the result
is a shortcut, which checks the sizes of a few values and leaves any other point to the program as written.
"""

from collections import Counter
from functools import reduce
from typing import NamedTuple

from ufosym.export.graph import Code
from ufosym.export.optimiser.factoring import factored
from ufosym.export.optimiser.forms import read_forms
from ufosym.export.optimiser.identities import without_repeats
from ufosym.export.optimiser.powers import with_shared_angles, with_shared_roots
from ufosym.export.optimiser.ranges import MARKS, Checks, checks, marked
from ufosym.export.optimiser.scheduling import scheduled
from ufosym.export.optimiser.singularities import factors
from ufosym.numerics.cost import cost_of

_LONG = 40  # In fewer steps, repeats are too rare to look for.
_WORTH_REPEATING = 0.9  # The share of the steps that the first round must get below.
# In multiplications. A check has three or four instructions, but in scalar code nothing waits for them.
SCALAR_CHECK, VECTOR_CHECK = 2, 4
_LEAST_GAIN, _LEAST_SHARE = 4, 0.1  # For less, the formula is better left as its author ordered it.


class Shortcut(NamedTuple):
    """Code whose results hold wherever the checks pass."""

    code: Code
    checks: Checks

    def poisoned(self) -> Code:
        """The same, but with NaN as its first result where a check fails."""
        (graph, (first, *rest)), (kinds, limit) = self

        def check(poison: int, register: int) -> int:
            return graph.emit(f"checked_{kinds[register]}", poison, register, number=2.0**limit)

        return Code(graph, [graph.emit("defined", reduce(check, kinds, graph.constant(0)), first), *rest])


def _round(code: Code, of_slopes: bool, finds_repeats: bool = False, **how: bool) -> Code:
    rival = scheduled(factored(read_forms(without_repeats(code) if finds_repeats else code, of_slopes), **how))
    return rival if rival.graph.cost(rival.results) < code.graph.cost(code.results) else code


def _repeated_divisions(code: Code) -> int:
    steps, uses, counts = code.steps(), code.uses(), Counter[int]()
    divisions = [register for register, step in steps.items() if step.name == "divide"]
    for register in divisions:
        counts.update(dict.fromkeys(factors(steps, steps[register].operands[1]), uses[register]))
    return min(len(divisions), counts.total() - len(counts))


def _most_gain(code: Code) -> int:
    """Roughly the most that rewriting could save."""
    names = (step.name for step in code.steps().values() if step.name in ("multiply", "power", "tan"))
    return cost_of([*names, *["divide"] * _repeated_divisions(code)])


def optimised(code: Code, of_slopes: bool = False, adds_marks: bool = False) -> Code:
    """The same results from fewer or cheaper steps. Factoring uncovers more repeats, so there are several rounds.

    Divisors leave their sums last, as most terms share one, which would hide the factors that pay more.
    """
    code = with_shared_angles(with_shared_roots(code))
    code = marked(code) if adds_marks else code
    if not _most_gain(code):
        return code
    if (size := len(code.steps())) < _LONG:
        return _round(code, of_slopes, takes_divisors=True)
    code = _round(code, of_slopes, finds_repeats=True)
    if len(code.steps()) <= _WORTH_REPEATING * size:
        code = _round(_round(code, of_slopes, finds_repeats=True), of_slopes, opens_brackets=True)
    return _round(code, of_slopes, takes_divisors=True) if _repeated_divisions(code) else code


def _pays(gain: float, cost: int, cost_of_checks: int) -> bool:
    return gain - cost_of_checks >= max(_LEAST_GAIN, _LEAST_SHARE * cost)


def may_pay(written: Code, check_cost: int) -> bool:
    """Whether it is worth looking for a shortcut."""
    names = [step.name for step in written.steps().values()]
    return _pays(_most_gain(written), cost_of(names), check_cost * names.count("variable"))


def shortcut(written: Code, rewritten: Code, precision: str, check_cost: int, is_wanted: bool) -> Shortcut | None:
    """`rewritten` ends with its marks. None if it does not pay for its checks, unless it `is_wanted` in any case."""
    if (found := checks(rewritten, precision)) is None or not found.kinds:
        return None
    graph = rewritten.graph
    results = [register for register in rewritten.results if graph.steps[register].name not in MARKS]
    cost = written.graph.cost(written.results)
    pays = _pays(cost - graph.cost([*results, *found.kinds]), cost, check_cost * len(found.kinds))
    return Shortcut(Code(graph, results), found) if pays or is_wanted else None
