"""The user's own functions within a compiled formula. Python calls each on whole arrays, between compiled loops."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ufosym.export.compiled.arrays import Loop
from ufosym.export.compiled.calls import as_array
from ufosym.export.graph import Code, own_routine

Functions = Mapping[str, Sequence[Callable[..., Any]]]  # For each name, the function and then those of its slopes.


class Callbacks:
    """`code` is the formula with the result of each call as one more input, after the given ones.

    Calls that do not depend on one another form a stage, with one loop for all their arguments.
    """

    def __init__(self, code: Code, inputs: int, functions: Functions, n_jobs: int) -> None:
        steps, depths = code.steps(), dict[int, int]()
        for register, (name, operands, _) in steps.items():
            depths[register] = max((depths[operand] for operand in operands), default=0) + (name == "own")
        calls = sorted((register for register in steps if steps[register].name == "own"), key=depths.__getitem__)
        graph, columns = code.graph.successor(), {register: inputs + k for k, register in enumerate(calls)}
        places = code.copied(
            graph, lambda _, step, k: graph.emit("variable", columns[k]) if k in columns else graph.add(step)
        )
        self.code, self.inputs = Code(graph, [places[register] for register in code.results]), inputs + len(calls)
        self._stages = []
        for depth in sorted({depths[register] for register in calls}):
            own = [steps[register] for register in calls if depths[register] == depth]
            arguments = Code(graph, [places[operand] for step in own for operand in step.operands])
            routines = [(own_routine(functions, step.number, len(step.operands)), len(step.operands)) for step in own]
            self._stages.append((Loop(arguments, inputs, n_jobs), routines))
            inputs += len(own)

    def with_results(self, columns: list[np.ndarray]) -> list[np.ndarray]:
        for loop, routines in self._stages:
            arguments = iter(loop.run(columns))
            results = [routine(*(next(arguments) for _ in range(arity))) for routine, arity in routines]
            columns = [*columns, *(as_array(result, False) for result in results)]
        return columns
