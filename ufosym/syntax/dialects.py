"""What names mean in each language that `parse` reads. Precedence is in the grammars."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import sympy as sp
from sympy.codegen.cfunctions import expm1, hypot, log1p

from ufosym.core.trees import as_float
from ufosym.functions.table import BY_ANY_NAME
from ufosym.syntax.limits import MOST_ARGUMENTS


class Call(NamedTuple):
    """A function's form, and how many arguments it takes. `conditions` picks those that are true or false."""

    form: Callable[..., sp.Basic]
    fewest: int = 1
    most: int = 1
    conditions: slice = slice(0)


def _binary(form: Callable[..., sp.Basic]) -> Call:
    return Call(form, 2, 2)


def _any_number(form: Callable[..., sp.Basic], conditions: slice = slice(0)) -> Call:
    return Call(form, 1, MOST_ARGUMENTS, conditions)


def _choose(condition: sp.Basic, chosen: sp.Expr, otherwise: sp.Expr = sp.S.Zero) -> sp.Expr:
    return sp.Piecewise((chosen, condition), (otherwise, True))


def _truncate(u: sp.Expr) -> sp.Expr:
    return sp.sign(u) * sp.floor(abs(u))


def _round(u: sp.Expr, digits: sp.Expr = sp.S.Zero) -> sp.Expr:
    return BY_ANY_NAME["round"].form(u * 10**digits) / 10**digits


def _round_to_even(u: sp.Expr) -> sp.Expr:
    return _choose(sp.Eq(sp.Mod(u, 2), sp.S.Half), sp.floor(u), sp.floor(u + sp.S.Half))


def _remainder(a: sp.Expr, b: sp.Expr) -> sp.Expr:
    """With the sign of the dividend."""
    return sp.sign(a) * sp.Mod(abs(a), abs(b))


def _is_clear_of_zero(u: sp.Expr) -> sp.Basic:
    return abs(u) > as_float(0.001)


_SYMPY_UNARY = ("gamma", "loggamma", "erfc", "erfinv", "re", "im", "arg", "conjugate", "LambertW", "frac")
_COMMON = {
    **{name: Call(entry.form) for name, entry in BY_ANY_NAME.items()},
    **{name: Call(getattr(sp, name)) for name in _SYMPY_UNARY},
    **{name: _binary(getattr(sp, name)) for name in ("atan2", "Mod", "binomial", "beta", "Eq", "Ne")},
    **{name: _any_number(getattr(sp, name.title())) for name in ("Min", "Max", "min", "max")},
    **{name: _any_number(getattr(sp, name), slice(None)) for name in ("And", "Or")},
    "Not": Call(sp.Not, conditions=slice(None)),
    "ITE": Call(sp.ITE, 3, 3, slice(None)),
    "log": Call(sp.log, 1, 2),
    "Heaviside": Call(sp.Heaviside, 1, 2),
    "arctan2": _binary(sp.atan2),
    "mod": _binary(sp.Mod),
    "pow": _binary(sp.Pow),
    "hypot": _binary(hypot),
    "aq": _binary(lambda a, b: a / sp.sqrt(1 + b**2)),
    "log1p": Call(log1p),
    "expm1": Call(expm1),
    "neg": Call(lambda u: -u),
    "sigmoid": Call(lambda u: 1 / (1 + sp.exp(-u))),
    "Id": Call(lambda u: u),
}
_COMMON |= {name.title(): _COMMON[name] for name in ("sin", "cos", "tan", "tanh", "exp", "log", "sqrt")}

# Under sympy's names. Other languages give some of these names other arguments.
_BESSELS = {name: _binary(getattr(sp, name)) for name in ("besselj", "bessely", "besseli", "besselk")}
_SPECIAL = {
    **_BESSELS,
    **{name: Call(getattr(sp, name)) for name in ("airyai", "airybi", "airyaiprime", "airybiprime", "digamma", "Ei")},
    **{name: Call(getattr(sp, name)) for name in ("erfi", "erfcinv", "fresnels", "fresnelc", "elliptic_k", "li")},
    **{name: _binary(getattr(sp, name)) for name in ("polygamma", "polylog", "expint", "uppergamma", "lowergamma")},
    **{name: Call(getattr(sp, name), 1, 2) for name in ("zeta", "elliptic_e", "LambertW")},
    "elliptic_f": _binary(sp.elliptic_f),
}

_PYSR = {
    **{f"safe_{name}": _COMMON[name] for name in ("log", "log2", "log10", "log1p", "sqrt", "pow", "acosh", "atanh")},
    **{f"{name}_abs": Call(lambda u, f=_COMMON[name].form: f(abs(u))) for name in ("sqrt", "log", "log2", "log10")},
    "plus": _binary(lambda a, b: a + b),
    "sub": _binary(lambda a, b: a - b),
    "mult": _binary(lambda a, b: a * b),
    "div": _binary(lambda a, b: a / b),
    "pow_abs": _binary(lambda a, b: abs(a) ** b),
    "round": Call(_round_to_even),
    "atanh_clip": Call(lambda u: sp.atanh(sp.Mod(u + 1, 2) - 1)),
    "greater": _binary(sp.Gt),
    "less": _binary(sp.Lt),
    "greater_equal": _binary(sp.Ge),
    "less_equal": _binary(sp.Le),
    "cond": _binary(lambda a, b: _choose(a > 0, b)),
    "logical_or": _binary(lambda a, b: (a > 0) | (b > 0)),
    "logical_and": _binary(lambda a, b: (a > 0) & (b > 0)),
}

_GPLEARN = {
    "add": _PYSR["plus"],
    "sub": _PYSR["sub"],
    "mul": _PYSR["mult"],
    "div": _binary(lambda a, b: _choose(_is_clear_of_zero(b), a / b, sp.S.One)),
    "inv": Call(lambda u: _choose(_is_clear_of_zero(u), 1 / u)),
    "log": Call(lambda u: _choose(_is_clear_of_zero(u), sp.log(abs(u)))),
    "sqrt": _PYSR["sqrt_abs"],
    "sig": _COMMON["sigmoid"],
}

_EXCEL = {
    "pi": Call(lambda: sp.pi, 0, 0),
    "na": Call(lambda: sp.nan, 0, 0),
    "log": Call(lambda u, base=10: sp.log(u, base), 1, 2),
    "power": _COMMON["pow"],
    "atan2": _binary(lambda x, y: sp.atan2(y, x)),
    "acot": Call(lambda u: sp.pi / 2 - sp.atan(u)),
    "int": Call(sp.floor),
    "trunc": Call(lambda u, digits=0: _truncate(u * 10**digits) / 10**digits, 1, 2),
    "round": Call(_round, 1, 2),
    "ceiling": _binary(lambda u, step: step * sp.ceiling(u / step)),
    "floor": _binary(lambda u, step: step * sp.floor(u / step)),
    "fact": Call(lambda u: sp.factorial(sp.floor(u))),
    "gammaln": Call(sp.loggamma),
    "sqrtpi": Call(lambda u: sp.sqrt(sp.pi * u)),
    "radians": Call(lambda u: u * sp.pi / 180),
    "degrees": Call(lambda u: u * 180 / sp.pi),
    "sum": _any_number(sp.Add),
    "product": _any_number(sp.Mul),
    "sumsq": _any_number(lambda *parts: sp.Add(*(part**2 for part in parts))),
    "average": _any_number(lambda *parts: sp.Add(*parts) / len(parts)),
    **{name: _binary(lambda u, n, f=call.form: f(_truncate(n), u)) for name, call in _BESSELS.items()},
    "true": Call(lambda: sp.true, 0, 0),
    "false": Call(lambda: sp.false, 0, 0),
    "if": Call(_choose, 2, 3, slice(1)),
    **{name.lower(): _COMMON[name] for name in ("And", "Or", "Not")},
}

_MATLAB = {
    **{f"{f}d": Call(lambda u, f=f: getattr(sp, f)(u * sp.pi / 180)) for f in ("sin", "cos", "tan")},
    **{f"{f}d": Call(lambda u, f=f: getattr(sp, f)(u) * 180 / sp.pi) for f in ("asin", "acos", "atan")},
    **{name: _EXCEL[name] for name in ("power", "gammaln", "round")},
    **_BESSELS,
    "expint": Call(lambda u: sp.expint(1, u)),
    "deg2rad": _EXCEL["radians"],
    "rad2deg": _EXCEL["degrees"],
    "log": Call(sp.log),
    "fix": Call(_truncate),
    "rem": _binary(_remainder),
    "nthroot": _binary(lambda u, n: sp.sign(u) ** n * abs(u) ** (1 / n)),
    "sinc": Call(lambda u: sp.sinc(sp.pi * u)),
    "heaviside": Call(sp.Heaviside),
    "sinint": Call(sp.Si),
    "cosint": Call(sp.Ci),
}

_FORTRAN = {
    **{f"d{name}": _COMMON[name] for name in ("sqrt", "exp", "log", "log10", "abs", "sinh", "cosh", "tanh")},
    **{f"d{name}": _COMMON[name] for name in ("sin", "cos", "tan", "asin", "acos", "atan", "atan2")},
    **{f"a{name}": _COMMON[name] for name in ("log", "log10")},
    **{f"{kind}{name}1": _COMMON[name] for kind in "ad" for name in ("min", "max")},
    **dict.fromkeys(("real", "dble", "float"), Call(lambda u, kind=None: u, 1, 2)),
    **dict.fromkeys(("int", "idint", "ifix", "aint"), Call(lambda u, kind=None: _truncate(u), 1, 2)),
    **dict.fromkeys(("nint", "idnint", "anint"), Call(lambda u, kind=None: _round(u), 1, 2)),
    **{f"bessel_{f}{n}": Call(partial(getattr(sp, f"bessel{f}"), n)) for f in "jy" for n in (0, 1)},
    **{f"bessel_{f}n": _BESSELS[f"bessel{f}"] for f in "jy"},
    **{f"{name}0": _COMMON[name] for name in ("min", "max")},
    "iabs": _COMMON["abs"],
    **dict.fromkeys(("sign", "isign", "dsign"), _binary(lambda a, b: _choose(b >= 0, abs(a), -abs(a)))),
    **dict.fromkeys(("mod", "dmod"), _binary(_remainder)),
    "log": Call(sp.log),
    "atan": Call(lambda y, x=None: sp.atan(y) if x is None else sp.atan2(y, x), 1, 2),
    "modulo": _COMMON["Mod"],
    **dict.fromkeys(("dim", "idim"), _binary(lambda a, b: sp.Max(a - b, 0))),
    "log_gamma": Call(sp.loggamma),
    "merge": Call(lambda a, b, mask: _choose(mask, a, b), 3, 3, slice(2, 3)),
}

_NOT_FINITE = {**dict.fromkeys(("inf", "Inf", "Infinity"), sp.oo), "nan": sp.nan, "NaN": sp.nan}
_TRUTHS = {"true": sp.true, "false": sp.false}
_CONSTANTS = {"pi": sp.pi, "EulerGamma": sp.EulerGamma, "True": sp.true, "False": sp.false}
_CONSTANTS |= {"oo": sp.oo, "zoo": sp.zoo, **_NOT_FINITE}


@dataclass(frozen=True)
class Dialect:
    """`numeric` makes a bare comparison 1 or 0. Where case is ignored, the keys of both tables are in lower case."""

    grammars: tuple[str, ...] = ("formula",)
    calls: Mapping[str, Call] = field(default_factory=(_COMMON | _SPECIAL).copy)
    constants: Mapping[str, sp.Basic] = field(default_factory=_CONSTANTS.copy)
    numeric: bool = False
    ignores_case: bool = False


def _lower_case(calls: Mapping[str, Call]) -> dict[str, Call]:
    return {name: call for name, call in calls.items() if name.islower()}


DIALECTS = {
    "ufosym": Dialect(),
    "sympy": Dialect(constants=_CONSTANTS | {"E": sp.E, "I": sp.I}),
    "pysr": Dialect(
        ("formula", "formula_pysr"), _COMMON | _PYSR, _CONSTANTS | {"Inf32": sp.oo, "NaN32": sp.nan}, numeric=True
    ),
    "operon": Dialect(calls=_COMMON | {"fmin": _COMMON["min"], "fmax": _COMMON["max"]}),
    "gplearn": Dialect(calls=_COMMON | _GPLEARN),
    "excel": Dialect(
        ("formula", "formula_excel"),
        _lower_case(_COMMON) | _EXCEL,
        _TRUTHS,
        ignores_case=True,
    ),
    "matlab": Dialect(
        ("formula", "formula_matlab"),
        _COMMON | _MATLAB,
        {"pi": sp.pi, **_NOT_FINITE, **_TRUTHS},
    ),
    "fortran": Dialect(
        ("formula", "formula_fortran"),
        _lower_case(_COMMON) | _FORTRAN,
        {"pi": sp.pi, "inf": sp.oo, "infinity": sp.oo, "nan": sp.nan},
        ignores_case=True,
    ),
}
