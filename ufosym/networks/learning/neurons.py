"""What every fitted network offers: its learned neurons, and pictures of them."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import sympy as sp
from sklearn.utils.validation import check_is_fitted

from ufosym.core.errors import SettingError, suggestion
from ufosym.core.steps import Steps
from ufosym.core.trees import size
from ufosym.methods.base import Rows
from ufosym.networks.equations.calls import Functions, calls, function_of
from ufosym.networks.topology import Topology
from ufosym.numerics.evaluation import evaluate

_MOST_PANELS = 36


def _plain(name: object) -> str:
    """matplotlib reads text between dollar signs as maths."""
    return str(name).replace("$", r"\$")


class LearnedNeurons:
    """`neurons_` maps each name to a sympy Lambda, and `neuron_ranges_` to the range of each argument in the data."""

    neurons_: dict[str, sp.Lambda]
    neuron_ranges_: dict[str, list[tuple[float, float]]]

    def _clear_neurons(self) -> None:
        self.neurons_, self.neuron_ranges_ = {}, {}

    def _keep_neuron(self, name: str, arguments: Sequence[sp.Symbol], body: sp.Expr, values: np.ndarray) -> None:
        self.neurons_[name] = function_of(arguments, body)
        columns = values.reshape(len(values), -1).T
        self.neuron_ranges_[name] = [(float(column.min()), float(column.max())) for column in columns]

    def _keep_neurons(
        self, topology: Topology, neurons: Functions, numbers: dict[sp.Symbol, sp.Expr], rows: Rows
    ) -> None:
        """With the range of the arguments that each receives on the data."""
        steps, named, seen = Steps(rows.symbols), dict[sp.Basic, sp.Expr](numbers), defaultdict[str, list](list)
        routes = (route for each in topology.written_out().values() for route in each)
        for call in sorted(calls(*routes), key=size):
            seen[call.name] += (arguments := [argument.xreplace(named) for argument in call.args])
            named[call] = steps.assign(neurons[call.name](*arguments), "v")
        for name, function in neurons.items():
            values = evaluate(steps.routine(seen[name]), rows.symbols, rows.X).reshape(-1, len(function.variables))
            self._keep_neuron(name, function.variables, function.expr, values)

    def _keep_additive(self, total: sp.Expr, symbols: Sequence[sp.Symbol], X: np.ndarray, prefix: str = "f") -> None:
        """A neuron for each variable, or group of variables, that has terms of its own in a sum."""
        groups: dict[tuple[int, ...], list[sp.Expr]] = {}
        places = {symbol: k for k, symbol in enumerate(symbols)}
        for term in sp.Add.make_args(total):
            groups.setdefault(tuple(sorted(places[symbol] for symbol in term.free_symbols)), []).append(term)
        for group in sorted(filter(None, groups)):
            arguments = [symbols[k] for k in group]
            name = "_".join([prefix, *map(str, arguments)])
            self._keep_neuron(name, arguments, sp.Add(*groups[group]), X[:, group])

    def plot_neuron(self, name: str, ax: Any = None) -> Any:
        """Draw one neuron over the range of its data, and return the matplotlib axis.

        One of two arguments gives contours. One of more gives a curve for each, with the others at mid-range.
        """
        check_is_fitted(self, "neurons_")
        if name not in self.neurons_:
            raise SettingError(f"The neurons are {list(self.neurons_)}, not {name!r}.{suggestion(name, self.neurons_)}")
        if ax is None:
            import matplotlib.pyplot as plt

            ax = plt.subplots(layout="constrained")[1]
        neuron, ranges = self.neurons_[name], np.array(self.neuron_ranges_[name])
        labels = [_plain(variable) for variable in neuron.variables]
        if len(ranges) == 2 and np.ptp(ranges, axis=1).all():
            grid = np.stack(np.meshgrid(*(np.linspace(low, high, 60) for low, high in ranges)), axis=-1)
            heights = evaluate(neuron.expr, neuron.variables, grid.reshape(-1, 2)).reshape(60, 60)
            ax.figure.colorbar(ax.contourf(grid[..., 0], grid[..., 1], heights, 12), ax=ax)
            ax.set(xlabel=labels[0], ylabel=labels[1])
        else:
            for k, (low, high) in enumerate(ranges):
                line = np.tile(ranges.mean(axis=1), (200, 1))
                line[:, k] = np.linspace(low, high, 200)
                ax.plot(line[:, k], evaluate(neuron.expr, neuron.variables, line), label=labels[k])
            ax.set_xlabel(", ".join(labels))
            if len(ranges) > 1:
                ax.legend()
        ax.set_title(_plain(name))
        return ax

    def plot_neurons(self, axes: Any = None) -> list[Any]:
        """Draw each neuron on its own axis, given or new, and return those axes."""
        check_is_fitted(self, "neurons_")
        count = len(self.neurons_)
        if axes is None:
            import matplotlib.pyplot as plt

            if not 0 < count <= _MOST_PANELS:
                raise SettingError(f"A figure holds 1 to {_MOST_PANELS} neurons, not {count}. Use plot_neuron.")
            across = min(count, 4)
            down = -(-count // across)
            figure = plt.figure(figsize=(3.2 * across, 2.6 * down), layout="constrained")
            axes = [figure.add_subplot(down, across, k + 1) for k in range(count)]
        if np.size(axes) < count:
            raise SettingError(f"There are {count} neurons, but only {np.size(axes)} axes.")
        return [self.plot_neuron(name, ax) for name, ax in zip(self.neurons_, np.ravel(axes))]
