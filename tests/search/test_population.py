import pickle

import numpy as np
import pytest
import sympy as sp

from ufosym import Pool, parse
from ufosym.mold.library import Library
from ufosym.mold.tree import Sum
from ufosym.numerics.evaluation import evaluate, fitting_table
from ufosym.search.arguments import recurring_parts
from ufosym.search.ground import Ground
from ufosym.search.openings import values_of
from ufosym.search.population import Population
from ufosym.search.styles import CLEAN
from ufosym.search.workshop import Workshop
from ufosym.search.wrappers import wrappers

SYMBOLS = sp.symbols("a b")
X = np.random.default_rng(0).uniform(0.5, 3, (100, 2))
LIBRARY = Library(Pool().entries, [True, True])


@np.errstate(all="ignore")
def test_breeding_alone_climbs_from_a_product_to_a_law_and_reports_true_errors():
    y = evaluate(parse("2.3*a*exp(-0.7*b)/(a + 0.4)"), SYMBOLS, X)
    shop, population = Workshop(LIBRARY), Population(noisy=False, largest=100)
    ground = Ground(fitting_table(X, y, 1 / y.std()), CLEAN, np.arange(2), 0)
    rows = ground.table[:, : ground.rows]
    shop.refit([LIBRARY.to_nodes(Sum.from_sympy(parse("1.0*a/b"), SYMBOLS))], np.ascontiguousarray(rows), 1e-30)
    population.settle(shop, np.arange(1))
    found = [shop.candidate(k) for _ in range(40) for k in population.advance(shop, ground, 1e-30)]
    for candidate in found:
        values = evaluate(LIBRARY.to_mold(candidate.nodes).to_sympy(SYMBOLS), SYMBOLS, rows[:2].T)
        assert np.mean((rows[3] * (values - rows[2])) ** 2) == pytest.approx(candidate.error, rel=1e-3, abs=1e-18)
    assert min(candidate.error for candidate in found) < 1e-24


@np.errstate(all="ignore")
def test_each_wrapper_that_opens_is_undone_by_its_target():
    table, opened = fitting_table(X, X[:, 0] / 4), set()
    for wrapper in wrappers(LIBRARY, table, np.arange(1)):
        if (opening := wrapper.opening(LIBRARY, table, 100)) is not None:
            form = LIBRARY.functions[LIBRARY.index[wrapper.function]].form(SYMBOLS[0])
            inner = (opening.target / opening.weight)[:, None]
            np.testing.assert_allclose(wrapper.sign * evaluate(form, SYMBOLS[:1], inner) ** wrapper.exponent, table[-2])
            opened.add(wrapper.function)
    assert opened >= {"identity", "exp", "log", "tanh"}


@np.errstate(all="ignore")
def test_a_population_that_has_travelled_breeds_as_one_that_stayed():
    ground = Ground(fitting_table(X, np.sin(X.prod(axis=1)) / (1 + np.tanh(X[:, 0] - X[:, 1]))), CLEAN, np.arange(2), 0)
    shop, population = Workshop(LIBRARY), Population(noisy=False, largest=100)
    shop.refit([LIBRARY.to_nodes(Sum.from_sympy(parse("1.0*a/b"), SYMBOLS))], ground.table, 1e-30)
    population.settle(shop, np.arange(1))
    population.advance(shop, ground, 1e-30)
    pairs = (population, ground), pickle.loads(pickle.dumps((population, ground)))
    first, second = (
        [shop.candidate(k).error for _ in range(10) for k in one.advance(shop, rows, 1e-30)] for one, rows in pairs
    )
    assert first and first == second


def test_a_part_that_recurs_at_another_scale_is_found():
    shop, text = (
        Workshop(LIBRARY),
        "1.0*exp(-2.0*a*b - 3.0*sin(b)) + 0.5*cos(4.01*a*b + 5.99*sin(b)) + 1.0*log(a)",
    )
    shop.load([LIBRARY.to_nodes(Sum.from_sympy(parse(text), SYMBOLS))])
    largest, *_ = recurring_parts(shop.candidate(0).nodes).values()
    ratios = values_of(shop, [largest], fitting_table(X, X[:, 0]), 100) / (X.prod(axis=1) + 1.5 * np.sin(X[:, 1]))
    assert np.ptp(ratios) < 0.01 * abs(ratios[0])
