"""Symbolic algebra on sympy trees: from data to a formula, and from a formula to C and Fortran."""

from ufosym.core.lazy import lazy_names

__version__ = "0.1.0"

# Names load on first use, so that simplifying a formula imports neither Numba nor scikit-learn.
_HOMES = {
    "UFORegressor": "estimators.ufo",
    "UFOClassifier": "estimators.classifier",
    "FormulaRegressor": "estimators.formula",
    "ODERegressor": "dynamics.regressor",
    "Constraints": "priors.constraints",
    "Pool": "mold.pool",
    "Routine": "core.routine",
    "parse": "syntax",
    "generate": "mold.generation",
    "simplify": "algebra",
    "expand": "algebra",
    "equivalent": "algebra",
    "forms": "algebra.form_table",
    "encode": "algebra.encoding",
    "compress": "shorten.compression",
    "ToleranceError": "core.errors",
    "decode": "shorten.decode",
    "lambdify": "export.compiled.fused",
    **dict.fromkeys(("to_c", "to_fortran", "to_python", "to_jax", "to_torch", "to_latex", "to_excel"), "export"),
    "to_sympy": "convert",
    "save": "storage",
    "load": "storage",
}
_SUBPACKAGES = ("dynamics", "methods", "networks", "fuzzy", "plot")

__all__ = [*_HOMES, *_SUBPACKAGES]
__getattr__, __dir__ = lazy_names(__name__, _HOMES, _SUBPACKAGES)
