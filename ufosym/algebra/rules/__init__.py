"""The rewrite rules, a module for each family. A new one is a function under `@rule`, or a line of identities.py."""

from collections import defaultdict
from functools import cache, lru_cache
from typing import Any

import sympy as sp

from ufosym.algebra.rules import inverses, lookahead, piecewise, powers, special, sums, trigonometric
from ufosym.algebra.rules.identities import IDENTITIES
from ufosym.algebra.rules.patterns import Pattern
from ufosym.algebra.rules.rule import Rule, root_of
from ufosym.algebra.terms.kinds import HEAD_FLAGS
from ufosym.algebra.terms.store import Term
from ufosym.algebra.terms.traversal import transform
from ufosym.syntax.rules import parse_rule

RuleIndex = dict[tuple[Any, bool], list[Rule]]  # By the head that they apply to, and by whether they go uphill.


@cache
def built_in_rules() -> tuple[Rule, ...]:
    """In the order in which they are tried."""
    modules = special, piecewise, inverses, trigonometric, powers, sums, lookahead
    coded = dict.fromkeys(value for module in modules for value in vars(module).values() if isinstance(value, Rule))
    return *(Pattern(parse_rule(text)).as_rule() for text in IDENTITIES), *coded


@lru_cache(maxsize=16)
def rule_index(texts: tuple[str, ...] = (), functions: frozenset[str] = frozenset()) -> RuleIndex:
    """The user's rules, which may call the undefined `functions`, and then the built-in ones."""
    added = [Pattern(parse_rule(text, functions)).as_rule() for text in texts]
    index = defaultdict(list)
    for rule in (*added, *map(_everywhere, added), *built_in_rules()):
        for root in rule.roots:
            index[root, rule.uphill].append(rule)
    return dict(index)


def _everywhere(rule: Rule) -> Rule:
    """A user's rule may lengthen its match and still shorten what is around it."""

    def change(node: Term) -> Term:
        return next(iter(rule.rewrite(node)), node) if root_of(node) in rule.roots else node

    roots = sp.Add, sp.Mul, *rule.roots, *HEAD_FLAGS
    return Rule(rule.name, lambda term: [transform(term, change)], roots, uphill=True)
