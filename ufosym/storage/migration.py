"""Reading format 1, which named a class by its module, and whose objects may have had other attributes."""

from collections.abc import Callable
from typing import Any

State = dict[str, Any]

# Every other class has its name of that time as its tag.
_TAGS = {
    "ufosym.algebra.derivation.Step": "DerivationStep",
    "ufosym.algebra.equivalence.Verdict": "EquivalenceVerdict",
    "ufosym.fuzzy.lyapunov.Verdict": "LyapunovVerdict",
    "ufosym.fuzzy.systems.System": "DynamicalSystem",
}

# By tag, a function from the attributes that format 1 kept to today's. Their values are already decoded and upgraded.
# A new setting or field with a default needs no entry.
_UPGRADES: dict[str, Callable[[State], State]] = {}


def from_format_1(name: str, state: State) -> tuple[str, State]:
    """Today's tag and attributes for an object of format 1."""
    tag = _TAGS.get(name, name.rpartition(".")[2])
    return tag, _UPGRADES.get(tag, dict)(state)
