"""Legal and distinct identifiers for any symbol names."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from itertools import count

import sympy as sp

LONGEST_NAME = 63


def _spelled(character: str) -> str:
    if character.isascii():
        return character
    words = unicodedata.name(character, "").replace("LAMDA", "LAMBDA").split()
    if words[:1] == ["GREEK"]:
        return words[-1].title() if "CAPITAL" in words else words[-1].lower()
    return "" if unicodedata.combining(character) else "_"


def identifier(name: str) -> str:
    """The nearest name of ASCII letters, digits and underscores that starts with a letter.

    >>> [identifier(name) for name in ("v_{max}", "Δθ", "2nd löad")]
    ['v_max', 'Deltatheta', 'x_2nd_load']
    """
    if not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII):
        name = "_".join(re.findall("[A-Za-z0-9]+", "".join(map(_spelled, unicodedata.normalize("NFKD", name)))))
    return (name if name[:1].isalpha() else f"x_{name}".rstrip("_"))[:LONGEST_NAME]


def name_of(argument: object) -> str:
    """What a user calls an argument: a symbol, its name, or an expression such as q(t)."""
    return argument.name if isinstance(argument, sp.Symbol) else str(argument)


def inert(text: object) -> str:
    """Text for a one-line comment. Control characters are escaped, and nothing at its end can continue the line."""
    line = "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(text)).rstrip()
    return line + "." * line.endswith(("\\", "??/"))


def quoted(text: object) -> str:
    return inert(f'"{text}"')


class Namer:
    """Hands out each name once. `fold` makes names that the language cannot tell apart equal."""

    def __init__(self, is_reserved: Callable[[str], bool], fold: Callable[[str], str]) -> None:
        self._is_reserved, self._fold = is_reserved, fold
        self._taken: set[str] = set()
        self._suffixes: dict[str, Iterator[int]] = {}

    def is_free(self, name: str) -> bool:
        return self._fold(name) not in self._taken and not self._is_reserved(self._fold(name))

    def take(self, wish: str) -> str:
        name = stem = identifier(wish)
        while not self.is_free(name):
            number = next(self._suffixes.setdefault(stem, count(1)))
            name = f"{stem[: LONGEST_NAME - 8]}_{number if number > 1 else ''}"
        self._taken.add(self._fold(name))
        return name

    def take_all(self, wishes: Sequence[str]) -> list[str]:
        """Names that are legal as they stand have the first claim."""
        kept = [self.take(wish) if wish == identifier(wish) and self.is_free(wish) else None for wish in wishes]
        return [name or self.take(wish) for name, wish in zip(kept, wishes)]

    def temporaries(self) -> Callable[[], str]:
        """A source of t1, t2, ... for one procedure."""
        return filter(self.is_free, (f"t{k}" for k in count(1))).__next__
