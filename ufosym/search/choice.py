"""Which member of the front to trust most on rows that the search has not seen."""

import numpy as np

from ufosym.search.engine import Search
from ufosym.search.observations import Observations
from ufosym.search.workshop import Candidate, Workshop, workshop_for

_FEW_ROWS = 60  # With fewer, some row always decides a constant alone, and leaving it out says nothing.
_ROUGH = 0.02  # Below this error the leader may be the law, whatever the other members say.
_VOTERS, _NEARBY_ROWS, _JITTER = 24, 2048, 0.2
_USUAL_DRIFT = 0.1


def ranked(search: Search) -> list[Candidate]:
    """By description length. Under noise, a fit pays for the error that it gains when each row is left out.

    On a rough table it also pays for straying, between the rows, from what the other leaders predict.
    """
    observations, rows = search.observations, len(search.observations.y)
    members = sorted(search.candidates, key=search.description_length)
    if not search.is_noisy or rows < _FEW_ROWS:
        return members
    shop = workshop_for(search.library, rows)
    inflations = [shop.left_out_inflation(member.nodes, observations.table) for member in members]
    lengths = np.array([search.description_length(member) for member in members]) + rows * np.log(inflations)
    if members[0].error > _ROUGH:
        drifts = _drifts(shop, members, np.argsort(lengths, kind="stable")[:_VOTERS], observations)
        lengths += rows * np.log1p(np.maximum(drifts - _USUAL_DRIFT, 0.0))
    return [members[k] for k in np.argsort(lengths, kind="stable")]


def _nearby_rows(observations: Observations) -> np.ndarray:
    """Rows that might come next: the table's own, with each number moved a random way along its column's ranks."""
    table, rng = observations.table, np.random.default_rng(0)
    rows = table.shape[1]
    sources = np.arange(_NEARBY_ROWS) % rows
    nearby = np.ascontiguousarray(table[:, sources])
    for column in observations.varying:
        if observations.symbols[column] not in observations.indicators:
            order = np.argsort(table[column], kind="stable")
            ranks = np.argsort(order)[sources] + np.rint(rng.normal(0, _JITTER * rows, _NEARBY_ROWS)).astype(np.intp)
            nearby[column] = table[column, order[np.clip(ranks, 0, rows - 1)]]
    return nearby


def _drifts(shop: Workshop, members: list[Candidate], voters: np.ndarray, observations: Observations) -> np.ndarray:
    """How much further from the voters' median each member lies on nearby rows than on the table's, over the noise."""

    def distances(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values = np.array([shop.values(member.nodes, table) for member in members])
        values = np.nan_to_num(values / np.ptp(observations.y), nan=1e50).clip(-1e50, 1e50)
        median = np.median(values[voters], axis=0)
        return np.mean((values - median) ** 2, axis=1), median

    (seen, median), (unseen, _) = distances(observations.table), distances(_nearby_rows(observations))
    return (unseen - seen) / np.mean((observations.y / np.ptp(observations.y) - median) ** 2)
