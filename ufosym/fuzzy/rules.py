"""Reads a rule base of grammars/fuzzy.lark into firing strengths and conclusions."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import sympy as sp
from lark import Token, Tree

from ufosym.core.errors import ParseError, SettingError, suggestion
from ufosym.core.steps import Steps, clamped, substituted
from ufosym.fuzzy.logic import HEDGES, Standard
from ufosym.syntax import limits, parse
from ufosym.syntax.grammars import load_grammar, parse_tree
from ufosym.syntax.numbers import exact

Sets = Mapping[Any, Mapping[str, sp.Expr]]  # For each variable, a symbol or a name, its sets by name.
MOST_HEDGES = 10
_KEYWORDS = ("if", "then", "is", "and", "or", "with", "not", "pi")


@dataclass(frozen=True)
class Conclusion:
    """`value` is a membership function of the output if `is_set`, else a formula of the inputs."""

    strength: sp.Expr
    output: str
    value: sp.Expr
    is_set: bool


def quoted(name: str) -> str:
    """A name as a rule spells it."""
    return name if re.fullmatch(r"[^\W\d]\w*", name) and name.lower() not in _KEYWORDS else f"`{name}`"


def read_variables(sets: Sets) -> dict[str, sp.Symbol]:
    """The symbol of each variable: the key, or the symbol of that name in its sets."""
    if not isinstance(sets, Mapping) or not all(isinstance(terms, Mapping) for terms in sets.values()):
        raise SettingError("sets must map each variable to a dict from the name of a set to its membership function.")
    variables = {}
    for key, terms in sets.items():
        used = set().union(*(exact(membership).free_symbols for membership in terms.values()))
        named = [symbol for symbol in used if symbol.name == key]
        symbol = key if isinstance(key, sp.Symbol) else named[0] if named else sp.Symbol(str(key))
        if strangers := used - {symbol}:
            raise SettingError(f"The sets of {symbol} may use no other symbol, but use {sorted(map(str, strangers))}.")
        variables[symbol.name] = symbol
    return variables


class RuleReader:
    """Builds the firing strengths as steps of a routine, each membership computed once.

    The inputs are the variables of `sets` that no rule concludes about, in the order of `sets`.
    """

    def __init__(
        self,
        text: str | Sequence[str],
        sets: Sets,
        connectives: Standard,
        hedges: Mapping[str, Callable[[sp.Expr], sp.Expr]] | None = None,
    ) -> None:
        if isinstance(text, list | tuple) and all(isinstance(line, str) for line in text):
            text = "\n".join(text)
        if not isinstance(text, str):
            raise SettingError(f"The rules must be text or a list of lines, not {type(text).__name__}.")
        limits.check_length(text)
        self.text, self.connectives = text, connectives
        self.hedges = {name.lower(): hedge for name, hedge in {**HEDGES, **(hedges or {})}.items()}
        self.hedges["not"] = connectives.complement
        self.variables = read_variables(sets)
        self.sets = dict(zip(self.variables, sets.values()))
        self.rules: list[Any] = [rule.children for rule in parse_tree(load_grammar("fuzzy"), text).children]
        self.outputs = list(dict.fromkeys(_name(part.children[0]) for rule in self.rules for part in rule[1:-1]))
        self.steps = Steps([symbol for name, symbol in self.variables.items() if name not in self.outputs])
        self.strengths: list[sp.Expr] = []
        self._degrees: dict[sp.Expr, sp.Expr] = {}
        self._held: dict[sp.Symbol, sp.Expr] = {}

    def read(self, box: Mapping[sp.Symbol, tuple[float, float]]) -> list[Conclusion]:
        """The rules' conclusions. An input with a range in `box` is held within it while its sets are read."""
        for symbol in self.steps.inputs:
            if symbol in box:
                self._held[symbol] = self.steps.assign(clamped(symbol, *map(exact, box[symbol])), "held")
        conclusions = []
        for premise, *parts, weight in self.rules:
            if weight is not None and not 0 <= float(weight) <= 1:
                raise self._refuse("The weight of a rule lies between 0 and 1.", weight)
            strength = self.steps.assign(self._premise(premise) * exact(float(weight or 1)), "rule")
            self.strengths.append(strength)
            conclusions += [self._conclusion(strength, part) for part in parts]
        return conclusions

    def _refuse(self, reason: str, token: Token) -> ParseError:
        return ParseError(reason, self.text, token.start_pos or 0)

    def _premise(self, tree: Any, depth: int = 0) -> sp.Expr:
        if depth > limits.DEEPEST_NESTING:
            raise ParseError(f"A rule nests deeper than {limits.DEEPEST_NESTING} levels.", self.text)
        if tree.data == "clause":
            return self._degree(tree)
        parts = [self._premise(part, depth + 1) for part in tree.children if isinstance(part, Tree)]
        name = {"negated": "complement", "both": "intersection", "either": "union"}[tree.data]
        return getattr(self.connectives, name)(*self.steps.share(parts, "part"))

    def _degree(self, clause: Any) -> sp.Expr:
        variable = clause.children[0]
        if _name(variable) in self.outputs:
            raise self._refuse(f"{_name(variable)} is concluded by a rule, so no rule can test it.", variable)
        membership, hedges = self._set(clause)
        if membership not in self._degrees:
            self._degrees[membership] = self.steps.assign(substituted(membership, self._held), "mu")
        degree = self._degrees[membership]
        for hedge in hedges:
            degree = hedge(degree)
        return degree

    def _set(self, clause: Any) -> tuple[sp.Expr, list[Callable[[sp.Expr], sp.Expr]]]:
        """The membership function that a clause names, and its hedges from the inside out."""
        variable, *words, term, number = clause.children
        if _name(variable) not in self.sets:
            hint = suggestion(_name(variable), self.sets)
            raise self._refuse(f"There is no variable called {_name(variable)!r}.{hint}", variable)
        terms, name = self.sets[_name(variable)], _name(term) if number is None else f"{_name(term)} {number}"
        if name not in terms:
            raise self._refuse(f"{_name(variable)} has no set called {name!r}.{suggestion(name, terms)}", term)
        for word in words:
            if word.lower() not in self.hedges:
                raise self._refuse(f"There is no hedge called {str(word)!r}.{suggestion(word, self.hedges)}", word)
        if len(words) > MOST_HEDGES:
            raise self._refuse(f"A set takes at most {MOST_HEDGES} hedges.", words[0])
        return exact(terms[name]), [self.hedges[word.lower()] for word in reversed(words)]

    def _conclusion(self, strength: sp.Expr, part: Any) -> Conclusion:
        if part.data == "clause":
            membership, hedges = self._set(part)
            for hedge in hedges:
                membership = hedge(membership)
            return Conclusion(strength, _name(part.children[0]), membership, True)
        output, formula = part.children
        try:
            value = parse(formula[1:], symbols=self.steps.inputs)
        except ParseError as error:
            raise ParseError(error.reason, self.text, formula.start_pos + 1 + error.position) from None
        if not isinstance(value, sp.Expr):
            raise self._refuse("A conclusion holds one formula.", formula)
        for name in sorted(map(str, value.free_symbols - set(self.steps.inputs))):
            raise self._refuse(f"{name!r} is not an input. List it in sets, with no sets if no rule tests it.", formula)
        return Conclusion(strength, _name(output), value, False)


def _name(token: Any) -> str:
    return str(token).strip("`")
