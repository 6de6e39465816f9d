"""`FunctionalNetworkRegressor`: the standard functional networks, learned from a table."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
import sympy as sp
from sklearn.model_selection import KFold, check_cv

from ufosym.core.errors import DataError
from ufosym.core.seeds import generator
from ufosym.estimators.base import SymbolicRegressor
from ufosym.estimators.validation import Rule, one_of, whole
from ufosym.methods.base import Rows
from ufosym.networks.equations.calls import Names, substitute
from ufosym.networks.learning.base import Learner
from ufosym.networks.learning.families import (
    basis,
    check_family_keys,
    combination,
    family_of,
    table,
)
from ufosym.networks.learning.joint_fit import JointFit
from ufosym.networks.learning.monotone import at, increasing_range, solved
from ufosym.networks.learning.scales import Slopes, fit_scale, without_needless_intercept
from ufosym.networks.learning.selection import coefficients, empty_model, term_cost
from ufosym.networks.topology import Topology
from ufosym.numerics.evaluation import evaluate

_FOLDS = Rule(
    "a number of folds from 2 up, a splitter, a list of splits or None",
    lambda cv: (
        int(cv) > 1 if isinstance(cv, Integral) else cv is None or isinstance(cv, list) or hasattr(cv, "get_n_splits")
    ),
)


@dataclass(eq=False, repr=False)
class FunctionalNetworkRegressor(SymbolicRegressor, Learner):
    """Learn the functions in one of the standard functional networks.

    Parameters
    ----------
    model : str, default="additive"
        "additive" is h(y) = f1(x1) + ... + fq(xq) with h monotone; "associative" is f(y) = f(x1) + ... + f(xq);
        "separable" is a sum of products of functions of one variable; "nested" is y = k(f1(x1) + ... + fq(xq)) with
        any k, which takes a nonlinear fit.
    family : str, list or dict, default="polynomial"
        "polynomial", "exponential", "fourier" or "power"; a list of such names and of formulas in one variable; a
        dict of those by the name of a column or of the target; or "auto", which tries the four.
    degree : int, default=3
        The highest power or frequency in a named family.
    selection : str or None, default="auto"
        "exhaustive", "forward-backward" or "backward-forward"; None keeps every term.
    criterion : "mdl", "mse" or "rmse", default="mdl"
        The description length that selection minimises.
    max_terms : int, optional
        The most terms of the inputs. There are never more than half as many as rows.
    interactions : int, default=2
        The most variables in a product of the separable model.
    cv : int or scikit-learn splitter, optional
        Also cross-validate the whole procedure, which then chooses the family under "auto".

    Attributes
    ----------
    expr_ : sympy expression, or a Routine that solves `equation_` where h has no closed inverse
    equation_ : sympy Eq
    neurons_ : dict of sympy Lambdas
    terms_ : the chosen functions, the target's first
    description_length_ : float, in nats
    cv_errors_ : the root mean squared error of y in each held-out fold, with `cv`

    Examples
    --------
    >>> X = np.random.default_rng(0).uniform(size=(40, 2))
    >>> FunctionalNetworkRegressor().fit(X, np.sqrt(X[:, 0] + X[:, 1] ** 2)).terms_
    [y**2, x0, x1**2]
    """

    model: str = "additive"
    _: KW_ONLY
    max_terms: int | None = None
    interactions: int = 2
    cv: Any = None

    _rules = Learner._rules | {
        "model": one_of("additive", "associative", "separable", "nested"),
        "max_terms": whole(1).or_none(),
        "interactions": whole(1),
        "cv": _FOLDS,
    }

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        rows = Rows.read(self, X, y, sample_weight)
        target = sp.Symbol(Names(map(str, self.symbols_)).fresh([*self.target_names_, "y"]))
        check_family_keys(self.family, [symbol.name for symbol in (*self.symbols_, target)])
        families = self._families()
        self.__dict__.pop("cv_errors_", None)
        if self.cv is not None:
            folds = self._folds(rows, sample_weight)
            errors = [self._held_out_errors(family, target, rows, folds) for family in families]
            chosen = int(np.argmin([np.nan_to_num(each, nan=np.inf).mean() for each in errors]))
            self.cv_errors_, families = errors[chosen], [families[chosen]]
        best = min((self._learned(family, target, rows) for family in families), key=lambda m: m.description_length_)
        if best.description_length_ == np.inf:
            raise DataError(
                f"No monotone function of {target} in the family fits. Give the target its own, as in "
                f"family={{{target.name!r}: 'polynomial', ...}}, or use model='separable'."
            )
        self.__dict__.update({name: value for name, value in vars(best).items() if name.endswith("_")})
        return self

    def _folds(self, rows: Rows, sample_weight: Any) -> list[tuple[np.ndarray, np.ndarray]]:
        if isinstance(self.cv, Integral):
            if int(self.cv) > len(rows):
                raise DataError(f"{len(rows)} rows cannot make {self.cv} folds.")
            return list(KFold(self.cv, shuffle=True, random_state=0).split(rows.X))
        # The caller's splits number the rows of weight zero too.
        kept = np.asarray(sample_weight, dtype=float) > 0 if np.ndim(sample_weight) else np.full(len(rows), True)
        places, splits = np.cumsum(kept) - 1, check_cv(self.cv).split(kept, rows.y[np.cumsum(kept) - 1])
        return [(places[train][kept[train]], places[test][kept[test]]) for train, test in splits]

    def _held_out_errors(
        self, family: Any, target: sp.Symbol, rows: Rows, folds: list[tuple[np.ndarray, np.ndarray]]
    ) -> np.ndarray:
        fits = ((self._learned(family, target, rows[train]), rows[test]) for train, test in folds if len(test))
        return np.array([
            held.root_mean(held.squared_error(fit.expr_)) if fit.description_length_ < np.inf else np.inf
            for fit, held in fits
        ])  # fmt: skip

    def _learned(self, family: Any, target: sp.Symbol, rows: Rows) -> Self:
        """A fitted copy. Its description length is infinite if the family has no model."""
        twin = copy.copy(self)
        twin._clear_neurons()
        twin.family_, twin.description_length_ = family, np.inf
        if np.ptp(rows.y) <= 1e-14 * abs(rows.y[0]):
            twin._keep(target, target, combination([rows.y[0]], [sp.S.One]), [], 0.0)
        else:
            getattr(twin, f"_learn_{self.model}")(family, target, rows)
        return twin

    def _keep(self, solution: Any, left: sp.Expr, right: sp.Expr, terms: Sequence[sp.Expr], length: float) -> None:
        self.expr_ = right if solution is left else solution
        self.equation_ = sp.Eq(left, right, evaluate=False)
        self.terms_, self.description_length_ = list(terms), length

    def _learn_additive(self, family: Any, target: sp.Symbol, rows: Rows) -> None:
        X, y = rows.X, rows.y
        terms = self._terms(family, X, 1)
        # y itself is always a candidate for h, unless the target has been given a family of its own.
        scale = basis(family, target, self.degree, y)
        if self.family == "auto":  # The usual transformations, whatever the inputs' family is.
            usual = basis(["exponential", "power"], target, 1, y) + basis("polynomial", target, 2, y)
            scale = list(dict.fromkeys(usual + scale))
        if not (isinstance(family, Mapping) and target.name in family):
            scale = _finite(scale, target, y)
            scale = scale if any(term.diff(target).is_number for term in scale) else [target, *scale]
        span, free = (y.min(), y.max()), table(terms, self.symbols_, X)
        selector = self._selector(len(y), len(terms) + len(scale) - 1, self.max_terms)
        fit = fit_scale(table(scale, [target], y[:, None]), free, rows.weight, Slopes(scale, target, y, span), selector)
        if fit is None:
            return
        h, total = combination(fit.scale, scale), combination(fit.weights, terms)
        misses = free @ fit.weights - at(h, target, y)
        clipped = bool(
            misses.var() > 1e-3 * np.var(free @ fit.weights) or _leaves_range(h, target, span, free @ fit.weights)
        )
        chosen = [term for term, weight in zip(scale + terms[1:], [*fit.scale, *fit.weights[1:]]) if weight]
        self._keep(
            solved(h, target, total, self.symbols_, span, "clipped" if clipped else "any"), h, total, chosen, fit.length
        )
        self._keep_neuron("h", [target], h, y)
        self._keep_additive(total, self.symbols_, X)

    def _learn_associative(self, family: Any, target: sp.Symbol, rows: Rows) -> None:
        X, y = rows.X, rows.y
        if self.categories_:
            raise DataError("The associative model needs every column on the target's scale, so none is categorical.")
        values = np.append(X, y)
        span, terms = (values.min(), values.max()), basis(family, target, self.degree, values)
        scaled = table(terms, [target], y[:, None]) - sum(table(terms, [target], column[:, None]) for column in X.T)
        count = X.shape[1]
        level = np.full((len(y), 1), count - 1.0)  # What a constant in f adds.
        selector = self._selector(len(y), len(terms), self.max_terms)
        fit = fit_scale(scaled, level, rows.weight, Slopes(terms, target, y, span), selector)
        if fit is None:
            return
        f = combination([*fit.scale, *fit.weights], [*terms, sp.S.One])
        total = sp.Add(*(f.xreplace({target: symbol}) for symbol in self.symbols_))
        clipped = _leaves_range(f, target, span, evaluate(total, self.symbols_, X))
        chosen = [term for term, weight in zip(terms, fit.scale) if weight]
        self._keep(
            solved(f, target, total, self.symbols_, span, "clipped" if clipped else "any"), f, total, chosen, fit.length
        )
        self._keep_neuron("f", [target], f, values)

    def _learn_separable(self, family: Any, target: sp.Symbol, rows: Rows) -> None:
        X, y = rows.X, rows.y
        terms = self._terms(family, X, self.interactions)
        selector = self._selector(len(y), len(terms), self.max_terms)
        model = selector.select(empty_model(table(terms, self.symbols_, X), y, 1, weight=rows.weight), len(terms) - 1)
        weights = coefficients(without_needless_intercept(model, selector), len(terms))
        chosen = [terms[k] for k in sorted(model.terms)]
        self._keep(target, target, combination(weights, terms), chosen, selector.length(model))
        self._keep_additive(self.expr_, self.symbols_, X)

    def _learn_nested(self, family: Any, target: sp.Symbol, rows: Rows) -> None:
        names = {f"f_{symbol}": symbol for symbol in self.symbols_}
        tree = sp.Function("k")(sp.Add(*(sp.Function(name)(symbol) for name, symbol in names.items())))
        families = {name: family_of(family, symbol.name) for name, symbol in (names | {"k": target}).items()}
        families |= {name: self._indicators(s) for name, s in names.items() if s.name in self.categories_}
        joint = JointFit(Topology(self.symbols_, {target: (tree,)}, (target,)), rows, families, self.degree)
        values = joint.fit(generator(0), self.criterion if self.selection else None, self.max_terms)
        solution = joint.formula(values, self.symbols_)
        self._keep_neurons(joint.topology, *joint.learned(values), rows)
        parts = [sp.Add.make_args(neuron.expr) for neuron in self.neurons_.values()]
        terms = [term.as_coeff_Mul()[1] for part in parts for term in part if term.free_symbols]
        length = joint.misfit + term_cost(self.criterion, len(rows), len(values)) * len(terms)
        self._keep(solution, target, substitute(tree, self.neurons_), terms, length)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = self.model == "associative"  # It cannot weigh one column above another.
        return tags


def _finite(terms: Sequence[sp.Expr], symbol: sp.Symbol, values: np.ndarray) -> list[sp.Expr]:
    """A family that was meant for the inputs may hold functions with no value on the target's range."""
    grid = np.append(values, np.linspace(values.min(), values.max(), 257))
    return [term for term in terms if np.isfinite(at(term, symbol, grid)).all()]


def _leaves_range(h: sp.Expr, symbol: sp.Symbol, span: tuple[float, float], totals: np.ndarray) -> bool:
    least, most = at(h, symbol, increasing_range(h, symbol, *span))
    return bool(totals.min() < least or totals.max() > most)
