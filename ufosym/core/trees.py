"""Small facts about sympy trees."""

import re

import sympy as sp


def size(expr: sp.Basic) -> int:
    """Nodes of the tree: every number, symbol, function, sum, product and power is one."""
    count, stack = 0, [expr]
    while stack:
        count += 1
        stack.extend(stack.pop().args)
    return count


def as_float(value: float) -> sp.Float:
    """A Float that prints as the shortest text that reads back as the same double.

    >>> as_float(0.1 + 0.2) * sp.Symbol("x"), as_float(0.85) * sp.Symbol("x")
    (0.30000000000000004*x, 0.85*x)
    """
    value = float(value)
    # At 17 digits, one number in a hundred lands halfway between two doubles, and then reads back as the wrong one.
    forms = (sp.Float(repr(value), digits) for digits in (17, 20))
    found = next((short for short in forms if float(short) == value), None)
    return sp.Float(value, 17) if found is None else found


def split_index(name: str) -> tuple[str, str]:
    """The stem and the column of a constant that has a value for each group. Any other name has no column.

    >>> split_index("V[Subject]"), split_index("V")
    (('V', 'Subject'), ('V', ''))
    """
    match = re.fullmatch(r"(\w+)\[(.+)\]", name)
    return (match[1], match[2]) if match else (name, "")


def symbols_of(*trees: sp.Basic) -> list[sp.Symbol]:
    """The free symbols, in an order that is the same on every run."""
    return sorted(set().union(*(tree.free_symbols for tree in trees)), key=sp.default_sort_key)


def leaves_first(*trees: sp.Basic) -> list[sp.Basic]:
    """Each distinct part once, after its own parts.

    >>> x = sp.Symbol("x")
    >>> leaves_first(sp.sin(x) + x)
    [x, sin(x), x + sin(x)]
    """
    found: dict[sp.Basic, None] = {}
    stack = list(trees[::-1])
    while stack:
        if stack[-1] not in found and (waiting := [part for part in stack[-1].args if part not in found]):
            stack += waiting[::-1]
        else:
            found[stack.pop()] = None
    return list(found)
