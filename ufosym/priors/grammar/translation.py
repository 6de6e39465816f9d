"""Finds a derivation of a given formula in a user's grammar.

Earley's parser runs over all the formula's spellings at once, as it would over one text, the plainest first.
"""

import heapq
import itertools
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import sympy as sp

from ufosym.functions.table import BY_ANY_NAME
from ufosym.mold.generation import Derivation, Grammar
from ufosym.priors.grammar.automaton import END, Bracket, Spellings
from ufosym.priors.grammar.sentences import NUMERAL

_TOKEN = re.compile(rf"(^-{NUMERAL}$|{NUMERAL})|`([^`]+)`|([^\W\d]\w*)|(\*\*|\S)")
Place = tuple[int, ...]  # A state for each bracket that is open, to go on from once it closes, then the present one.


def _tokens(text: str, grammar: Grammar) -> tuple[str | float, ...]:
    """A terminal's text as the spellings have it."""

    def word(name: str) -> str:
        if any(symbol.name == name for symbol in grammar.symbols):
            return name
        return BY_ANY_NAME[name].name if name in BY_ANY_NAME else name.lower()

    return tuple(
        float(number) if number else word(name) if name else quoted or sign.replace("**", "^")
        for number, quoted, name, sign in _TOKEN.findall(text.strip())
    )


def functions_of(grammar: Grammar) -> list[str]:
    """The built-in functions that a grammar can call."""
    tokens = {token for texts in grammar.texts.values() for text in texts for token in _tokens(text, grammar)}
    return sorted(BY_ANY_NAME.keys() & tokens - {symbol.name for symbol in grammar.symbols})


class _Item(NamedTuple):
    """A rule that is partly read from the state `origin`. `cost` is that of its own `parts`."""

    symbol: str
    rule: tuple[str, ...]
    origin: int
    parts: tuple[Derivation, ...]
    place: Place
    cost: float

    def after(self, part: Derivation, place: Place, cost: float) -> "_Item":
        return _Item(self.symbol, self.rule, self.origin, (*self.parts, part), place, self.cost + cost)


class _Parser:
    def __init__(self, expr: sp.Expr, grammar: Grammar) -> None:
        self.grammar, self.spellings = grammar, Spellings(expr)
        self.texts = {name: [(text, _tokens(text, grammar)) for text in grammar.texts[name]] for name in grammar.texts}
        self.agenda: list[tuple[bool, float, int, _Item]] = []
        self.ticks, self.seen = itertools.count(0, -1), set[tuple[object, ...]]()
        # By (symbol, origin): the cost of the text before it, the items that need it, and its whole derivations.
        self.reached: dict[tuple[str, int], float] = {}
        self.waiting: dict[tuple[str, int], list[_Item]] = defaultdict(list)
        self.finished: dict[tuple[str, int], dict[Place, _Item]] = defaultdict(dict)

    def _push(self, item: _Item) -> None:
        """All of a symbol's rules are begun before any goes on, or the first would run away with the text."""
        cost = self.reached[item.symbol, item.origin] + item.cost
        heapq.heappush(self.agenda, (bool(item.parts), cost, next(self.ticks), item))

    def _predict(self, symbol: str, state: int, cost: float) -> None:
        if (symbol, state) not in self.reached:
            self.reached[symbol, state] = cost
            for rule in self.grammar.rules[symbol]:
                self._push(_Item(symbol, rule, state, (), (state,), 0.0))

    def _join(self, parent: _Item, child: _Item) -> None:
        self._push(parent.after(Derivation(child.symbol, child.parts), parent.place[:-1] + child.place, child.cost))

    def _read(self, tokens: tuple[str | float, ...], place: Place, cost: float) -> Iterator[tuple[Place, float]]:
        if not tokens:
            yield place, cost
            return
        for (token, after), more in self.spellings.moves(place[-1]).items():
            if tokens[0] == "(" and isinstance(token, Bracket):
                yield from self._read(tokens[1:], (*place[:-1], after, token.inside), cost + more)
            elif token == tokens[0] and (token != ")" or len(place) > 1):
                yield from self._read(tokens[1:], place[:-1] + (after,) * (token != ")"), cost + more)

    def _scan(self, item: _Item, terminal: str) -> None:
        tokens = dict.fromkeys(token for token, _ in self.spellings.moves(item.place[-1]))
        options: list[tuple[str | float, tuple[str | float, ...]]] = [*self.texts.get(terminal, ())]
        if terminal in self.grammar.signed:
            signed = self.grammar.signed[terminal]
            options = [(token, (token,)) for token in tokens if isinstance(token, float) and (signed or token >= 0)]
        for text, wanted in options:
            if not wanted or wanted[0] in tokens or wanted[0] == "(":
                for place, cost in self._read(wanted, item.place, 0.0):
                    self._push(item.after(Derivation(terminal, text), place, cost))

    def parse(self, steps: int) -> Derivation | None:
        goal = (self.grammar.start, self.spellings.start)
        self._predict(*goal, 0.0)
        while self.agenda and len(self.seen) + len(self.spellings) < steps:
            _, cost, _, item = heapq.heappop(self.agenda)
            key, state = (item.symbol, item.origin), item.place[-1]
            if (mark := (key, item.rule, len(item.parts), item.place)) in self.seen:
                continue
            self.seen.add(mark)
            if len(item.parts) == len(item.rule):
                if key == goal and len(item.place) == 1 and END in self.spellings.moves(state):
                    return Derivation(item.symbol, item.parts)
                if self.finished[key].setdefault(item.place, item) is item:
                    for parent in self.waiting[key]:
                        self._join(parent, item)
            elif (wanted := item.rule[len(item.parts)]) in self.grammar.rules:
                self.waiting[wanted, state].append(item)
                self._predict(wanted, state, cost)
                for child in self.finished[wanted, state].values():
                    self._join(item, child)
            else:
                self._scan(item, wanted)
        return None


def derivation_of(expr: sp.Expr, grammar: Grammar, steps: int = 40_000) -> Derivation | None:
    """None if none is found within so many steps, of about ten microseconds each.

    >>> from ufosym import Pool
    >>> x, y = sp.symbols("x y")
    >>> grammar = Grammar('start: "x" | "y" | "(" start "*" start ")" | "(" start "-" start ")"', [x, y], Pool())
    >>> grammar.spell(derivation_of(y - x**2, grammar).leaves())
    '(y-(x*x))'
    """
    return _Parser(expr, grammar).parse(steps)
