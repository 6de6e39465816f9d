"""Algebra on formulas: simplify, expand, test for equality and encode. docs/algebra.md is the manual."""

from ufosym.algebra.derivation import Derivation
from ufosym.algebra.equivalence import Verdict, equivalent
from ufosym.algebra.expansion import expand
from ufosym.algebra.form_table import Forms, forms
from ufosym.algebra.simplification import simplify, simplify_on_domain

__all__ = ["Derivation", "Forms", "Verdict", "equivalent", "expand", "forms", "simplify", "simplify_on_domain"]
