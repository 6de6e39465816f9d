"""Algebra on formulas: simplify, expand, test for equality and encode. docs/algebra.md is the manual."""

from ufosym.algebra.derivation import Derivation
from ufosym.algebra.equivalence import Verdict, equivalent
from ufosym.algebra.expansion import expand
from ufosym.algebra.simplification import simplify, simplify_on_domain

__all__ = ["Derivation", "Verdict", "equivalent", "expand", "simplify", "simplify_on_domain"]
