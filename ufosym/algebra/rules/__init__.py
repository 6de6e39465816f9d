"""The rewrite rules, a module for each family. A new one is a function under `@rule`, or a line of identities.py."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import Any

import sympy as sp

from ufosym.algebra.rules import (
    complex_values,
    inverses,
    lookahead,
    piecewise,
    powers,
    recurrences,
    special,
    sums,
    trigonometric,
)
from ufosym.algebra.rules.identities import IDENTITIES
from ufosym.algebra.rules.patterns import Pattern
from ufosym.algebra.rules.rule import Rule, features, root_of
from ufosym.algebra.terms.kinds import HEAD_FLAGS
from ufosym.algebra.terms.term import Term
from ufosym.algebra.terms.traversal import transform
from ufosym.syntax.rules import parse_rule


class RuleIndex:
    """Finds the rules that may apply to a term, in their order."""

    def __init__(self, rules: Iterable[Rule]) -> None:
        self._by_root: dict[tuple[Any, bool], list[Rule]] = defaultdict(list)
        for rule in rules:
            for root in rule.roots:
                self._by_root[root, rule.uphill].append(rule)
        self._by_flags: dict[tuple[Any, bool, int], list[Rule]] = {}

    def rules_for(self, term: Term, uphill: bool) -> list[Rule]:
        root, flags = root_of(term), term.surface
        if (root, uphill) not in self._by_root:
            return []
        if (rules := self._by_flags.get((root, uphill, flags))) is None:
            rules = [
                rule
                for rule in self._by_root[root, uphill]
                if (flags & rule.needs or not rule.needs) and not flags & rule.avoids
            ]
            self._by_flags[root, uphill, flags] = rules
        return [rule for rule in rules if not rule.features or rule.features <= features(term)]


@cache
def built_in_rules() -> tuple[Rule, ...]:
    """In the order in which they are tried."""
    modules = special, complex_values, recurrences, piecewise, inverses, trigonometric, powers, sums, lookahead
    coded = dict.fromkeys(value for module in modules for value in vars(module).values() if isinstance(value, Rule))
    return *(Pattern(parse_rule(text)).as_rule() for text in IDENTITIES), *coded


@lru_cache(maxsize=16)
def rule_index(texts: tuple[str, ...] = (), functions: frozenset[str] = frozenset()) -> RuleIndex:
    """The user's rules, which may call the undefined `functions`, and then the built-in ones."""
    added = [Pattern(parse_rule(text, functions)).as_rule() for text in texts]
    return RuleIndex([*added, *map(_everywhere, added), *built_in_rules()])


def _everywhere(rule: Rule) -> Rule:
    """A user's rule may lengthen its match and still shorten what is around it."""

    def change(node: Term) -> Term:
        return next(iter(rule.rewrite(node)), node) if root_of(node) in rule.roots else node

    roots = sp.Add, sp.Mul, *rule.roots, *HEAD_FLAGS
    return Rule(rule.name, lambda term: [transform(term, change)], roots, uphill=True)
