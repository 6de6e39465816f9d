"""The function pool: one entry a function. docs/functions.md gives the conventions."""

from collections.abc import Callable
from dataclasses import dataclass

import sympy as sp

from ufosym.functions.special import double_factorial


@dataclass(frozen=True)
class Function:
    """A function of one real argument.

    `form` builds it from stock sympy functions. `inverse` names the entry that undoes it on its principal branch.
    `cost` is what one use adds to a model's description length, in nats.
    """

    name: str
    form: Callable[[sp.Expr], sp.Expr]
    cost: float = 6.0
    inverse: str | None = None
    aliases: tuple[str, ...] = ()


_ENTRIES = (
    Function("identity", lambda u: u, 1.0, inverse="identity"),
    Function("inv", lambda u: 1 / u, 2.0, inverse="inv", aliases=("reciprocal",)),
    Function("square", lambda u: u**2, 2.0, inverse="sqrt", aliases=("sqr",)),
    Function("cube", lambda u: u**3, 2.5, inverse="cbrt"),
    Function("sqrt", sp.sqrt, 2.5, inverse="square"),
    Function("cbrt", lambda u: sp.sign(u) * sp.Abs(u) ** sp.Rational(1, 3), 5.0, inverse="cube"),
    Function("abs", sp.Abs, 4.0, aliases=("Abs", "norm")),
    Function("sign", sp.sign, aliases=("sgn",)),
    Function("hinge", lambda u: sp.Max(0, u), 4.0, aliases=("relu",)),
    Function("floor", sp.floor),
    Function("ceiling", sp.ceiling, aliases=("ceil",)),
    Function("round", lambda u: sp.sign(u) * sp.floor(sp.Abs(u) + sp.S.Half)),
    Function("factorial", sp.factorial),
    Function("factorial2", double_factorial),
    Function("exp", sp.exp, 1.8, inverse="log"),
    Function("log", sp.log, 1.3, inverse="exp", aliases=("ln",)),
    Function("log10", lambda u: sp.log(u, 10), 4.0),
    Function("log2", lambda u: sp.log(u, 2), 4.0),
    Function("erf", sp.erf, 5.0),
    Function("sin", sp.sin, 3.0, inverse="asin"),
    Function("cos", sp.cos, 3.0, inverse="acos"),
    Function("tan", sp.tan, 4.5, inverse="atan"),
    Function("csc", sp.csc, inverse="acsc"),
    Function("sec", sp.sec, inverse="asec"),
    Function("cot", sp.cot, inverse="acot"),
    Function("sinh", sp.sinh, 5.0, inverse="asinh"),
    Function("cosh", sp.cosh, 5.0, inverse="acosh"),
    Function("tanh", sp.tanh, 4.0, inverse="atanh"),
    Function("csch", sp.csch, inverse="acsch"),
    Function("sech", sp.sech, inverse="asech"),
    Function("coth", sp.coth, inverse="acoth"),
    Function("asin", sp.asin, 5.0, inverse="sin", aliases=("arcsin",)),
    Function("acos", sp.acos, 5.0, inverse="cos", aliases=("arccos",)),
    Function("atan", sp.atan, 5.0, inverse="tan", aliases=("arctan",)),
    Function("acsc", sp.acsc, inverse="csc", aliases=("arccsc",)),
    Function("asec", sp.asec, inverse="sec", aliases=("arcsec",)),
    Function("acot", sp.acot, inverse="cot", aliases=("arccot",)),
    Function("asinh", sp.asinh, inverse="sinh", aliases=("arcsinh",)),
    Function("acosh", sp.acosh, inverse="cosh", aliases=("arccosh",)),
    Function("atanh", sp.atanh, inverse="tanh", aliases=("arctanh",)),
    Function("acsch", sp.acsch, inverse="csch", aliases=("arccsch",)),
    Function("asech", sp.asech, inverse="sech", aliases=("arcsech",)),
    Function("acoth", sp.acoth, inverse="coth", aliases=("arccoth",)),
    Function("sinc", sp.sinc, 5.0),
    Function("versin", lambda u: 1 - sp.cos(u), inverse="arcversin"),
    Function("vercos", lambda u: 1 + sp.cos(u), inverse="arcvercos"),
    Function("coversin", lambda u: 1 - sp.sin(u), inverse="arccoversin"),
    Function("covercos", lambda u: 1 + sp.sin(u), inverse="arccovercos"),
    Function("haversin", lambda u: (1 - sp.cos(u)) / 2, inverse="archaversin"),
    Function("havercos", lambda u: (1 + sp.cos(u)) / 2, inverse="archavercos"),
    Function("hacoversin", lambda u: (1 - sp.sin(u)) / 2),
    Function("hacovercos", lambda u: (1 + sp.sin(u)) / 2),
    Function("arcversin", lambda u: sp.acos(1 - u), inverse="versin"),
    Function("arcvercos", lambda u: sp.acos(u - 1), inverse="vercos"),
    Function("arccoversin", lambda u: sp.asin(1 - u), inverse="coversin"),
    Function("arccovercos", lambda u: sp.asin(u - 1), inverse="covercos"),
    Function("archaversin", lambda u: 2 * sp.asin(sp.sqrt(u)), inverse="haversin"),
    Function("archavercos", lambda u: 2 * sp.acos(sp.sqrt(u)), inverse="havercos"),
    Function("exsec", lambda u: sp.sec(u) - 1),
    Function("excsc", lambda u: sp.csc(u) - 1),
    Function("Si", sp.Si),
    Function("si", lambda u: sp.Si(u) - sp.pi / 2),
    Function("Ci", sp.Ci),
    Function("Cin", lambda u: sp.Piecewise((0, sp.Eq(u, 0)), (sp.EulerGamma + sp.log(abs(u)) - sp.Ci(abs(u)), True))),
    Function("Shi", sp.Shi),
    Function("Chi", sp.Chi),
)

FUNCTIONS = {entry.name: entry for entry in _ENTRIES}
BY_ANY_NAME = {name: entry for entry in _ENTRIES for name in (entry.name, *entry.aliases)}
DEFAULT_NAMES = ("sqrt", "exp", "log", "sin", "cos", "tan", "tanh", "asin", "acos", "atan", "abs", "hinge")
