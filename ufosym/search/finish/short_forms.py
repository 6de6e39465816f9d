"""Of the equal ways to write an exact mold, the one whose numbers have the fewest digits.

A scale can stand inside a bracket or outside it, and a wave is a sine or a cosine with another phase.
"""

import math
from collections.abc import Iterator

from ufosym.kernels.molds.nodes import BLOCK, IDENTITY, VARIABLE
from ufosym.mold.library import Library
from ufosym.mold.tree import Node, term, variable

_LONG = 14  # The digits of a number that is not short.
_SAME = 1e-11
Spelling = tuple[float, Node]  # A block, after the coefficient that goes with it.


def _digits(number: float) -> float:
    value = abs(number)
    if abs(value - 1) < _SAME:
        return -1.0
    return next((n for n in range(1, 9) if abs(float(f"{value:.{n - 1}e}") - value) <= _SAME * value), _LONG)


def _is_whole_power(factor: Node) -> bool:
    return not factor.free and float(factor.number).is_integer()


def _divided(part: Node, scale: float) -> Node:
    value = part.number / scale
    is_one = abs(abs(value) - 1) < _SAME
    return part._replace(number=float(round(value)) if is_one else value, free=not is_one)


def _spellings(coefficient: float, block: Node, library: Library) -> Iterator[Spelling]:
    yield coefficient, block
    terms, waves = block.children, [library.index.get(name) for name in ("sin", "cos")]
    if block.symbol == IDENTITY and coefficient and 0.1 < abs(block.number) < 10:
        for scale in filter(None, (*(abs(part.number) for part in terms), abs(coefficient) ** (-1 / block.number))):
            yield coefficient * scale**block.number, block._replace(children=tuple(_divided(t, scale) for t in terms))
    elif block.symbol in waves and set(waves) <= set(library.proposed) and _is_whole_power(block):
        # Count in quarter turns from the sine: sin, cos, -sin, -cos.
        phase = sum(part.number for part in terms if not part.children) + waves.index(block.symbol) * math.pi / 2
        varying, nearest = tuple(part for part in terms if part.children), round(phase / (math.pi / 2))
        for quarters in range(nearest - 2, nearest + 3):
            rest = phase - quarters * math.pi / 2
            argument = (*varying, term(rest, True)) if abs(rest) > _SAME else varying
            sign = (-1) ** (quarters // 2 * int(block.number) % 2)
            yield coefficient * sign, block._replace(symbol=waves[quarters % 2], children=argument)


def _length(spelling: Spelling) -> float:
    coefficient, block = spelling
    return _digits(coefficient) + sum(_digits(part.number) + 2 for part in block.children)


def _times(product: Node, power: Node) -> Node:
    same = [factor for factor in product.children if factor.kind == VARIABLE and factor.symbol == power.symbol]
    exponent, free = power.number + sum(factor.number for factor in same), any(factor.free for factor in same)
    others = tuple(factor for factor in product.children if factor not in same)
    return product._replace(children=(*others, variable(power.symbol, exponent, free)) if exponent else others)


def _nodes(product: Node) -> int:
    return sum(1 if part.number == 1 else 3 for part in product.walk() if part.kind in (VARIABLE, BLOCK))


def _cleared(product: Node) -> Node:
    """Clear a variable's negative power out of a bracket, if that takes no more nodes: 1/(a + 1/x) is x/(a*x + 1)."""
    for at, block in enumerate(product.children):
        if block.kind != BLOCK or block.symbol != IDENTITY or not _is_whole_power(block):
            continue
        inner = (factor for part in block.children for factor in part.children if factor.kind == VARIABLE)
        for below in (factor for factor in inner if _is_whole_power(factor) and factor.number < 0):
            argument = tuple(_times(part, variable(below.symbol, -below.number)) for part in block.children)
            factors = (*product.children[:at], block._replace(children=argument), *product.children[at + 1 :])
            cleared = _times(product._replace(children=factors), variable(below.symbol, below.number * block.number))
            if _nodes(cleared) <= _nodes(product):
                return cleared
    return product


def with_short_numbers(mold: Node, library: Library) -> Node:
    """The same function, for a whole mold or for one of its blocks."""
    terms = []
    for product in map(_cleared, mold.children):
        coefficient, factors = product.number, []
        for factor in product.children:
            if factor.kind == BLOCK:
                spellings = _spellings(coefficient, with_short_numbers(factor, library), library)
                coefficient, factor = min(spellings, key=_length)
            factors.append(factor)
        terms.append(term(coefficient, product.free or coefficient != product.number, *factors))
    return mold._replace(children=tuple(terms))
