"""The opening comment: what each name stands for, how each array is laid out, and the count of operations."""

from collections import Counter
from collections.abc import Iterator, Sequence

from ufosym.export.names import inert, name_of, quoted
from ufosym.export.slots import ARRAY_ENTRIES, Slot, shared_out
from ufosym.export.source.plan import PATTERN_NAMES, Plan, Procedure
from ufosym.export.source.printing import SourcePrinter

_ADDITIONS, _MULTIPLICATIONS = "addition", "multiplication"
_COUNTED = {
    **dict.fromkeys(("add", "subtract", "shift"), (_ADDITIONS,)),
    **dict.fromkeys(("multiply", "scale", "chain"), (_MULTIPLICATIONS,)),
    **dict.fromkeys(("variable", "constant", "abs"), ()),
    **dict.fromkeys(("select", "min", "max", "defined", "less", "less_equal", "equal", "both"), ("test",)),
    "add_scaled": (_ADDITIONS, _MULTIPLICATIONS),
    "divide": ("division",),
}


def _operations(procedure: Procedure) -> str:
    """A change of sign is not counted."""
    steps = [step for step in procedure.code.steps().values() if (step.name, step.number) != ("scale", -1)]
    counts = Counter(word for step in steps for word in _COUNTED.get(step.name, ("call",)))
    words = [word for word in (_ADDITIONS, _MULTIPLICATIONS, "division", "call", "test") if counts[word]]
    listed = ", ".join(f"{counts[word]} {word}{'s' * (counts[word] > 1)}" for word in words)
    return f"Operations in {procedure.name}: {listed or 'none'}."


def _listed(symbols: Sequence[object]) -> str:
    names = [name_of(symbol) for symbol in symbols]
    return ", ".join(name if name.isidentifier() else quoted(name) for name in names)


def _letters(slot: Slot) -> str:
    return "ijklmpqrstuvw"[: len(slot.shape)]


def _layout(printer: SourcePrinter, slot: Slot) -> str:
    if len(slot.shape) == 1:
        return f"{slot.name} has {slot.size} {'entry' if slot.size == 1 else 'entries'}"
    entry = printer.entry(slot, _letters(slot))
    return f"{slot.name} is {' by '.join(map(str, slot.shape))}, with entry ({', '.join(_letters(slot))}) in {entry}"


def _arguments(printer: SourcePrinter, plan: Plan) -> Iterator[str]:
    subject = plan.subject
    for slot, old, symbols in zip(
        plan.variables, subject.arguments, shared_out(plan.variables, subject.routine.inputs)
    ):
        if old.name and slot.name != old.name:
            yield f"{slot.name} is {quoted(old.name)}"
        if slot.shape:
            is_whole = (
                all(isinstance(symbol, ARRAY_ENTRIES) for symbol in symbols) and len({s.args[0] for s in symbols}) == 1
            )
            yield _layout(printer, slot) + ("." if is_whole or not symbols else f": {_listed(symbols)}.")
        for symbol in symbols:
            label = _listed([symbol]) if slot.shape else slot.name
            for code, category in enumerate(subject.categories.get(name_of(symbol), ())):
                yield f"{label} = {code} stands for {quoted(category)}"
    yield from (f"{label} is {value!r} in the formula" for label, value in plan.passed.items())


def _slopes(printer: SourcePrinter, plan: Plan, kind: str) -> Iterator[str]:
    outputs, order, name = plan.derivatives[kind], len(PATTERN_NAMES[kind]) - 1, f"{plan.name}_{kind}"
    by = [plan.subject.routine.inputs[place] for place in outputs.by]
    groups = zip(plan.variables, shared_out(plan.variables, plan.subject.routine.inputs))
    array = next((slot for slot, symbols in groups if slot.shape and list(symbols) == by), None)
    yield f"{name} differentiates by {array.name if array else _listed(by)}."
    what = "slope" if order == 1 else "second derivative"
    if outputs.pattern is not None:
        entry, *places = (printer.entry(Slot(f"{name}_{word}", (1,)), "k") for word in PATTERN_NAMES[kind])
        value = printer.entry(outputs.slots[0], "k")
        yield f"Its {value} is the {what} of output {entry} by argument {' and '.join(places)}."
        yield f"Outputs are counted through {_listed([slot.name for slot in plan.results.slots])}, last index fastest."
        return
    for slot, result in zip(outputs.slots, plan.results.slots):
        letters, step = _letters(slot), outputs.axes // order
        own, others = letters[: -outputs.axes], [letters[k:][:step] for k in range(-outputs.axes, 0, step)]
        of = f"entry ({', '.join(own)}) of {result.name}" if own else "the value" if plan.value.returns else result.name
        names = [printer.entry(array, k) if array and len(k) == len(array.shape) else f"argument {k}" for k in others]
        value = printer.entry(slot, letters, printer.is_reversed(plan, slot))
        yield f"Its {value} is the {what} of {of} by {' and '.join(names)}."


def notes(printer: SourcePrinter, plan: Plan) -> list[str]:
    is_complex = plan.computation.is_complex
    lines = [
        "Written by ufosym"
        + (", in complex arithmetic." if is_complex else ". The value is NaN where the formula is not real.")
    ]
    lines += [inert(note) for note in plan.subject.notes]
    lines += _arguments(printer, plan)
    for slot, old in zip(plan.results.slots, plan.subject.results):
        lines += [f"{slot.name} is {quoted(old.name)}"] if old.name not in ("", slot.name) else []
        lines += [_layout(printer, slot) + "."] if slot.shape else []
    for kind in plan.derivatives:
        lines += _slopes(printer, plan, kind)
    if plan.varying is not None:
        varying = _listed([slot.name for slot in (*plan.varying, *plan.results.slots)])
        lines.append(f"In {plan.name}_array, {varying} hold one row after another.")
    for procedure in plan.procedures:
        if procedure.shortcut and procedure.as_written:
            limit, other = procedure.shortcut.checks.limit, procedure.as_written.name
            lines.append(f"{procedure.name} calls {other} near a pole, or for sizes beyond 2^-{limit} to 2^{limit}.")
    return [*lines, *map(_operations, plan.procedures)]
