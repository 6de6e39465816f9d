"""Where a change in the last bit would show: 49*(1/49) is below 1, so its floor is 0 and its arccosine is not."""

from collections.abc import Collection, Container, Iterator, Mapping

from ufosym.export.graph import ARITHMETIC, COMPARISONS, SUMS, Code, Step

# These jump, end or have a pole somewhere other than at zero.
EDGES = frozenset(("floor", "mod", "lookup", "asin", "acos", "acosh", "atanh", "log1p", "gamma", *COMPARISONS))
_CALLS = {"special", "own"}
# These do so only where an operand is zero. "nonzero" stands for a division that may have been cancelled.
_SINGULAR_AT_ZERO = {"sign", "sqrt", "log", "loggamma", "atan2", "nonzero"}
_POSITIVE = {"exp", "cosh"}
_ZERO_WITH_OPERAND = {"multiply", "divide", "scale", "abs", "sqrt", "hypot", "power", "expm1", "log1p", "erf"}
_ZERO_WITH_OPERAND |= {"sin", "tan", "atan", "sinh", "tanh", "asinh"}
# Operations whose result has no rounding error, so that the difference of two is as good as any number.
EXACT = frozenset(
    ("variable", "constant", "abs", "min", "max", "select", "floor", "sign", "lookup", "both", *COMPARISONS)
)
# How many of the operands are needed whichever branch is taken. Of any other step, all are.
_ALWAYS_NEEDED = {"select": 1, "chain": 1, "both": 0}

Steps = Mapping[int, Step]


def is_never_negative(step: Step, never_negative: Container[int]) -> bool:
    name, operands, number = step
    if name in (*_POSITIVE, "abs", "hypot", "sqrt") or (name == "multiply" and operands[0] == operands[1]):
        return True
    if name == "power":
        return operands[0] in never_negative
    keeps_sign = name in (*ARITHMETIC, "min", "max", "constant") and name != "subtract" and number >= 0
    return keeps_sign and all(operand in never_negative for operand in operands)


def feeding(steps: Steps, names: Collection[str]) -> set[int]:
    """The registers that some operation of these names depends on."""
    found: set[int] = set()
    for register in reversed(list(steps)):
        if register in found or steps[register].name in names:
            found.update(steps[register].operands)
    return found


def never_negative(steps: Steps) -> set[int]:
    found: set[int] = set()
    for register, step in steps.items():
        if is_never_negative(step, found):
            found.add(register)
    return found


def vanishing(steps: Steps) -> set[int]:
    """The registers whose zero is a pole, an edge or a jump of some step."""
    found: set[int] = set()
    for register, (name, operands, _) in reversed(list(steps.items())):
        if name in _SINGULAR_AT_ZERO or (register in found and name in _ZERO_WITH_OPERAND):
            found.update(operands)
        elif name in ("divide", "power"):
            found.add(operands[name == "divide"])
    return found


def decisive(code: Code, steps: Steps) -> set[int]:
    """The registers whose last bits decide on any other pole, edge or jump, as x/y in 1/log(x/y).

    So do those of a sum whose zero matters, if it lies within a branch, where it cannot be checked.
    """
    positive, at_zero = never_negative(steps), vanishing(steps)
    found = {register for register in sheltered(code, steps) & at_zero if steps[register].name in SUMS}
    for register, (name, operands, _) in reversed(list(steps.items())):
        is_edge = name in EDGES and not (name == "log1p" and operands[0] in positive)
        has_other_zeros = register in at_zero and name not in (*SUMS, *_POSITIVE, "cos", *_ZERO_WITH_OPERAND)
        if register in found or name in _CALLS or is_edge or has_other_zeros:
            found.update(operands)
        elif name == "power" and operands[0] not in positive:  # A negative base needs a whole exponent.
            found.add(operands[1])
    return found


def unconditional(code: Code, steps: Steps) -> set[int]:
    """The registers that are needed whichever branches are taken."""
    found = set(code.results)
    for register, (name, operands, _) in reversed(list(steps.items())):
        if register in found:
            found.update(operands[: _ALWAYS_NEEDED.get(name)])
    return found


def factors(steps: Steps, register: int) -> Iterator[int]:
    """The distinct parts, other than constants, of which a register is a product or quotient."""
    seen, stack = set(), [register]
    while stack:
        if (register := stack.pop()) not in seen:
            seen.add(register)
            if steps[register].name in ("multiply", "divide", "scale"):
                stack += steps[register].operands
            elif steps[register].name != "constant":
                yield register


def sheltered(code: Code, steps: Steps) -> set[int]:
    """The registers that need a call or a division within a branch, and so may be undefined when it is not taken."""
    always, found = unconditional(code, steps), set[int]()
    if len(always) == len(steps):
        return found
    nonzero = {k for step in steps.values() if step.name == "nonzero" for k in factors(steps, *step.operands)}
    for register, (name, operands, _) in steps.items():
        is_total = name in ARITHMETIC and (name != "divide" or nonzero.issuperset(factors(steps, operands[1])))
        if register not in always and operands and not (is_total and found.isdisjoint(operands)):
            found.add(register)
    return found


def verbatim(code: Code, steps: Steps) -> set[int]:
    """The registers that must be computed as they are written."""
    return decisive(code, steps) | sheltered(code, steps)
