"""What can be done with a fitted system."""

import ctypes
import io
import json
import pickle
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from pytest import approx
from scipy.integrate import solve_ivp
from sklearn.base import clone

import ufosym
from ufosym import ODERegressor, dynamics, fuzzy, plot
from ufosym.cli import main
from ufosym.core.errors import DataError, NoSolutionError

T = np.linspace(0, 10, 100)


def swing(start):
    states = solve_ivp(
        lambda t, y: (y[1], -2.3 * np.sin(y[0]) - 0.15 * y[1]), (0, 10), start, t_eval=T, rtol=1e-11, atol=1e-13
    )
    return pd.DataFrame(states.y.T, columns=["angle", "speed"])


@pytest.fixture(scope="module")
def model():
    return ODERegressor(n_jobs=1, random_state=0).fit(T, swing([2.5, 0]))


def test_simulation_from_another_start_and_backwards(model):
    other = swing([0.3, 2]).to_numpy()
    assert model.simulate(T, {"speed": 2, "angle": 0.3}) == approx(other, abs=1e-6)
    assert model.simulate(T[::-1], other[-1]) == approx(other[::-1], abs=1e-5)
    assert model.predict(T[50:]) == approx(swing([2.5, 0]).to_numpy()[50:], abs=1e-6)
    assert model.score(T, swing([0.3, 2])[["speed", "angle"]]) == approx(1)
    with pytest.raises(DataError, match="each of"):
        model.simulate(T, [1.0])


@pytest.mark.parametrize("method", ["LSODA", "Radau"])
def test_robertsons_stiff_reactions_reach_their_published_values(method):
    rates = ["-0.04*x0 + 1e4*x1*x2", "0.04*x0 - 1e4*x1*x2 - 3e7*x1^2", "3e7*x1^2"]
    early = np.column_stack([1 - 0.04e-6 * T, 0.04e-6 * T, 1e-16 * T**3])
    states = ODERegressor(rates).fit(1e-6 * T, early).simulate([0, 40], [1, 0, 0], method=method, rtol=1e-7)
    assert states[-1] == approx([0.7158271, 9.185535e-6, 0.2841637], rel=1e-5)


def test_a_solution_that_blows_up_is_an_error():
    model = ODERegressor("a*x0^2").fit(T, 1 / (11 - T))
    with pytest.raises(NoSolutionError, match="t = 1|t = 0"):
        model.simulate([0, 2], [1.0])


@pytest.mark.parametrize(("rate", "side"), [("-sqrt(x0)", 1), ("sqrt(x0)", -1)])
def test_a_solution_reaches_the_edge_of_its_domain_from_a_timestamp(rate, side):
    model, elapsed = ODERegressor(rate).fit(T, (20 - side * T / 2) ** 2), np.array([0, 1, 1.9921875])
    assert model.simulate(1.7e9 + side * elapsed, [1.0])[:, 0] == approx((1 - elapsed / 2) ** 2, abs=1e-8)


def test_saving_pickling_and_cloning(model, tmp_path):
    ufosym.save(model, tmp_path / "model.json")
    for twin in (ufosym.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert (twin.expr_, twin.equations_, twin.stderr_) == (model.expr_, model.equations_, model.stderr_)
        assert np.array_equal(twin.predict(T), model.predict(T))
    assert clone(model).get_params() == model.get_params()


@pytest.mark.skipif(not shutil.which("gcc"), reason="needs a compiler")
def test_exported_c_has_an_integrators_signature(model, tmp_path):
    (tmp_path / "f.c").write_text(ufosym.to_c(model))
    subprocess.run(["gcc", "-shared", "-fPIC", "f.c", "-o", "f.so", "-lm"], cwd=tmp_path, check=True)
    out = (ctypes.c_double * 2)()
    ctypes.CDLL(str(tmp_path / "f.so")).f(ctypes.c_double(0), (ctypes.c_double * 2)(1, 2), out)
    assert list(out) == approx([2, -2.3 * np.sin(1) - 0.3])
    assert "y(2)" in ufosym.to_fortran(model, gradient="y")


def test_equilibria_and_lyapunov_take_the_model(model):
    rests = dynamics.equilibria(model, (-4, 4))
    assert [rest.point[0] for rest in rests] == approx([-np.pi, 0, np.pi])
    assert [rest.stability == "stable" for rest in rests] == [False, True, False]
    assert dynamics.check_lyapunov("2.3*(1 - cos(angle)) + speed^2/2", model, (-3, 3)).status == "proved"
    assert fuzzy.equilibria is dynamics.equilibria


def test_plots(model):
    X = swing([0.3, 2])
    lines = plot.trajectories(model, T, X, ax=Figure().subplots()).lines
    assert np.interp(T, *lines[1].get_data()) == approx(X["speed"].to_numpy(), abs=1e-6)
    ax = plot.phase_plane(model, T, X, states=("speed", "angle"), ax=Figure().subplots())
    assert (ax.get_xlabel(), ax.lines[0].get_xydata()[0].tolist()) == ("speed", approx([2, 0.3], abs=1e-6))
    assert r"\sin" in model._repr_latex_()


def test_the_command_line_fits_saves_and_predicts(tmp_path, capsys):
    runs = [swing(start).assign(seconds=T, run=name) for name, start in {"a": [2.5, 0], "b": [0.3, 2]}.items()]
    table, data, saved = pd.concat(runs, ignore_index=True), str(tmp_path / "data.csv"), str(tmp_path / "model.json")
    table.loc[7, "speed"] = np.nan
    table.to_csv(data, index=False)
    main(["fit", data, "--time", "seconds", "--groups", "run", "--jobs", "1", "--save", saved])
    assert capsys.readouterr().out.endswith("dangle/dt = speed\ndspeed/dt = -0.15*speed - 2.3*sin(angle)\n")
    typed = ["--order", "2", "--rate", "angle=-g*sin(angle) - c*angle_dot", "--json"]
    main(["fit", data, "--time", "seconds", "--groups", "run", *typed])
    assert json.loads(capsys.readouterr().out)["parameters"]["g"]["value"] == approx(2.3)
    runs[0][["seconds"]].to_csv(data, index=False)
    main(["predict", saved, data])
    assert pd.read_csv(io.StringIO(capsys.readouterr().out)).to_numpy() == approx(swing([2.5, 0]).to_numpy(), abs=1e-6)
