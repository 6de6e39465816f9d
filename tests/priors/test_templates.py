import numpy as np
import pandas as pd
import pytest
import sympy as sp

from ufosym import Constraints, UFORegressor
from ufosym.core.errors import DataError

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(RNG.uniform(1, 5, (200, 3)), columns=["T", "p", "v"])
T, P, V = TABLE.to_numpy().T
NOISE = RNG.standard_normal(200)


def fit(template, y, effort=0.02, **settings):
    return UFORegressor(template=template, effort=effort, n_jobs=1, random_state=0, **settings).fit(TABLE, y)


@pytest.mark.parametrize(
    ("template", "y"),
    [
        ("f(T)*g(p, v) + c", (1 + 0.3 * T**2) * P / V + 1.7),
        ("f(T) - f(p)", T * np.log(T) - P * np.log(P)),
        ("v*f(T/p)", 2.3 * V * np.exp(-T / P)),
        ("erf(f(T) + g(p, v))", [float(sp.erf(u)) for u in 0.3 * np.log(T) - 0.2 * P / V]),
        ("a*T + p", 2.2 * T + P),
    ],
)
def test_recovers_a_law(template, y):
    assert fit(template, y, effort=0.2).predict(TABLE) == pytest.approx(y, abs=1e-9)


def test_the_form_holds_on_the_whole_front_when_the_data_have_another():
    model = fit("f(T) + g(p) + 0.5*v", T * P + V + 0.01 * NOISE)
    for expr in model.front_["expr"]:
        assert expr.diff("v") == sp.Rational(1, 2) and expr.diff("T").diff("p") == 0


def test_a_hole_used_twice_is_one_function_under_noise():
    model = fit("f(T) - f(p)", 1.3 * T**1.7 - 1.4 * P**1.7 + 0.05 * NOISE)
    assert model.predict(TABLE.assign(p=T)) == pytest.approx(0, abs=1e-9)


def test_constraints_hold_too():
    model = fit("f(T)*g(p)", np.sin(T) * P + 0.01 * NOISE, constraints=Constraints(monotonic={"T": -1}))
    assert np.all(model.predict(TABLE.assign(T=T.max())) <= model.predict(TABLE) + 1e-12)


def test_a_template_with_no_value_is_refused():
    with pytest.raises(DataError, match="no finite value"):
        fit("f(T)*log(p - 3)", T)
