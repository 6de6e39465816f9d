"""`generate`: formulas drawn from a Lark grammar, by way of derivation trees."""

import itertools
import math
import random
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import sympy as sp
from lark import Lark, LarkError
from lark.utils import sre_parse

from ufosym.core.errors import LimitError, ParseError, SettingError
from ufosym.core.seeds import generator
from ufosym.core.trees import size
from ufosym.functions.table import FUNCTIONS
from ufosym.mold.pool import Pool, read_pool
from ufosym.syntax import parse
from ufosym.syntax.formulas import read_symbols
from ufosym.syntax.grammars import grammar_text

GrammarLike = str | Path | Lark
LARGEST_SIZE = 200
_MOST_SPELLINGS = 200  # A terminal with more is open: it stands for numbers, variables or functions.
_DECIMALS = ("1.5", "0.5", "1.25", "0.25", "1.125", "1.5e0", "-1.5")
_RULE_LENGTH = 0.05  # So that a rule which adds no token still uses up some of the room.


class Derivation(NamedTuple):
    """A rule with its parts, a terminal with its text, or a numeric terminal with its value."""

    symbol: str
    parts: "tuple[Derivation, ...] | str | float"

    def leaves(self) -> "list[Derivation]":
        found, pending = [], [self]
        while pending:
            node = pending.pop()
            if isinstance(node.parts, tuple):
                pending += node.parts[::-1]
            else:
                found.append(node)
        return found


def _spellings(pattern: Iterable[tuple[Any, Any]]) -> list[str] | None:
    """Every text that a parsed regular expression matches, or None if there are too many."""
    texts = [""]
    for operator, argument in pattern:
        options = _options(str(operator), argument)
        if options is None or len(texts) * len(options) > _MOST_SPELLINGS:
            return None
        texts = [text + option for text in texts for option in options]
    return texts


def _options(operator: str, argument: Any) -> list[str] | None:
    if operator == "LITERAL":
        return [chr(argument)]
    if operator == "RANGE":
        return list(map(chr, range(argument[0], argument[1] + 1)))
    if operator == "CATEGORY" and str(argument) == "CATEGORY_DIGIT":
        return list("0123456789")
    if operator == "SUBPATTERN":
        return _spellings(argument[-1])
    if operator in ("AT", "ASSERT", "ASSERT_NOT"):
        return [""]
    if operator == "IN":
        branches = [[item] for item in argument]
    elif operator == "BRANCH":
        branches = argument[1]
    elif operator.endswith("_REPEAT") and argument[1] <= 8:
        branches = [list(argument[2]) * count for count in range(argument[0], argument[1] + 1)]
    else:
        return None
    choices = [_spellings(branch) for branch in branches]
    return None if None in choices else [text for texts in choices for text in texts or ()]


@lru_cache(maxsize=16)
def _compiled(text: str) -> Lark:
    try:
        return Lark(text)
    except (LarkError, re.error) as error:
        raise SettingError(f"The grammar must be 'mold', a Path or Lark text. Lark says: {error}") from None


def _parser(grammar: GrammarLike) -> Lark:
    if isinstance(grammar, Lark):
        return grammar
    if isinstance(grammar, Path):
        return _compiled(grammar.read_text(encoding="utf-8"))
    if not isinstance(grammar, str):
        raise SettingError(f"The grammar must be 'mold', a Path, Lark text or a Lark parser, not {grammar!r}.")
    return _compiled(grammar_text("mold") if grammar == "mold" else grammar)


class Grammar:
    """A Lark grammar's rules, ready to derive from.

    An open terminal stands for a function of the pool if "(" follows it, else for a fitted number if it matches
    decimals, else for the variables or the digits that it matches.
    """

    def __init__(self, grammar: GrammarLike, symbols: Sequence[sp.Symbol], pool: Pool) -> None:
        self.parser, self.symbols = _parser(grammar), tuple(symbols)
        self.start = self.parser.options.start[0]
        self._patterns = {entry.name: re.compile(entry.pattern.to_regexp()) for entry in self.parser.terminals}
        self._functions = [entry.name for entry in pool.entries if entry.name in FUNCTIONS]
        self.texts: dict[str, list[str]] = {}
        self.signed: dict[str, bool] = {}  # The terminals that are fitted numbers.
        self.rules: dict[str, list[tuple[str, ...]]] = {}
        for rule in self.parser.rules:
            parts = [str(part.name) for part in rule.expansion]
            named = [self._terminal(*pair) for pair in zip(parts, [*parts[1:], ""])]
            self.rules.setdefault(str(rule.origin.name), []).append(tuple(named))
        self.shortest = self._lengths()
        if self.shortest[self.start] == math.inf:
            unmatched = "".join(f" Nothing matches {name}." for name, texts in self.texts.items() if not texts)
            raise SettingError(f"The grammar derives no formula over {list(self.symbols)}.{unmatched}")
        self._growing = self._growing_rules()

    def _terminal(self, name: str, following: str) -> str:
        """Record what a terminal may spell. One that names a function here gets a name of its own."""
        if name not in self._patterns:
            return name
        pattern = self._patterns[name]
        spellings = _spellings(sre_parse.parse(pattern.pattern))
        if spellings is None:
            if following in self._patterns and self._patterns[following].fullmatch("("):
                name, spellings = f"{name}()", self._functions
            elif any(map(pattern.fullmatch, _DECIMALS)):
                self.signed[name] = any(pattern.fullmatch(f"-{text.lstrip('-')}") for text in _DECIMALS)
                return name
            else:
                names = [s.name if s.name.isidentifier() else f"`{s.name}`" for s in self.symbols]
                spellings = [*names, *"123456789", "-1", "-2", "-3"]
            spellings = list(filter(pattern.fullmatch, spellings)) or list(filter(pattern.fullmatch, [" "]))
        self.texts[name] = list(dict.fromkeys(spellings))
        return name

    def _lengths(self) -> dict[str, float]:
        """The fewest tokens that each symbol derives."""
        lengths = {part: math.inf for rules in self.rules.values() for rule in rules for part in rule}
        lengths |= dict.fromkeys(self.rules, math.inf)
        lengths |= {name: 1.0 for name in lengths if name in self.signed or self.texts.get(name)}
        for _ in self.rules:
            for name, rules in self.rules.items():
                lengths[name] = _RULE_LENGTH + min(sum(lengths[part] for part in rule) for rule in rules)
        return lengths

    def _growing_rules(self) -> dict[str, list[tuple[tuple[str, ...], float, list[bool]]]]:
        """For each symbol: its rules, their least lengths, and which of their parts can be longer than the least."""
        rules = {
            name: [(rule, sum(map(self.shortest.__getitem__, rule))) for rule in self.rules[name]]
            for name in self.rules
        }
        elastic = {
            name for name in rules if any(self.shortest[name] + 0.5 < least < math.inf for _, least in rules[name])
        }
        for _ in rules:
            elastic |= {name for name in rules if any(elastic.intersection(rule) for rule, _ in rules[name])}
        return {
            name: [(rule, least + _RULE_LENGTH, [part in elastic for part in rule]) for rule, least in rules[name]]
            for name in rules
        }

    def derive(self, symbol: str, room: float, rng: random.Random) -> Derivation:
        """A random derivation of at most `room` tokens, or a shortest one if none is that short."""
        if symbol in self.signed:
            value = round(rng.lognormvariate(0.0, 0.7), 2) or 1.0
            return Derivation(symbol, -value if self.signed[symbol] and rng.random() < 0.4 else value)
        if symbol in self.texts:
            return Derivation(symbol, rng.choice(self.texts[symbol]))
        room = max(room, self.shortest[symbol])
        fitting = [entry for entry in self._growing[symbol] if entry[1] <= room + 1e-9]
        # A rule that would waste the room is drawn less often, or nearly all derivations would be tiny.
        odds = [1.0 if any(elastic) or room - least < 2 else 0.2 for _, least, elastic in fitting]
        rule, least, elastic = rng.choices(fitting, odds)[0]
        shares = [rng.random() ** 2 + 1e-9 if flag else 0.0 for flag in elastic]
        spare = (room - least) / (sum(shares) or 1.0)
        parts = (self.derive(part, self.shortest[part] + spare * share, rng) for part, share in zip(rule, shares))
        return Derivation(symbol, tuple(parts))

    def spell(self, leaves: Iterable[Derivation]) -> str | None:
        """The text, with as many digits of each number as its terminal takes; None if it takes none."""
        tokens = [self._number(name, part) if isinstance(part, float) else str(part) for name, part in leaves]
        return None if None in tokens else "".join(map(str, tokens))

    def _number(self, terminal: str, value: float) -> str | None:
        rounded = (f"{value:.{digits}f}" for digits in range(16, 0, -1))
        whole = [str(int(value))] if value.is_integer() and abs(value) < 1e6 else []
        texts = itertools.chain(whole, [repr(value), np.format_float_positional(value, trim="0")], rounded)
        return next(filter(self._patterns[terminal].fullmatch, texts), None)

    def accepts(self, text: str) -> bool:
        try:
            self.parser.parse(text, start=self.start)
        except LarkError:
            return False
        return True

    def formula(self, text: str) -> sp.Expr | None:
        """The formula that a derived text spells, or None if it has no real value. Raises ParseError."""
        expr = parse(text, symbols=self.symbols)
        if not isinstance(expr, sp.Expr) or expr.has(sp.zoo, sp.nan, sp.oo, -sp.oo, sp.I, sp.AccumBounds):
            return None
        constants = (node for node in sp.preorder_traversal(expr) if node.args and node.is_number)
        return None if any(node.is_extended_real is False for node in constants) else expr


def _formulas(rules: Grammar, max_size: int, rng: random.Random) -> Iterator[sp.Expr | ParseError | None]:
    while True:
        room = rules.shortest[rules.start] + rng.uniform(0, 2.0 * max_size)
        text = rules.spell(rules.derive(rules.start, room, rng).leaves())
        try:
            yield None if text is None else rules.formula(text)
        except ParseError as error:
            yield error


def generate(
    grammar: GrammarLike = "mold",
    n: int = 1,
    *,
    symbols: Iterable[sp.Symbol | str] = ("x",),
    pool: Pool | None = None,
    max_size: int = 20,
    random_state: Any = None,
) -> list[sp.Expr]:
    """Draw n different formulas of at most `max_size` nodes from a grammar.

    `grammar` is "mold" for UFO's own, Lark text, the Path of a .lark file, or a Lark parser. Its sentences must be
    formulas that `parse` reads. `symbols` and `pool` fill the terminals that match any name.

    >>> sorted(map(str, generate('start: F "(x)"\\nF: "sin" | "exp"', 2, random_state=0)))
    ['exp(x)', 'sin(x)']
    """
    for name, value, least in (("n", n, 0), ("max_size", max_size, 1)):
        if not isinstance(value, Integral) or value < least:
            raise SettingError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    if max_size > LARGEST_SIZE:
        raise LimitError(f"generate draws formulas of up to {LARGEST_SIZE} nodes, not {max_size}.")
    rules = Grammar(grammar, read_symbols(symbols), read_pool(pool))
    rng = random.Random(int(generator(random_state).integers(2**62)))
    found: dict[sp.Expr, None] = {}
    draws, misses, complaint = _formulas(rules, max_size, rng), 0, ""
    while len(found) < n:
        drawn = next(draws)
        if isinstance(drawn, sp.Expr) and drawn not in found and size(drawn) <= max_size:
            found[drawn], misses = None, 0
            continue
        misses += 1
        complaint = f" It derived text that is no formula: {drawn}" if isinstance(drawn, ParseError) else complaint
        if misses > 1000:
            raise SettingError(
                f"The grammar gave only {len(found)} different formulas of up to {max_size} nodes, not {n}.{complaint}"
            )
    return list(found)
