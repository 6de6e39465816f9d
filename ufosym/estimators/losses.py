"""The settings `loss` and `quantile`: a name or the user's own formula, read as a likelihood."""

from functools import lru_cache
from numbers import Real

import sympy as sp

from ufosym.core.errors import SettingError, suggestion
from ufosym.core.substitution import substitute
from ufosym.estimators.validation import Rule
from ufosym.fitting.likelihoods import LOSSES, Likelihood
from ufosym.fitting.likelihoods.custom import F, FormulaLoss, Y, quantile_loss
from ufosym.syntax import parse

_NAMES = (*LOSSES, "quantile")
LOSS = Rule(
    f"one of {', '.join(map(repr, _NAMES))}, or a formula in y and f", lambda value: isinstance(value, str | sp.Expr)
)
QUANTILE = Rule("a number between 0 and 1", lambda value: isinstance(value, Real) and 0 < float(value) < 1).or_none()


@lru_cache(maxsize=32)
def read_loss(loss: str | sp.Expr, quantile: float | None = None) -> Likelihood:
    """A `quantile` needs no `loss` beside it, so it overrides either estimator's default.

    >>> read_loss("abs(y - f)^1.5").loss
    Abs(f - y)**1.5
    """
    if quantile is not None and loss not in ("quantile", "auto", "squared"):
        raise SettingError(f"quantile sets the loss itself, so it cannot be used with loss={loss!r}.")
    if quantile is not None or loss == "quantile":
        return quantile_loss(0.5 if quantile is None else float(quantile))
    if isinstance(loss, str) and loss in LOSSES:
        return LOSSES[loss]
    formula = parse(loss, symbols=[Y, F]) if isinstance(loss, str) and not loss.isidentifier() else loss
    if not isinstance(formula, sp.Expr) or {symbol.name for symbol in formula.free_symbols} != {"y", "f"}:
        raise SettingError(
            f"loss must be {LOSS.words}, not {loss!r}. A formula holds the target y and the prediction f, as in "
            f"'abs(y - f)^1.5', and no other name.{suggestion(str(loss), _NAMES)}"
        )
    return FormulaLoss(substitute(formula, {symbol: sp.Symbol(symbol.name) for symbol in formula.free_symbols}))
