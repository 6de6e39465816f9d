"""The identities that `encode` applies, by the shape that they rewrite.

Each right side equals its left wherever the right side is real, on any range. So an encoded formula is never a
different function outside its ranges, only undefined, and `decode` does not need them.
"""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
import sympy as sp

from ufosym.syntax import parse

A, B = HOLES = sp.symbols("a b")
_HYPOTENUSES = "sqrt(1 + a^2)*sqrt(1 + b^2)"

# Real wherever the left side is.
_EVERYWHERE = {
    "a + b": ["log(exp(a)*exp(b))", f"sin(atan(a) + atan(b))*{_HYPOTENUSES}", "Max(a, b) + Min(a, b)"],
    "a*b": [
        "((a + b)^2 - (a - b)^2)/4",
        f"cos(atan(a) - atan(b))*{_HYPOTENUSES} - 1",
        f"1 - cos(atan(a) + atan(b))*{_HYPOTENUSES}",
        "(cosh(asinh(a) + asinh(b)) - cosh(asinh(a) - asinh(b)))/2",
        "Max(a, b)*Min(a, b)",
    ],
    "1/a": [
        "sinh(acsch(a))",
        "csc(2*atan(a)) + cot(2*atan(a))",
        "2*csc(2*atan(a)) - a",
        "csch(2*asinh(a))*2*sqrt(1 + a^2)",
    ],
    "a^2": ["versin(2*atan(a))/vercos(2*atan(a))", "(cosh(2*asinh(a)) - 1)/2", "a*tan(2*atan(a/(1 + sqrt(1 + a^2))))"],
    "sqrt(a)": ["tan(acos((1 - a)/(1 + a))/2)", "sinh(acosh(1 + 2*a)/2)", "(1 + a)*sin(2*atan(sqrt(a)))/2"],
    "exp(a)": [
        "cosh(a) + sinh(a)",
        "(1 + tanh(a/2))/(1 - tanh(a/2))",
        "tan(acos(-tanh(a))/2)",
        "(1 + exp(a))/(1 + exp(-a))",
    ],
    "log(a)": ["2*atanh((a - 1)/(a + 1))", "2*asinh((a - 1)/(2*sqrt(a)))", "2*log(1 + sqrt(a)) - 2*log(1 + 1/sqrt(a))"],
    "sin(a)": ["2*sin(a/2)*cos(a/2)", "a*sinc(a)", "3*sin(a/3) - 4*sin(a/3)^3", "(sin(a/2) + cos(a/2))^2 - 1"],
    "cos(a)": ["1 - 2*sin(a/2)^2", "cos(a/2)^4 - sin(a/2)^4", "4*cos(a/3)^3 - 3*cos(a/3)", "1 - a^2*sinc(a/2)^2/2"],
    "tan(a)": ["sin(a)*sec(a)", "sin(2*a)/vercos(2*a)"],
    "cot(a)": ["cos(a)*csc(a)", "sin(2*a)/versin(2*a)"],
    "sec(a)": ["cos(a) + sin(a)*tan(a)"],
    "csc(a)": ["cot(a/2) - cot(a)"],
    "sinc(a)": ["sinc(a/2)*cos(a/2)"],
    "sinh(a)": ["(exp(a) - exp(-a))/2", "2*sinh(a/2)*cosh(a/2)"],
    "cosh(a)": ["(exp(a) + exp(-a))/2", "1 + 2*sinh(a/2)^2"],
    "tanh(a)": ["sinh(a)*sech(a)", "1 - 2/(exp(2*a) + 1)", "-cos(2*atan(exp(a)))"],
    "coth(a)": ["cosh(a)*csch(a)"],
    "sech(a)": ["sin(2*atan(exp(a)))"],
    "csch(a)": ["coth(a/2) - coth(a)"],
    "asin(a)": ["pi/2 - acos(a)", "2*atan(a/(1 + sqrt(1 - a^2)))"],
    "acos(a)": ["pi/2 - asin(a)", "archavercos((1 + a)/2)", "arcversin(1 - a)/2 + archaversin((1 - a)/2)/2"],
    "atan(a)": ["asin(a/sqrt(1 + a^2))", "2*atan(a/(1 + sqrt(1 + a^2)))"],
    "asinh(a)": ["log(a + sqrt(1 + a^2))", "atanh(a/sqrt(1 + a^2))"],
    "acosh(a)": ["log(a + sqrt(a - 1)*sqrt(a + 1))"],
    "atanh(a)": ["(log(1 + a) - log(1 - a))/2", "asinh(a/sqrt(1 - a^2))"],
    "Abs(a)": ["a*sign(a)", "2*hinge(a) - a"],
    "erf(a)": ["1 - erfc(a)"],
    "floor(a)": ["a - frac(a)"],
    "a": [
        "(1 + a^2)*sin(2*atan(a))/2",
        "tan(2*atan(a/(1 + sqrt(1 + a^2))))",
        "atan(a)*sinc(atan(a))*sqrt(1 + a^2)",
        "2*sinh(asinh(a)/2)*cosh(asinh(a)/2)",
        "log(1 + exp(a)) - log(1 + exp(-a))",
        "(a + a^3)/(1 + a^2)",
        "hinge(a) - hinge(-a)",
        "sign(a)*Abs(a)",
    ],
}

# Applied only where interval arithmetic shows that the right side has no pole or gap.
_WHERE_DEFINED = {
    "a + b": [
        "(a^2 - b^2)/(a - b)",
        "(1 - a*b)*tan(atan(a) + atan(b))",
        "(1 + a*b)*tanh(atanh(a) + atanh(b))",
        "2*sqrt(a)*sqrt(b)*cosh((log(a) - log(b))/2)",
        "a*exp(2*atanh(b/(2*a + b)))",
    ],
    "a*b": [
        "sinh(log(a) + log(b)) + cosh(log(a) + log(b))",
        "1 - (a + b)*cot(atan(a) + atan(b))",
        "(a + b)/(1/a + 1/b)",
        "(cos(acos(a) + acos(b)) + cos(acos(a) - acos(b)))/2",
        "a^(1 + log(b)/log(a))",
    ],
    "1/a": [
        "cosh(asech(a))",
        "gamma(a)/factorial(a)",
        "cosh(log(a)) - sinh(log(a))",
        "coth(2*atanh(a)) + csch(2*atanh(a))",
        "2*sin(acsc(a)/2)*cos(acsc(a)/2)",
        "2*cos(asec(a)/2)^2 - 1",
    ],
    "a^2": ["haversin(2*asin(a))", "havercos(2*acos(a))", "(sec(2*acot(a)) + 1)/exsec(2*acot(a))"],
    "sqrt(a)": ["sin(arcversin(2*a)/2)", "cosh(log(a)/2) + sinh(log(a)/2)"],
    "a^b": ["cosh(b*log(a)) + sinh(b*log(a))", "exp(2*b*atanh((a - 1)/(a + 1)))"],
    "log(a)": ["Ci(a) + Cin(a) - EulerGamma"],
    "sin(a)": ["2*tan(a/2)/(1 + tan(a/2)^2)"],
    "cos(a)": ["sinc(2*a)/sinc(a)", "sin(2*a)*csc(a)/2"],
    "asin(a)": ["acsc(1/a)"],
    "acos(a)": ["asec(1/a)"],
    "atan(a)": ["acot(1/a)"],
    "factorial(a)": ["a*gamma(a)"],
    "gamma(a)": ["factorial(a)/a"],
    "a": [
        "cosh(log(a)) + sinh(log(a))",
        "(1 + a^2)*sech(log(a))/2",
        "csc(2*atan(a)) - cot(2*atan(a))",
        "factorial(a)/gamma(a)",
        "asin(a)*sinc(asin(a))",
        "2*cosh(acosh(a)/2)^2 - 1",
        "(coth(acoth(a)/2) + tanh(acoth(a)/2))/2",
        "(1 + a)/(1 + 1/a)",
    ],
}


class Identity(NamedTuple):
    left: str
    right: sp.Expr
    everywhere: bool


@cache
def identities(shape: str) -> list[Identity]:
    tables = ((_EVERYWHERE, True), (_WHERE_DEFINED, False))
    return [Identity(shape, parse(text), flag) for table, flag in tables for text in table.get(shape, ())]


def readings(node: sp.Expr, rng: np.random.Generator) -> Iterator[tuple[str, tuple[sp.Expr, ...]]]:
    """The shapes that a node has, other than "a", each with what fills its holes."""
    if node.is_Add or node.is_Mul:
        for _ in range(2):
            parts, cut = [node.args[at] for at in rng.permutation(len(node.args))], rng.integers(1, len(node.args))
            yield "a + b" if node.is_Add else "a*b", (node.func(*parts[:cut]), node.func(*parts[cut:]))
    elif node.is_Pow:
        base, exponent = node.args
        if exponent.is_Rational and exponent < 0:
            yield "1/a", (base**-exponent,)
        elif exponent == 2 or exponent is sp.S.Half:
            yield "a^2" if exponent == 2 else "sqrt(a)", (base,)
        elif exponent.is_Rational and exponent > 1:
            yield "a*b", (base, base ** (exponent - 1))
        yield "a^b", node.args
    elif len(node.args) == 1:
        yield f"{node.func.__name__}(a)", node.args
