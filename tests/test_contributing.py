"""Each example of CONTRIBUTING.md is added as the guide says, and then used."""

import json
import math
import re
import shutil
import subprocess
import sys
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest
import sympy as sp
from scipy.optimize import minimize

import ufosym
from ufosym.algebra import rules
from ufosym.fitting.likelihoods import LOSSES
from ufosym.functions import table
from ufosym.search import settings
from ufosym.search.proposers import PROPOSERS
from ufosym.storage.tags import TAGS

GUIDE = (Path(__file__).parents[1] / "CONTRIBUTING.md").read_text(encoding="utf-8")
X = np.random.default_rng(0).uniform(0.5, 3, (300, 2))


def example(kind):
    return re.search(rf"## Add a {kind}\n.*?```python\n(.*?)```", GUIDE, re.DOTALL)[1]


def as_module(kind, monkeypatch):
    monkeypatch.setitem(sys.modules, "example", module := ModuleType("example"))
    exec(example(kind), vars(module))
    return module


def test_a_function(monkeypatch):
    entry = eval(example("function"), vars(table))
    monkeypatch.setitem(table.FUNCTIONS, entry.name, entry)
    monkeypatch.setitem(table.BY_ANY_NAME, entry.name, entry)
    search = ufosym.UFORegressor(pool=ufosym.Pool(["gudermann"]), effort=0.02, random_state=0)
    assert search.fit(X, 2 * np.arctan(np.sinh(X[:, 0]))).expr_ == sp.sympify("2*atan(sinh(x0))")


def test_a_rule():
    formula, rule = "y + asin(tanh(2*x)) - atan(sinh(2*x))", eval(example("rule"))
    assert rule not in rules.IDENTITIES and ufosym.simplify(formula, rules=[rule]) == sp.Symbol("y")


def test_a_likelihood(monkeypatch, tmp_path):
    monkeypatch.setitem(LOSSES, "exponential", as_module("likelihood", monkeypatch).Exponential())
    monkeypatch.setitem(TAGS, "Exponential", "example:Exponential")
    x = X[:, 0]
    y = np.random.default_rng(1).exponential(2 * x**3)
    best = minimize(lambda p: np.sum(y / (p[0] * x ** p[1]) + np.log(p[0] * x ** p[1])), [2, 3], method="Nelder-Mead")
    ufosym.save(ufosym.FormulaRegressor("a*x0^b", loss="exponential").fit(X, y), tmp_path / "model.json")
    assert [*ufosym.load(tmp_path / "model.json").params_.values()] == pytest.approx(best.x, rel=1e-3)
    search = ufosym.UFORegressor(loss="exponential", effort=0.02, random_state=0).fit(X, y)
    assert np.median(np.abs(search.predict(X) / (2 * x**3) - 1)) < 0.2


def test_a_proposer(monkeypatch):
    add_square, work = as_module("proposer", monkeypatch).add_square, []

    def watched(race):
        before = race.space.spent
        add_square(race)
        work.append(race.space.spent - before)

    monkeypatch.setitem(PROPOSERS, "square", watched)
    for style in (settings.CLEAN, settings.NOISY, settings.ROUGH):
        monkeypatch.setitem(style.strategy, "square", 0.5)
    y = np.sin(X[:, 0] * X[:, 1]) + X[:, 1] ** 2 + np.random.default_rng(1).normal(0, 0.01, len(X))
    assert ufosym.UFORegressor(effort=0.05, n_jobs=1, random_state=0).fit(X, y).score(X, y) > 0.9
    assert max(work) > 0


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js")
def test_a_language(monkeypatch):
    formula = "Max(sin(new), y)^1.5 + Piecewise((log(y), new > 1), (exp(-y), True))/sqrt(y)"
    source = as_module("language", monkeypatch).to_javascript(formula, ["new", "y"])
    program = f"{source}\nconsole.log(JSON.stringify([f(2, 0.5), f(0.5, 3)]))"
    values = json.loads(subprocess.run(["node", "-e", program], capture_output=True, check=True).stdout)
    assert values == pytest.approx([math.sin(2) ** 1.5 + math.log(0.5) / 0.5**0.5, 3**1.5 + math.exp(-3) / 3**0.5])
