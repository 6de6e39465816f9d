"""The ways to make new molds. A proposer is a function of a `Race`, named here, with a share in `settings.Style`."""

from collections.abc import Callable

from ufosym.search.islands.race import Race
from ufosym.search.proposers.breaks import add_break
from ufosym.search.proposers.compositions import compose
from ufosym.search.proposers.local import add_shape, breed, grow_leader
from ufosym.search.proposers.parts import search_part
from ufosym.search.proposers.peaks import add_peaks
from ufosym.search.proposers.phases import follow_phase
from ufosym.search.proposers.rational import fit_ratio
from ufosym.search.proposers.refills import refill, try_argument
from ufosym.search.proposers.stepwise import select_stepwise
from ufosym.search.proposers.symmetry import search_groups
from ufosym.search.proposers.waves import add_waves

Proposer = Callable[[Race], None]

PROPOSERS: dict[str, Proposer] = {
    "breed": breed,
    "grow": grow_leader,
    "refill": refill,
    "argument": try_argument,
    "shape": add_shape,
    "break": add_break,
    "stepwise": select_stepwise,
    "waves": add_waves,
    "phase": follow_phase,
    "compose": compose,
    "peaks": add_peaks,
    "ratio": fit_ratio,
    "symmetry": search_groups,
    "part": search_part,
}
