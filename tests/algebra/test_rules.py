"""Every offer of every rule is checked against mpmath, whether or not the search would take it."""

from contextlib import suppress

import pytest
import sympy as sp

from ufosym import parse
from ufosym.algebra.rules import built_in_rules
from ufosym.algebra.rules.identities import IDENTITIES
from ufosym.algebra.rules.rule import root_of
from ufosym.algebra.terms.conversion import Reader, write
from ufosym.algebra.terms.numbers import float_arithmetic
from ufosym.algebra.terms.store import Store
from ufosym.syntax.rules import parse_rule

a, b = sp.symbols("a b")
BOXES = ({}, {a: (0.25, 0.75), b: (1, 3)}, {a: (-3, -0.5), b: (0, 2)}, {a: (0, 1), b: (-2, -1)}, {a: (2, 3), b: (2, 4)})
FILLINGS = ({a: -a}, {a: a * b}, {a: 2 * a - 1}, {a: sp.sqrt(a) - 1, b: sp.log(b)})

MATCHES = {
    "evaluate at a constant": (sp.cos(sp.pi, evaluate=False), sp.log(2.5, evaluate=False), sp.gamma(4, evaluate=False)),
    "shift gamma functions": (
        "gamma(a + 2)/gamma(a)",
        "factorial(a)/factorial(a - 2)",
        "binomial(a, 2) + a",
        "beta(a, b)/gamma(a)",
    ),
    "absorb a factor into gamma": ("a*gamma(a)", "factorial(a)/a", "a/gamma(a + 1)", "1/(a*gamma(a))"),
    "take a part of a real value": (sp.re(sp.sqrt(a), evaluate=False), sp.conjugate(sp.log(a), evaluate=False)),
    "write out a complex part": (
        sp.Abs(1 / (1 + sp.I * a), evaluate=False),
        sp.re(sp.exp(sp.I * a) / (b + sp.I * a), evaluate=False),
        sp.im(sp.sqrt(a) * sp.sin(b + sp.I), evaluate=False),
        sp.conjugate(sp.log(a + sp.I * b) + sp.sqrt(a + sp.I), evaluate=False),
    ),
    "write out an argument": (sp.arg(b / (1 + sp.I * a), evaluate=False), sp.arg(a * b**2, evaluate=False)),
    "write out complex parts": (sp.sqrt(a) * sp.conjugate(sp.sqrt(a)), sp.Abs(a + sp.I * b, evaluate=False) ** 2 - b),
    "join conjugates": (sp.log(a) * sp.conjugate(sp.log(a), evaluate=False),),
    "join a phasor": (sp.cos(a) + sp.I * sp.sin(a), b * sp.sin(a) + sp.I * b * sp.cos(a) + 1),
    "reduce to normal form": (
        "sin(2*a)*tan(a) + cos(a)",
        "sin(a + b) - sin(a)*cos(b)",
        "sinh(3*a)/sinh(a) + exp(a)",
        "cot(a/2) - cot(a)",
        "sin(a)*sin(b) + cos(a + b)",
        "(sin(a) + sin(3*a))/(cos(a) + cos(3*a))",
        "sin(a + pi/3)*tan(a) + sqrt(a/b + 1)*cos(a)^2",
        "(0.25*cos(a) + 0.375*cos(a + b))^2 + (0.25*sin(a) + 0.375*sin(a + b))^2",
    ),
    "drop abs by sign": ("Abs(a)", "Abs(a*b^3)", "Abs(a^2/b)", "Abs(sign(a)*b)"),
    "decide a sign": ("sign(a)", "sign(a^2*b)", "sign(a/b)", "Heaviside(a)", "sign(sqrt(a)*b)"),
    "merge abs and sign": (
        "a^2/Abs(a)",
        "a*sign(a)",
        "sign(a)^3*Abs(a)^(1/3)",
        "Abs(a)/a",
        "Abs(a)*Abs(b)",
        "sign(a)^2/b",
        "(1 - a)/Abs(a - 1)",
        "Abs(a*b)/b^2",
        "Abs(a)^2",
        "Abs(a/b)*b*sign(a)",
    ),
    "move a sign into an odd function": ("sign(a)*sin(2*a)", "b*sign(a)*acsch(a)"),
    "drop abs inside an even function": ("cos(b*Abs(a))", "sinc(1/Abs(a))"),
    "drop arguments that never win": (
        "Max(-3*a, a, 3*a)",
        "Min(a, b, 0)",
        "Max(a, Abs(a))",
        "Min(-a, 0, a)",
        "Max(a, 2*a, 0)",
    ),
    "take out what arguments share": (
        "Max(a + b, b + 1)",
        "Min(-a, -b)",
        "Max(0, a*b)",
        "Max(a/b, 1/b)",
        "Max(0, -2*a)",
    ),
    "trade min and max for abs": ("Max(a, b) + Min(a, b)", "a - Abs(a)", "a + b + Abs(a - b)"),
    "round by range": ("floor(a)", "ceiling(a/4)"),
    "drop branches that never apply": (
        "Piecewise((1, a > 0), (b, b <= 1), (2, True))",
        "Piecewise((b, a < 1), (b, True))",
    ),
    "join branches": (
        "Piecewise((exp(-a), a < 0), (exp(a), True))",
        "Piecewise((a, a > b), (b, True))",
        "Piecewise((-1, a < 0), (1, a > 0), (0, True))",
        "Piecewise((1, Eq(a, 0)), (sin(a)/a, True))",
        "Piecewise((-1, a < 0), (1, True))",
    ),
    "invert the argument": (
        "asin(1/a)",
        "acot(1/a)",
        "atan(b/a)",
        "asech(1/a)",
        "acoth(b/a)",
        "asec(b/a)",
        "acsch(1/a)",
    ),
    "cancel with the inverse": (
        "asin(sin(a))",
        "acos(cos(a))",
        "asin(cos(2*a))",
        "acos(-sin(a))",
        "atan(cot(a))",
        "acot(tan(a))",
        "acot(cot(a))",
        "asec(1/cos(a))",
        "asech(sech(a))",
        "acoth(coth(a))",
        "acot(-tan(a))",
    ),
    "reduce polar angle": (
        "atan2(b*sin(a), b*cos(a))",
        "atan2(a, b)",
        "atan2(2*a*b, 2*b)",
        "atan2(-sin(2*a), cos(2*a))",
    ),
    "change the inverse function": (
        "atan(a/sqrt(1 - a^2))",
        "asin(2*a/(1 + a^2))",
        "acos(1 - 2*a^2)",
        "asin(sqrt(1 - a^2))",
        "acosh(sqrt(1 + a^2))",
        "asinh(sqrt(a^2 - 1))",
        "atanh(2*a/(1 + a^2))",
        "atan(2*a/(1 - a^2))",
    ),
    "write as a logarithm": ("atanh((a - 1)/(a + 1))", "acosh((a + 1/a)/2)", "acsch(2*a/(a^2 - 1))"),
    "write as an inverse hyperbolic": ("log((1 + a)/(1 - a))", "log(a + sqrt(a^2 + 1))", "log(a - sqrt(a^2 - 1))"),
    "add angles": (
        "atan(a) + acot(a)",
        "atan(a) - atan(b)",
        "acos(a) + 2*atan((a - 1)/sqrt(1 - a^2))",
        "atan(2) + atan(3)",
    ),
    "merge functions of one angle": (
        "sin(a)/cos(a)",
        "cos(a)^2/sin(a)",
        "tan(a)*csc(a)",
        "sin(a)*cos(a)",
        "cosh(a)/sinh(a)^3",
        "cos(a)/tan(a)",
        "cot(a)*sin(a)^2",
    ),
    "halve the angle under a root": (
        "sqrt(2 - 2*cos(a))",
        "1/sqrt(1 + cos(a))",
        "sqrt(cosh(a) - 1)",
        "sqrt(cosh(a) + 1)",
        "sqrt(1 - sin(a))",
    ),
    "shift by quarter turns": ("sin(a + 4*pi/3)", "tan(a + 2*pi/5)", "sec(a - 2*pi/5)"),
    "function of an inverse": (
        "sin(2*asin(a))",
        "cos(2*acot(a))",
        "tan(2*asec(a))",
        "tanh(log(a))",
        "cosh(2*asech(a))",
        "sin(asin(a) + acos(b))",
        "sinh(2*acsch(a))",
        "cot(3*atan(a))",
    ),
    "merge sinusoids of one frequency": ("1.5*sin(a) - 0.25*cos(a + 0.5) + b",),
    "recognise one function": (
        "b*sin(a)/(1 + cos(a))",
        "(1 + cos(a))/sin(a)",
        "(exp(a) - 1)/(exp(a) + 1)",
        "1 - cos(2*a) + b",
    ),
    "write in exponentials": ("cosh(a) - exp(a)/2", "(1 + tanh(a))/(1 - tanh(a))", "coth(a) - csch(a)"),
    "take factors out of roots": (
        "sqrt(a^2*b)",
        "(a^2)^(3/2)",
        "b/sqrt(a*b)",
        "sqrt(-a*b^2)",
        "sqrt(a^2/b^4)",
        "a*sqrt(-a*b)",
    ),
    "merge roots": ("sqrt(a)*sqrt(b)", "sqrt(a)/sqrt(b)", "a^(-1/3)*b^(-1/3)"),
    "factor under roots": (
        "sqrt(a^2 - 2*a + 1)",
        "sqrt(1 - a^2)/sqrt(1 - a)",
        "sqrt(1 + 1/a^2)",
        "(a^3 + 3*a^2 + 3*a + 1)^(1/3)",
    ),
    "match roots across terms": ("sqrt(a^3 + a^2) - a*sqrt(a + 1)", "sqrt(a*b) + sqrt(a)"),
    "denest roots": (
        "a*sqrt(3 - 2*sqrt(2))",
        "(2 + sqrt(5))^(1/3)",
        "1/sqrt(5 + 2*sqrt(6))",
        "sqrt(a + 2*sqrt(a - 1))",
        "b + sqrt(a - sqrt(a^2 - 1))",
    ),
    "rationalise denominators": (
        "a/(1 + sqrt(2))",
        "a/(sqrt(a + 1) - 1)",
        "(a - b)/(sqrt(a) + sqrt(b))",
        "1/(a + sqrt(a^2 + 1))",
    ),
    "merge powers of one base": ("a*a^b", "a^b/a^2", "2^(a + 1)/2", "sqrt(b^a)*b"),
    "merge powers with one exponent": ("a^b*(a + 1)^b", "a^b/(a + 1)^b"),
    "merge nested powers": ("(a^2)^b", "(a^b)^b", "(2*a)^b", "4^(a/2)", "2^(log(a)/log(2))", "(1/a)^b", "2.5^(-0.5*a)"),
    "write as a power": ("exp(b*log(a))", "exp(b*(log(a) + 1))"),
    "expand a logarithm": (
        "log(a^2)",
        "b*log(1/a)",
        "log(a*exp(b))",
        "log(8)/log(2)",
        "log(-a^3)",
        "log(a*b)/log(a^2*b^2)",
    ),
    "move a coefficient into a logarithm": ("-log(a/b)", "log(a^2)/2", "3*a*log(2)"),
    "combine logarithms": ("log(a) + log(b)", "2*a*log(a) - a*log(b)", "0.5*log(a) - 0.5*log(b)"),
    "merge floats across logarithms": (
        "1.5*log(2.5*a) + 0.25",
        "log(Abs(-2.5*a + 1.5)) + 0.75",
        "log(2.5*a - 2.5*b) + 2",
    ),
    "expand logarithms and powers": (
        "log(a^2 - b^2) - log(a + b)",
        "4^a - 2^a",
        "2*atanh(a) - log(1 + a)",
        "acosh(a) + log(a*b)",
    ),
    "merge floats with constants": ("2.5*pi*a", "a + 0.5 + sqrt(2)"),
    "pull out common factors": ("a*b + a^2", "b/a + 1/a^2 + 1", "sqrt(a)*b + a", "a^1.5*b + a^2.25"),
    "gather terms into a shared sum": ("a + 1 + b*(a + 1)", "2*a + 2 + (a + 1)^2"),
    "move scales": (
        "b*(2*a + 2)",
        "2.5/sqrt(1.5*a - 3.5)",
        "-b*(-a - 1)^3",
        "1.5*Abs(2.5*a + 1.5)",
        "-2.5*b/(1.5*a + 3.5*b)",
    ),
    "merge proportional sums": ("(2*a + 2)/(a + 1)", "sqrt(1 - a)/(a - 1)"),
    "clear inner fractions": (
        "a*(1 - b/a)",
        "a*sqrt(1 + 1/a^2)",
        "(a + b)/a",
        "exp(a)*(1 + exp(-a))",
        "1/(a^2*sqrt(b/a^4 + 1))",
    ),
    "multiply out like terms": ("(a + 1)^2 - a", "(a - b)*(a + b)", "1.25*(a + 0.5)*(a + 1.75) + 3.125*a^2 + 1.125*a"),
    "factor and cancel": (
        "(a^2 - b^2)/(a - b)",
        "1 - 1/(a + 1)",
        "1/a + 1/(a + 1)",
        "(a - 1)/(sqrt(a) - 1)",
        "(exp(2*a) - 1)/(exp(a) + 1)",
        "(a^2 - 2)/(a - sqrt(2))",
    ),
    "complete a power": ("a^2 + 2*a*b + b^2 + 1", "a^3 + 3*a^2 + 3*a + b"),
    "recognise a constant": ("a*cos(pi/7)*cos(2*pi/7)*cos(3*pi/7)", "a + cos(pi/9) - cos(2*pi/9) - cos(4*pi/9)"),
    "recognise a multiple angle": ("asin(3*a - 4*a^3)", "acos(4*a^3 - 3*a)", "asinh(2*a*sqrt(1 + a^2))"),
    "write in powers of one power": ("(a^(2*b) - 1)/(a^b - 1)", "1/(1 + a^b) + 1/(1 + a^(-b))"),
    "evaluate inner calls": ("Abs(a - 5) + a", "tanh(log(a))*(a^2 + 1)", "exp(atan(tan(a)))", "b*sinh(log(a))"),
}


def templates(rule):
    if rule.name in MATCHES:
        return [parse(match) if isinstance(match, str) else match for match in MATCHES[rule.name]]
    left = parse_rule(IDENTITIES[built_in_rules().index(rule)]).left
    return [left, sp.Add(*(3 * b * part for part in sp.Add.make_args(left))) + sp.Add.make_args(left)[0] * b]


def offers(rule, expr, box, real_parts):
    store = Store(box, real_parts)
    store.work_limit = 100_000
    with float_arithmetic():
        term = Reader(store)(expr)
        if root_of(term) not in rule.roots:
            return []
        found = []
        with suppress(ArithmeticError):
            found.extend(rule.offers(term))
        return [write(offer) for offer in found if offer is not term]


# Bessel functions are slow in mpmath, and derivatives have no values, so test_derivations.py checks their rules.
ELSEWHERE = ("apply a recurrence", "write out bessel functions", "Wronskian", "collect by derivatives")
RULES = [rule for rule in built_in_rules() if rule.name not in ELSEWHERE]


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.name)
def test_rule_keeps_every_defined_value(rule, assert_keeps_values):
    compared = 0
    cases = [(filling, {}) for filling in FILLINGS] + [({}, box) for box in BOXES]
    for template in templates(rule):
        for filling, box in cases:
            expr = template.xreplace(filling) if filling else template
            anywhere = offers(rule, expr, box, real_parts=False)
            for offer in dict.fromkeys([*anywhere, *offers(rule, expr, box, real_parts=True)]):
                values = "complex" if offer in anywhere else "real parts"
                compared += assert_keeps_values(expr, offer, box, count=24, note=rule.name, values=values)
    assert compared > 0
