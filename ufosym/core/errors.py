"""The errors that ufosym raises. All derive from `UfosymError`, which is a `ValueError`."""

import difflib
from collections.abc import Iterable


class UfosymError(ValueError):
    """The root of ufosym's errors."""


class ParseError(UfosymError):
    """Text that is not a formula. The message points at the place."""

    def __init__(self, reason: str, text: str = "", position: int = 0) -> None:
        super().__init__(reason, text, position)
        self.reason, self.text, self.position = reason, text, position
        self.line = text.count("\n", 0, position) + 1
        self.column = position - text.rfind("\n", 0, position)

    def __str__(self) -> str:
        line = self.text.split("\n")[self.line - 1].replace("\t", " ")
        start = max(0, self.column - 41)
        caret = " " * (self.column - 1 - start) + "^"
        return f"{self.reason} (line {self.line}, column {self.column})\n  {line[start : start + 80]}\n  {caret}"


class LimitError(UfosymError):
    """Input past a stated limit of size or nesting."""


class UnknownFunctionError(UfosymError):
    """A name that the function pool lacks."""


class UnsupportedError(UfosymError):
    """A sympy object that the operation cannot handle."""


class DataError(UfosymError):
    """A table that cannot be used as it is."""


class SettingError(UfosymError):
    """A parameter with a value that is not allowed."""


class ToleranceError(UfosymError):
    """No formula that was tried is within the tolerance. `model` holds the nearest, and the front."""

    model: object = None


class NoSolutionError(UfosymError):
    """Equations that provably no function satisfies, under the hypotheses that the message names."""


class VerificationError(UfosymError):
    """Exported source that could not be built, or that disagrees with mpmath."""


class ModelFileError(UfosymError):
    """A file that is not a saved model, is damaged, or is from a newer ufosym."""


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or nothing.

    >>> suggestion("Sinn", ["sin", "cos"])
    " Did you mean 'sin'?"
    """
    by_folded = {candidate.casefold(): candidate for candidate in sorted(known)}
    close = difflib.get_close_matches(name.casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[close[0]]!r}?" if close else ""


def check_choice(parameter: str, given: object, allowed: Iterable[str]) -> None:
    """
    >>> check_choice("precision", "doubel", ["double", "single"])
    Traceback (most recent call last):
    ufosym.core.errors.SettingError: precision must be one of 'double', 'single', not 'doubel'. Did you mean 'double'?
    """
    options = list(allowed)
    if not isinstance(given, str) or given not in options:
        listed = ", ".join(map(repr, options))
        raise SettingError(f"{parameter} must be one of {listed}, not {given!r}.{suggestion(str(given), options)}")
