"""What the estimators that choose terms from a family share."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import sympy as sp

from ufosym.estimators.base import SymbolicEstimator
from ufosym.estimators.validation import Rule, whole
from ufosym.networks.learning.families import FAMILY, NAMES, basis, products
from ufosym.networks.learning.neurons import LearnedNeurons
from ufosym.networks.learning.selection import CRITERION, SELECTION, Selector, term_cost


@dataclass(eq=False, repr=False, kw_only=True)
class Learner(LearnedNeurons, SymbolicEstimator):
    family: Any = "polynomial"
    degree: int = 3
    selection: str | None = "auto"
    criterion: str = "mdl"

    _rules: ClassVar[dict[str, Rule]] = {
        "family": FAMILY,
        "degree": whole(1),
        "selection": SELECTION,
        "criterion": CRITERION,
    }

    def _families(self) -> list[Any]:
        return list(NAMES) if self.family == "auto" else [self.family]

    def _selector(self, rows: int, candidates: int, max_terms: int | None = None) -> Selector:
        most = max(min(max_terms or rows, rows // 2), 1)
        return Selector(self.selection, term_cost(self.criterion, rows, candidates), most)

    def _indicators(self, symbol: sp.Symbol) -> list[sp.Expr]:
        """For each value of a categorical column but the first."""
        codes = range(1, len(self.categories_[symbol.name]))
        return [sp.Piecewise((1, sp.Eq(symbol, code)), (0, True)) for code in codes]

    def _terms(self, family: Any, X: np.ndarray, interactions: int) -> list[sp.Expr]:
        """The constant, and the products of the functions of up to that many columns."""
        bases = [
            self._indicators(symbol) if symbol.name in self.categories_ else basis(family, symbol, self.degree, values)
            for symbol, values in zip(self.symbols_, X.T)
        ]
        return [sp.S.One, *products(bases, interactions)]
