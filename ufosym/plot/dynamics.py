"""Pictures of a system of differential equations: its trajectories, and its phase plane."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ufosym.core.errors import SettingError, UnsupportedError
from ufosym.dynamics.regressor import ODERegressor
from ufosym.dynamics.stability.equilibrium import equilibria
from ufosym.dynamics.stability.systems import read_system
from ufosym.numerics.evaluation import evaluate
from ufosym.plot import canvas

_CURVE_POINTS, _GRID = 600, 40
_MARGIN = 0.15  # Of the measured range, on each side of the phase plane.


def _require_system(model: Any) -> None:
    if not isinstance(model, ODERegressor):
        raise UnsupportedError(f"This plot needs an ODERegressor, not a {type(model).__name__}.")
    canvas.reader(model)


def trajectories(model: ODERegressor, t: Any, X: Any, inputs: Any = None, *, ax: Axes | None = None) -> Axes:
    """The measured states against time, and the model's solution through them.

    Parameters
    ----------
    model : ODERegressor
    t, X, inputs
        One trajectory or several, as in `ODERegressor.fit`. They need not be those of the fit.
    ax : Axes, optional
    """
    _require_system(model)
    ax, entries = canvas.axis(ax), {}
    for solution in model.solutions(t, X, inputs, points=_CURVE_POINTS):
        for k, state in enumerate(model.states_[: model.n_features_in_]):
            canvas.dots(ax, solution.t, solution.measured[:, k], f"C{k}")
            (entries[canvas.literal(state)],) = ax.plot(solution.t, solution.states[:, k], color=f"C{k}")
    canvas.legend(ax, entries)
    ax.set(xlabel=canvas.literal(model.time_name_))
    return ax


def _flow(ax: Axes, model: ODERegressor, places: list[int], held: Mapping[Any, float] | None) -> None:
    """Streamlines and equilibria over the measured range."""
    ends = model.state_ranges
    ends += _MARGIN * np.where(np.ptp(ends, axis=1) > 0, np.ptp(ends, axis=1), 1.0)[:, None] * [-1, 1]
    law, axes = read_system(model, held, False).law, [np.linspace(ends[k, 0], ends[k, 1], _GRID) for k in places]
    grid = np.meshgrid(*axes)
    rates = evaluate(law, law.inputs, np.column_stack([grid[places.index(k)].ravel() for k in range(2)]))
    u, v = (np.ma.masked_invalid(rates[:, k].reshape(_GRID, _GRID)) for k in places)
    ax.streamplot(axes[0], axes[1], u, v, color="0.6", linewidth=0.6, density=0.9, arrowsize=0.8, zorder=0)
    for rest in equilibria(model, dict(zip(model.states_, map(tuple, ends))), inputs=held):
        fill = canvas.ink() if rest.stability == "stable" else "none"
        ax.scatter(
            rest.point[places[0]], rest.point[places[1]], s=45, facecolors=fill, edgecolors=canvas.ink(), zorder=4
        )


def phase_plane(
    model: ODERegressor,
    t: Any = None,
    X: Any = None,
    inputs: Any = None,
    *,
    states: tuple[str | int, str | int] = (0, 1),
    held: Mapping[Any, float] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """One state against another. A system of two states also shows its flow and its equilibria, the stable ones filled.

    Parameters
    ----------
    model : ODERegressor
    t, X, inputs : optional
        Trajectories to draw with the model's solutions, as in `ODERegressor.fit`.
    states : pair of names or places
        The states along the two axes.
    held : dict, optional
        A value for each input, and for `t` if the system uses it, at which the flow is drawn.
    ax : Axes, optional
    """
    _require_system(model)
    places = [canvas.place_of(model, state) for state in states] if len(model.states_) > 1 else []
    if len(set(places)) != 2 or len(places) != 2 or max(places) >= len(model.states_):
        raise SettingError(f"A phase plane needs two different states, from {list(map(str, model.states_))}.")
    has_flow = len(model.states_) == 2 and (held is not None or len(model.symbols_) == 2)
    if X is None and not has_flow:
        raise SettingError("Give trajectories to draw. Only two states have a flow of their own, with any inputs held.")
    ax = canvas.axis(ax)
    if has_flow:
        _flow(ax, model, places, held)
    for k, solution in enumerate([] if X is None else model.solutions(t, X, inputs, points=_CURVE_POINTS)):
        if max(places) < model.n_features_in_:
            canvas.dots(ax, solution.measured[:, places[0]], solution.measured[:, places[1]], f"C{k}")
        ax.plot(*solution.states[:, places].T, color=f"C{k}")
    ax.set(xlabel=canvas.literal(model.states_[places[0]]), ylabel=canvas.literal(model.states_[places[1]]))
    return ax
