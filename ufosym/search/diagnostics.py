"""Signs that the best formula has taken noise for signal, or signal for noise, and the rivals that could show it."""

import numpy as np

from ufosym.mold.tree import read, total, write
from ufosym.search import settings
from ufosym.search.objective.objective import Objective
from ufosym.search.standings import Standings
from ufosym.search.workspace import Candidate, Workspace


def rests_on_one_row(objective: Objective, space: Workspace, candidate: Candidate) -> bool:
    """Whether a single row decides one of its constants, as the row's leverage shows."""
    _, slopes = space.linearised(candidate.nodes, objective.table.array)
    basis, _ = np.linalg.qr(np.nan_to_num(slopes * objective.table.multiplier[:, None], posinf=0.0, neginf=0.0))
    return bool(np.square(basis).sum(axis=1).max() >= settings.SOLE_LEVERAGE)


def discounts_the_signal(objective: Objective, space: Workspace, candidate: Candidate) -> bool:
    """Whether nearly all of the variance lies in discounted rows, while little of the rest is explained.

    Such rows may be the only ones that a steep law lifts above the noise.
    """
    if not (objective.likelihood.is_robust and objective.noise > settings.LAWLESS_ERROR):
        return False
    data, f = objective.sample.data, space.values(candidate.nodes, objective.sample.inputs)
    rest = np.delete(data.y, objective.likelihood.outliers(data, f))
    return bool(len(rest) and np.var(rest) < settings.UNDISCOUNTED_SHARE * np.var(data.y))


def _pruned(objective: Objective, space: Workspace, candidate: Candidate) -> list[Candidate]:
    """The formula less one of its outer terms, the longest first."""
    terms = sorted(read(candidate.nodes).children, key=lambda part: -len(list(part.walk())))
    molds = (write(total(*terms[:k], *terms[k + 1 :])) for k in range(len(terms)) if len(terms) > 1)
    return [space.candidate(0, objective.table, candidate.origin) for mold in molds if space.load([mold])]


def contenders(objective: Objective, space: Workspace, standings: Standings) -> list[Candidate]:
    """The best formula, and simpler ones that may show the noise as it is where the best has fitted some of it."""
    best = standings.best
    simpler = [member.item for member in standings.front if 0 < member.item.parameters < best.parameters]
    by_count = list({found.parameters: found for found in simpler}.values())
    risks = best.score.risks or objective.under(objective.likelihood).score(space, best).risks
    if standings.is_exact(objective.table) or risks.get("one row", 0.0) > settings.SUSPECT_RISK:
        pruned = _pruned(objective, space, best)[: 2 * settings.REVIEWED]
        return [best, *pruned, *dict.fromkeys([*simpler[-1:], *by_count, *simpler])][: 4 * settings.REVIEWED]
    return [best, *by_count[::-1]][: settings.REVIEWED]
