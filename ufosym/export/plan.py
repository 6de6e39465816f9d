"""The procedures of one exported file, before any language spells them."""

from ufosym.core.errors import SettingError, check_choice
from ufosym.core.routine import expressions
from ufosym.export.helpers import SourceGraph
from ufosym.export.names import Namer, name_of, quoted
from ufosym.export.statements import Body, write_body
from ufosym.export.subject import Subject, nodes
from ufosym.numerics.rescaling import rescaled_routine

_ENDINGS = ("", "_module", "_gradient", "_array", "_c", "_gradient_c", "_array_c")


class Plan:
    """Names and bodies. `arguments` are the `variables`, and after them the constants if the caller passes those."""

    def __init__(self, subject: Subject, name: str, namer: Namer, cse: bool, constants: str, gradient: bool) -> None:
        check_choice("constants", constants, ("literal", "named", "arguments"))
        routine = subject.routine if constants == "literal" else rescaled_routine(subject.routine)
        self.subject, self.name, self.is_scalar = subject, name, subject.shape == ()
        for ending in _ENDINGS:
            namer.take(name + ending)
        self.variables = namer.take_all([name_of(symbol) for symbol in routine.inputs])
        floats = [] if constants == "literal" else [node for node in nodes(expressions(routine)) if node.is_Float]
        lifted = {namer.take(f"c{k + 1}"): float(number) for k, number in enumerate(floats)}
        self.passed = lifted if constants == "arguments" else {}
        self.arguments = [*self.variables, *self.passed]
        self.out, self.count, self.row = (namer.take(wish) for wish in ("out", "n", "i"))

        graph = SourceGraph([*routine.inputs, *floats])
        outputs = graph.run(routine)
        labels = {graph.known[symbol]: namer.take(name_of(symbol)) for symbol, _ in routine.assignments}
        inputs, fixed = [*self.variables, *lifted], set(lifted) - set(self.passed)
        self.value = write_body(graph, outputs, inputs, namer.temporaries(), cse, labels, fixed)
        self.named = {label: value for label, value in lifted.items() if label in fixed & self.value.used}
        self.gradient: Body | None = None
        if gradient:
            if not self.variables:
                raise SettingError("A formula with no arguments has no gradient.")
            slopes = graph.jacobian(outputs, len(self.variables))
            self.gradient = write_body(graph, slopes, inputs, namer.temporaries(), cse, labels, fixed)

    def notes(self) -> list[str]:
        """The lines of the opening comment."""
        lines = ["Written by ufosym. The value is NaN where the formula is not real."]
        for label, symbol in zip(self.variables, self.subject.routine.inputs):
            if label != name_of(symbol):
                lines.append(f"{label} is {quoted(name_of(symbol))}")
            categories = self.subject.categories.get(name_of(symbol), ())
            lines += [f"{label} = {code} stands for {quoted(category)}" for code, category in enumerate(categories)]
        return lines + [f"{label} is {value!r} in the formula" for label, value in self.passed.items()]
