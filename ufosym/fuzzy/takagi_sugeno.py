"""`TakagiSugenoRegressor`: fuzzy rules with linear conclusions, learned from a table."""

from dataclasses import dataclass
from typing import Any, Self

import sympy as sp
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from ufosym.core.routine import Routine
from ufosym.core.seeds import read_seed
from ufosym.core.steps import Steps, affine
from ufosym.estimators.base import SymbolicRegressor
from ufosym.estimators.validation import whole
from ufosym.fuzzy.partition import Split, learn_rules
from ufosym.fuzzy.rules import quoted
from ufosym.fuzzy.sets import sigmoid
from ufosym.methods.base import Rows
from ufosym.syntax.numbers import exact


@dataclass(eq=False, repr=False, kw_only=True)
class TakagiSugenoRegressor(SymbolicRegressor):
    """A few linear models, blended by rules such as `IF speed IS above 40 AND load IS below 3`.

    The sets are complementary sigmoids, so the strengths of the rules sum to 1 and some rule fires for every input.

    Parameters
    ----------
    max_rules : int, default=8
        The most rules. The fit keeps as many as lower its cross-validated error; one rule is linear regression.
    random_state : int or None, default=0
        Chooses the folds, and the rows on which splits are tried.

    Attributes
    ----------
    rules_ : str
        The rules, rounded for reading.
    sets_ : dict
        The membership functions, by column and name.
    premises_, intercept_, coef_ : for each rule, its (column, set) pairs and its linear model.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.linspace(-1, 1, 201)[:, None]
    >>> model = TakagiSugenoRegressor(max_rules=2).fit(X, abs(X[:, 0]))
    >>> print(model.format_rules(digits=1))
    IF x0 IS below ... THEN y = ... - 1*x0
    IF x0 IS above ... THEN y = ... + 1*x0
    """

    max_rules: int = 8
    random_state: Any = 0

    _rules = {"max_rules": whole(1)}

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        rows = Rows.read(self, X, y, sample_weight)
        self.target_ = self.target_names_[0] if self.target_names_ else "y"
        while sp.Symbol(self.target_) in self.symbols_:
            self.target_ += "_"
        premises, table = learn_rules(rows, self.max_rules, check_random_state(read_seed(self.random_state) % 2**32))
        self.intercept_, self.coef_ = table[:, 0], table[:, 1:]
        self.sets_: dict[str, dict[str, sp.Expr]] = {symbol.name: {} for symbol in self.symbols_}
        self.premises_ = [[self._named_set(*clause) for clause in premise] for premise in premises]
        if len(premises) == 1:
            self.sets_[self.symbols_[0].name]["anything"] = sp.S.One
            self.premises_ = [[(self.symbols_[0].name, "anything")]]
        self.expr_ = self._formula()
        self.rules_ = self.format_rules()
        return self

    def _named_set(self, split: Split, above: bool) -> tuple[str, str]:
        symbol = self.symbols_[split.column]
        name = f"{'above' if above else 'below'} {split.threshold:.15g}"
        self.sets_[symbol.name][name] = sigmoid(symbol, split.threshold, (1 if above else -1) / exact(split.width))
        return symbol.name, name

    def _formula(self) -> Routine:
        steps = Steps(self.symbols_)
        degrees = {
            (column, name): steps.assign(membership, "mu")
            for column, sets in self.sets_.items()
            for name, membership in sets.items()
        }
        terms = [
            steps.assign(sp.Mul(*map(degrees.get, premise)), "rule")
            * steps.assign(affine(slopes, self.symbols_, intercept), "then")
            for premise, slopes, intercept in zip(self.premises_, self.coef_, self.intercept_)
        ]
        return steps.routine([sp.Add(*terms)])

    def format_rules(self, digits: int = 4) -> str:
        """The rules as text, one a line. With 17 digits, `Sugeno(text, model.sets_)` is the same model."""
        check_is_fitted(self, "expr_")
        lines = []
        for premise, slopes, intercept in zip(self.premises_, self.coef_, self.intercept_):
            condition = " AND ".join(f"{quoted(column)} IS {name}" for column, name in premise)
            terms = "".join(
                f" {'-' if slope < 0 else '+'} {abs(slope):.{digits}g}*{quoted(symbol.name)}"
                for slope, symbol in zip(slopes, self.symbols_)
                if slope
            )
            lines.append(f"IF {condition} THEN {quoted(self.target_)} = {intercept:.{digits}g}{terms}")
        return "\n".join(lines)
