"""`parse`: from text in any dialect to a sympy tree."""

import re
from collections.abc import Collection, Iterable
from typing import Any

import sympy as sp

from ufosym.core.building import MPMATH_LOCK
from ufosym.core.errors import SettingError, UnsupportedError, check_choice
from ufosym.syntax import limits
from ufosym.syntax.builder import Builder
from ufosym.syntax.dialect_builders import BUILDERS
from ufosym.syntax.dialects import DIALECTS
from ufosym.syntax.grammars import load_grammar, parse_tree


def _reads_as_formula(name: str, names: Collection[str]) -> bool:
    """Whether a name such as "a/b" or "2" could also be arithmetic on numbers and on the other names."""
    words = re.findall(r"[^-+*/^().,\s]+", name)
    return all(word.isdecimal() or (word != name and word in names) for word in words)


def _quote_odd_names(text: str, names: Collection[str]) -> str:
    """Puts backticks around those of the caller's names that the grammar would not read as one word."""
    odd = [name for name in names if not (name.isascii() and name.isidentifier()) and name in text and "`" not in name]
    odd = sorted((name for name in odd if not _reads_as_formula(name, names)), key=len, reverse=True)
    if not odd:
        return text
    pattern = rf"`[^`]*`|\[@.*?\]|(?<!\w)({'|'.join(map(re.escape, odd))})(?![0-9A-Za-z_])"
    return re.sub(pattern, lambda match: f"`{match[1]}`" if match[1] else match[0], text)


def read_symbols(given: Any, parameter: str = "symbols") -> list[sp.Symbol]:
    """From symbols or names, one symbol, or one text of names.

    >>> read_symbols("x, y"), read_symbols(["flow rate"])
    ([x, y], [flow rate])
    """
    names = given.replace(",", " ").split() if isinstance(given, str) else given
    listed = list(names) if isinstance(names, Iterable) else [names]
    if not all(isinstance(name, str | sp.Symbol) for name in listed):
        raise SettingError(f"{parameter} must be names or sympy symbols, not {given!r}.")
    return [sp.Symbol(name) if isinstance(name, str) else name for name in listed]


def parse(
    text: str, dialect: str | None = None, *, symbols: Iterable[sp.Symbol | str] = (), functions: Collection[str] = ()
) -> sp.Expr:
    """Read a formula, a condition or an equation. Nothing in the text is executed.

    Parameters
    ----------
    dialect : "ufosym" (the default), "sympy", "pysr", "operon", "gplearn", "excel", "matlab" or "fortran"
        The language of the text, which decides precedence and what the functions mean.
    symbols : symbols or names
        Names that stand for these symbols, before any constant. Others, such as E and gamma, are plain symbols.
    functions : names
        Calls to these become undefined functions. Any other unknown call is an error.

    Examples
    --------
    >>> parse("-x^2 + E*gamma"), parse("2πr² − x₀"), parse("=-A1^2 + LOG(100)", "excel")
    (E*gamma - x**2, 2*pi*r**2 - x0, A1**2 + 2)
    """
    if not isinstance(text, str):
        raise UnsupportedError(f"parse reads text, not {type(text).__name__}.")
    title = "ufosym" if dialect is None else str(dialect).lower()
    check_choice("dialect", title, DIALECTS)
    limits.check_length(text)
    known = {symbol.name: symbol for symbol in read_symbols(symbols)}
    functions = [symbol.name for symbol in read_symbols(functions, "functions")]
    text = _quote_odd_names(text, known)
    if title == "excel" and ";" in text:  # Where semicolons separate arguments, commas are decimal points.
        text = re.sub(r"(?<=[0-9]),(?=[0-9])", ".", text).replace(";", ",")
    tree = parse_tree(load_grammar(*DIALECTS[title].grammars), text)
    with MPMATH_LOCK:
        return BUILDERS.get(title, Builder)(text, DIALECTS[title], known, functions).finish(tree)
