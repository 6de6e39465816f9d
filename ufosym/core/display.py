"""Formulas as LaTeX for people to read: constants rounded, and names kept as the text they are."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from numbers import Integral
from typing import Any, Protocol

import sympy as sp
from mpmath.libmp import to_str
from sympy.printing.latex import LatexPrinter, greek_letters_set, translate
from sympy.printing.precedence import PRECEDENCE
from sympy.printing.pretty.pretty_symbology import greek_unicode

from ufosym.core.errors import SettingError
from ufosym.core.trees import split_index

_GREEK = {letter: name.replace("amda", "ambda") for name, letter in greek_unicode.items()}
# Escapes for maths mode, which LaTeX, MathJax and matplotlib read alike. Braces keep "<" from opening an HTML tag.
_ESCAPES = str.maketrans(
    {
        **{letter: "{" + translate(name) + "}" for letter, name in _GREEK.items()},  # pdfLaTeX has no Greek characters.
        **{character: "\\" + character for character in "_$%{} "},
        **{character: "{" + character + "}" for character in "<>"},
        **{character: r"\text{" + character + "}" for character in "-'\"`"},
        **{character: "\\text{\\" + character + "}" for character in "&#"},
        "\\": r"{\backslash}",
        "^": r"{\wedge}",
        "~": r"{\sim}",
    }
)
_MOST_SORTED_TERMS = 30  # Sorting the terms of a wide layer takes seconds.
_PLAIN_CALLS = (sp.sin, sp.cos, sp.tan, sp.tanh, sp.log, sp.exp)
USUAL_DIGITS = 4

Digits = int | Mapping[float, int]  # One count for all constants, or one for each by its size.
Categories = Mapping[str, Sequence[Any]]  # The labels that each categorical column's codes stand for.


class _Routine(Protocol):
    """What is printed of a `Routine`, which typesets itself through this module."""

    @property
    def assignments(self) -> Sequence[tuple[sp.Symbol, sp.Expr]]: ...
    @property
    def outputs(self) -> Sequence[sp.Expr]: ...


def every_digit(*trees: sp.Basic) -> dict[float, int]:
    """For constants that must not be rounded: the fewest digits that read back as each.

    >>> every_digit(sp.Symbol("x") - 1234.5)
    {1234.5: 5}
    """
    sizes = (abs(float(number)) for tree in trees for number in tree.atoms(sp.Float))
    return {size: next((k for k in range(1, 17) if float(f"{size:.{k}g}") == size), 17) for size in sizes}


def rounded_number(number: sp.Float, digits: Digits) -> str:
    count = digits.get(abs(float(number)), USUAL_DIGITS) if isinstance(digits, Mapping) else digits
    return to_str(number._mpf_, count, min_fixed=-5, max_fixed=max(count, 6))


def label_in(test: sp.Basic, categories: Categories) -> str | None:
    """The label that a test such as `Eq(material, 2)` asks for, if it is about a categorical column."""
    column, code = test.args
    labels = categories.get(column.name, ()) if column.is_Symbol and isinstance(test, sp.Eq | sp.Ne) else ()
    return str(labels[int(code)]) if code.is_Number and float(code) in range(len(labels)) else None


@lru_cache(maxsize=1024)
def _as_letter(name: str) -> str | None:
    """sympy's spelling of a name that is one Latin or Greek letter and perhaps digits: x0, theta, θ1."""
    spelt = _GREEK.get(name[:1], name[:1]) + name[1:] if not name[1:].strip("0123456789") else name
    match = re.fullmatch(r"([A-Za-z]+)[0-9]*", spelt)
    is_letter = match and (len(match[1]) == 1 or match[1].lower() in greek_letters_set and match[1][1:].islower())
    return spelt if is_letter else None


@lru_cache(maxsize=1024)
def _typeset_letter(letter: str, style: str) -> str:
    return LatexPrinter()._print_Symbol(sp.Symbol(letter), style)


class _RoundingPrinter(LatexPrinter):
    def __init__(self, digits: Digits, categories: Categories) -> None:
        super().__init__()
        self.digits, self.categories = digits, categories

    def _print_Relational(self, test: sp.Basic) -> str:
        if (label := label_in(test, self.categories)) is None:
            return super()._print_Relational(test)
        sign = "=" if isinstance(test, sp.Eq) else r"\neq"
        return f"{self._print(test.args[0])} {sign} {latex_words(label)}"

    def _print_Float(self, number: sp.Float) -> str:
        mantissa, _, exponent = rounded_number(number, self.digits).partition("e")
        mantissa = mantissa.removesuffix(".0")
        return rf"{mantissa} \cdot 10^{{{int(exponent)}}}" if exponent else mantissa

    def _print_Symbol(self, symbol: sp.Symbol, style: str = "plain") -> str:
        stem, column = split_index(symbol.name)
        if column in self.categories:
            return f"{{{self._print(sp.Symbol(stem))}}}_{{{self._print(sp.Symbol(column))}}}"
        if (letter := _as_letter(symbol.name)) is not None:
            return _typeset_letter(letter, style)
        printable = "".join(character if character.isprintable() else " " for character in symbol.name)
        return rf"\mathrm{{{printable.translate(_ESCAPES)}}}"

    _print_Dummy = _print_Symbol

    def _print_Mul(self, expr: sp.Expr) -> str:
        """Maths mode drops the space between factors, which would run `mass speed` into one word."""
        bases = [factor.base if factor.is_Pow else factor for factor in expr.args if not factor.is_Number]
        has_word = any(base.is_Symbol and _as_letter(base.name) is None for base in bases)
        weight, factor = expr.args if len(expr.args) == 2 else (sp.S.Zero, expr)
        is_plain = not has_word and (factor.is_Symbol or factor.func in _PLAIN_CALLS)
        if is_plain and (weight.is_Integer or weight.is_Float) and abs(float(weight)) not in (0, 1):
            # The commonest term, in which sympy would look for a fraction and for an order.
            return f"{'- ' * (float(weight) < 0)}{self._print(weight).lstrip('-')} {self._print(factor)}"
        outer = self._settings["mul_symbol_latex"]
        self._settings["mul_symbol_latex"] = r" \, " if has_word and len(bases) > 1 else " "
        text = super()._print_Mul(expr)
        self._settings["mul_symbol_latex"] = outer
        return text

    def _print_Add(self, expr: sp.Expr, order: str | None = None) -> str:
        return super()._print_Add(expr, order) if len(expr.args) <= _MOST_SORTED_TERMS else self._long_sum(expr)

    def _as_ordered_terms(self, expr: sp.Expr, order: str | None = None) -> list[sp.Expr]:
        """sympy takes long to find that x + 1 is in order."""
        is_shifted_symbol = len(expr.args) == 2 and expr.args[0].is_Rational and expr.args[1].is_Symbol
        return [*expr.args[::-1]] if is_shifted_symbol else super()._as_ordered_terms(expr, order)

    def _long_sum(self, expr: sp.Expr) -> str:
        first, *rest = map(self._print, expr.args)
        return first + "".join(f" - {term[1:].lstrip()}" if term.startswith("-") else f" + {term}" for term in rest)

    def parenthesize(self, item: sp.Basic, level: int, is_neg: bool = False, strict: bool = False) -> str:
        text = super().parenthesize(item, level, is_neg, strict)
        is_product = isinstance(item, sp.Float) and text.endswith("}")
        return self._add_parens(text) if is_product and level > PRECEDENCE["Mul"] else text

    def parenthesize_super(self, text: str) -> str:
        return text if text.startswith(r"\mathrm") else super().parenthesize_super(text)

    def _print_Routine(self, routine: _Routine) -> str:
        lines = [f"{self._print(symbol)} &= {self._print(value)}" for symbol, value in routine.assignments]
        outputs = routine.outputs[0] if len(routine.outputs) == 1 else tuple(routine.outputs)
        lines.append(rf"\mathrm{{result}} &= {self._print(outputs)}")
        return "\\begin{aligned}\n" + " \\\\\n".join(lines) + "\n\\end{aligned}"


def latex(
    formula: sp.Basic | Sequence[sp.Basic] | _Routine,
    digits: Digits = USUAL_DIGITS,
    categories: Categories | None = None,
) -> str:
    r"""LaTeX for maths mode, with floating-point constants rounded to `digits` significant digits.

    >>> print(latex(3.14159265 * sp.Symbol("flow_rate") ** 2 / sp.Symbol("x0")))
    \frac{3.142 \, \mathrm{flow\_rate}^{2}}{x_{0}}
    """
    if not (isinstance(digits, Mapping) or (isinstance(digits, Integral) and digits >= 1)):
        raise SettingError(f"digits must be a whole number of at least 1, not {digits!r}.")
    printer = _RoundingPrinter(digits if isinstance(digits, Mapping) else int(digits), categories or {})
    return printer.doprint(tuple(formula) if isinstance(formula, list) else formula)


def latex_words(words: str) -> str:
    """Prose. Whatever could act as markup is set in maths mode, where it can be escaped."""
    pieces = re.split(r"([\\{}$%#&_^~<>`])", words)
    return "".join(latex(sp.Symbol(p)) if k % 2 else rf"\text{{{p}}}" for k, p in enumerate(pieces) if p)
