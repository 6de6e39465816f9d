"""The table of converters, and `to_sympy`, which runs them."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import sympy as sp
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from ufosym.convert.scores import Scores
from ufosym.core.errors import SettingError, UnsupportedError, check_choice
from ufosym.core.routine import Routine
from ufosym.core.steps import Steps, inlined, substituted
from ufosym.export.subject import read

Values = list[sp.Expr]
Converter = Callable[[Any, Values, "Conversion"], Any]
AnyConverter = TypeVar("AnyConverter", bound=Converter)

_CONVERTERS: dict[type, Converter] = {}
_BEHAVIOUR = ("predict", "predict_proba", "decision_function", "transform")


def register(*kinds: type) -> Callable[[AnyConverter], AnyConverter]:
    """Make the decorated function the converter of these classes.

    It is called with the fitted model, an expression for each column and the `Conversion`. It returns an expression
    or a sequence of them, or `Scores` for a classifier.
    """
    if not kinds or not all(isinstance(kind, type) for kind in kinds):
        raise SettingError("register takes the classes to convert, as in @register(MyModel).")

    def add(converter: AnyConverter) -> AnyConverter:
        _CONVERTERS.update(dict.fromkeys(kinds, converter))
        return converter

    return add


def _converter(model: Any) -> Converter:
    """A subclass inherits its parent's converter only if it predicts as its parent does."""
    for kind in type(model).__mro__:
        if kind in _CONVERTERS:
            return _CONVERTERS[kind]
        if any(name in vars(kind) for name in _BEHAVIOUR) and not kind.__module__.startswith("ufosym."):
            break
    raise UnsupportedError(
        f"to_sympy has no converter for {type(model).__name__}. Add one with ufosym.convert.register."
    )


def _require_fitted(model: Any) -> None:
    if isinstance(model, BaseEstimator) and hasattr(model, "fit"):
        try:
            check_is_fitted(model)
        except NotFittedError:
            raise UnsupportedError(f"This {type(model).__name__} is not fitted yet. Fit it first.") from None


class Conversion(Steps):
    """What a converter works with: `convert` for the models inside its own, `assign` and `share` for reused values."""

    def convert(self, model: Any, inputs: Sequence[sp.Expr]) -> Values | Scores:
        converter = _converter(model)
        _require_fitted(model)
        expected = len(model.symbols_) if hasattr(model, "symbols_") else getattr(model, "n_features_in_", len(inputs))
        if expected != len(inputs):
            raise SettingError(f"{type(model).__name__} takes {expected} columns, but was given {len(inputs)}.")
        result = converter(model, list(inputs), self)
        if isinstance(result, Scores):
            return result
        try:
            parts = result if hasattr(result, "__iter__") and not isinstance(result, str) else [result]
            return [sp.sympify(part, strict=True) for part in parts]
        except sp.SympifyError:
            name = type(model).__name__
            raise UnsupportedError(f"The converter of {name} must return sympy expressions, not {result!r}.") from None

    def values(self, model: Any, inputs: Sequence[sp.Expr]) -> Values:
        """What `predict` or `transform` gives."""
        result = self.convert(model, inputs)
        return result.read("predict", self) if isinstance(result, Scores) else result

    def include(self, routine: Routine, inputs: Sequence[sp.Expr]) -> Values:
        """The outputs of another routine on these inputs."""
        known = dict(zip(routine.inputs, self.share(inputs)))
        for symbol, value in routine.assignments:
            known[symbol] = self.assign(substituted(value, known), symbol.name.rstrip("0123456789") or "u")
        return [substituted(output, known) for output in routine.outputs]


def _input_symbols(model: Any, symbols: Sequence[sp.Symbol | str] | None) -> tuple[sp.Symbol, ...]:
    if symbols is None:
        symbols = getattr(model, "symbols_", getattr(model, "feature_names_in_", None))
    if symbols is None:
        if not hasattr(model, "n_features_in_"):
            raise SettingError(f"This {type(model).__name__} does not record its columns. Pass symbols=[...].")
        symbols = [f"x{k}" for k in range(model.n_features_in_)]
    if isinstance(symbols, str | sp.Basic) or not all(isinstance(symbol, str | sp.Symbol) for symbol in symbols):
        raise SettingError(f"symbols must list a symbol or a name for each column, not {symbols!r}.")
    inputs = tuple(sp.Symbol(str(symbol)) if isinstance(symbol, str) else symbol for symbol in symbols)
    if len({symbol.name for symbol in inputs}) < len(inputs):
        raise SettingError(f"Each column needs a symbol of its own, but they are {inputs}.")
    return inputs


def _implies_its_columns(routine: Routine) -> bool:
    """Whether exporting the bare outputs would give the same arguments, in the same order."""
    return read(routine.outputs).routine.inputs == routine.inputs


def to_sympy(
    estimator: Any, symbols: Sequence[sp.Symbol | str] | None = None, *, output: str = "predict", form: str = "auto"
) -> sp.Expr | tuple[sp.Expr, ...] | Routine:
    """A fitted model or transformer as a formula that computes what its `predict` or `transform` does.

    Parameters
    ----------
    symbols : sequence of symbols or names, optional
        One for each column. The default is the fitted column names, or x0, x1, ...
    output : {"predict", "decision", "probability"}
        For a classifier: the label (its position in `classes_` if the labels are not numbers), the scores of
        `decision_function`, or the columns of `predict_proba`.
    form : {"auto", "expression", "routine"}
        "auto" gives an expression (a tuple of them for several outputs) where that loses nothing. It gives a `Routine`
        where one tree would repeat itself, as in a deep net, or could not show the columns and their order.

    Examples
    --------
    >>> from sklearn.linear_model import Perceptron
    >>> to_sympy(Perceptron(random_state=0).fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 1]))
    Piecewise((1, 2.0*x0 + 2.0*x1 - 1.0 > 0), (0, True))
    """
    check_choice("output", output, ("predict", "decision", "probability"))
    check_choice("form", form, ("auto", "expression", "routine"))
    _converter(estimator)
    _require_fitted(estimator)
    conversion = Conversion(_input_symbols(estimator, symbols))
    result = conversion.convert(estimator, conversion.inputs)
    if isinstance(result, Scores):
        result = result.read(output, conversion)
    elif output != "predict":
        raise SettingError(f"output={output!r} needs a classifier's scores, and {type(estimator).__name__} has none.")
    routine = conversion.routine(result)
    if form == "routine" or (form == "auto" and (routine.assignments or not _implies_its_columns(routine))):
        return routine
    trees = inlined(routine)
    return trees[0] if len(trees) == 1 else trees
