"""The cheapest formula within a tolerance: minimax forms first, then pieces, then a search for something cheaper."""

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace

import numpy as np
import sympy as sp

from ufosym.core.trees import size
from ufosym.fitting.dataset import Dataset
from ufosym.fitting.likelihoods import LOSSES, Likelihood
from ufosym.mold.pool import Pool
from ufosym.shorten import pieces
from ufosym.shorten.costs import constants
from ufosym.shorten.front import EXACT, Competition
from ufosym.shorten.minimax.selection import offer_ratios
from ufosym.shorten.targets import Target
from ufosym.shorten.tolerance import Tolerance

# search(share of the budget, most nodes, guesses) gives the formulas of a front.
Search = Callable[[float, int, Sequence[sp.Expr]], Iterable[sp.Expr]]

LARGEST_FOUND = 60  # Nodes. The search seldom improves on a minimax form with anything longer.
MINIMAX_SHARE, _SEARCH_SHARES = 0.3, (0.15, 0.25, 0.3)  # Of the budget.
_LEAST_PROGRESS = 0.95  # A search goes on if it has brought the projected cost down to this share.
_MOST_OF_THE_WAY = 0.6  # Of the digits that are wanted. The first few come cheaply, and say little about the last.
_BREADTHS = (0.1, 4.0)  # Of the choice among minimax families, which grows as the root of the effort.
_MOST_INPUTS = 12  # With more, a polynomial of any use has too many terms.
_MOST_HALVINGS = 3
_MANY_CONSTANTS = 30  # Two halves of a smooth function hardly ever beat one formula with fewer.


def weighted(data: Dataset, scale: np.ndarray, tolerance: Tolerance) -> tuple[Dataset, Likelihood]:
    """The rows and the loss for a search that divides each residual by its `scale`, in the tolerance's norm."""
    loss, power = ("max", 1) if tolerance.norm == "max" else ("squared", 2)
    return replace(data, weight=np.maximum(scale.min() / scale, 1e-150) ** power), LOSSES[loss]


def offer_minimax_forms(competition: Competition, pool: Pool, effort: float) -> None:
    """Polynomials and ratios, whole or in pieces."""
    if 0 < len(competition.target.symbols) <= _MOST_INPUTS and not pool.is_restricted:
        functions = {entry.name for entry in pool.entries}
        _offer_forms(competition, functions, float(np.clip(math.sqrt(effort), *_BREADTHS)), _MOST_HALVINGS)


def _offer_forms(competition: Competition, functions: Collection[str], breadth: float, halvings: int) -> None:
    target = competition.target

    def offer_pieces(column: int, cuts: list[pieces.Cut], halvings: int) -> None:
        formulas = []
        for piece in pieces.split(target, column, cuts) if cuts else ():
            part = Competition(piece, competition.cost, go_on=competition.go_on)
            _offer_forms(part, functions, min(breadth, 0.3), halvings)
            if part.best is None or part.least_cost >= competition.least_cost:
                return
            formulas.append(part.best.expr)
        if formulas:
            competition.offer_as_it_is(pieces.joined(target.symbols[column], cuts, formulas), is_safe=True)

    columns = np.flatnonzero(target.ends[0] < target.ends[1]).tolist()
    if halvings == _MOST_HALVINGS:
        for column in columns:
            offer_pieces(column, pieces.breaks(target, column), 0)
    offer_ratios(competition, functions, breadth)
    best = competition.best
    is_dear = best is None or (halvings == _MOST_HALVINGS and constants(best.expr) >= _MANY_CONSTANTS)
    if is_dear and halvings and len(columns) == 1 and competition.go_on():
        offer_pieces(columns[0], pieces.middle(target, columns[0]), halvings - 1)


def offer_searched_forms(competition: Competition, search: Search, largest: int = LARGEST_FOUND) -> None:
    """Ever longer searches among formulas that could be cheaper than the best so far, for as long as they gain."""
    target, found = competition.target, list[sp.Expr]()
    projected = math.inf
    for share in _SEARCH_SHARES:
        best, before = competition.best, competition.least_cost
        if best is not None and _cannot_be_beaten(competition):
            return
        nodes = (
            largest
            if best is None
            else min(largest, LARGEST_FOUND, size(best.expr) + (2 if competition.cost is size else 20))
        )
        found = list(search(share, nodes, [expr for expr in found if size(expr) <= nodes]))
        projected_before = min(projected, before)
        for expr in sorted(found, key=competition.cost):
            # Dropping needless constants may yet make a slightly dearer formula the cheapest.
            if competition.cost(expr) <= 1.3 * competition.least_cost + 1:
                error = competition.offer(expr)
                projected = min(projected, _projected_cost(target, competition.cost(expr), error))
            else:
                competition.keep_for_front([expr])
        best = competition.best
        is_exact = best is not None and best.error <= EXACT * target.unit
        has_hope = best is None or competition.least_cost < before or projected < _LEAST_PROGRESS * projected_before
        if is_exact or not has_hope or not competition.go_on():
            return


def _projected_cost(target: Target, cost: float, error: float) -> float:
    """Of a formula that misses the tolerance, once it has bought the other digits at the same price."""
    if not target.limit < error < target.unit:
        return math.inf
    gained = math.log(target.unit / error) / math.log(target.unit / target.limit)
    return cost / gained if gained > _MOST_OF_THE_WAY else math.inf


def _cannot_be_beaten(competition: Competition) -> bool:
    """Whether the best formula is no more than a product of the inputs that it uses."""
    assert competition.best is not None
    expr = competition.best.expr
    return size(expr) <= len(expr.free_symbols) + 1
