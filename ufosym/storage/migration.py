"""Reading format 1, which named a class by its module, and whose objects may have had other attributes."""

from collections.abc import Callable
from typing import Any

import numpy as np

State = dict[str, Any]

# Every other class has its name of that time as its tag.
_TAGS = {
    "ufosym.algebra.derivation.Step": "DerivationStep",
    "ufosym.algebra.equivalence.Verdict": "EquivalenceVerdict",
    "ufosym.fuzzy.lyapunov.Verdict": "LyapunovVerdict",
    "ufosym.fuzzy.systems.System": "DynamicalSystem",
}


def _uncertainty(state: State) -> State:
    """The noise had the variance `variance * (|f|**power + floor**power)`, or just `variance` for the power 0."""
    from ufosym.fitting.dataset import Dataset  # Here, so that loading a bare formula imports no SciPy.
    from ufosym.fitting.likelihoods import Noise, Poisson, spreads, tails

    variance, power, floor = (state.pop(name) for name in ("variance", "power", "floor"))
    spread = spreads.Proportional(floor) if power == 2 else spreads.Level()
    likelihood = Poisson(variance) if power == 1 else Noise(spread, tails.Normal(variance**0.5))
    return state | {"likelihood": likelihood, "noise": likelihood.describe(Dataset(np.zeros((0, 0)), np.zeros(0)))}


# By tag, a function from the attributes that format 1 kept to today's. Their values are already decoded and upgraded.
# A new setting or field with a default needs no entry.
_UPGRADES: dict[str, Callable[[State], State]] = {"Uncertainty": _uncertainty}


def from_format_1(name: str, state: State) -> tuple[str, State]:
    """Today's tag and attributes for an object of format 1."""
    tag = _TAGS.get(name, name.rpartition(".")[2])
    return tag, _UPGRADES.get(tag, dict)(state)
