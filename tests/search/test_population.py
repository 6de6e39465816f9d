import pickle

import numpy as np
import pytest
import sympy as sp

from ufosym import Pool, parse
from ufosym.fitting.table import Table
from ufosym.mold.conversion import from_sympy, to_sympy
from ufosym.mold.library import Library
from ufosym.mold.tree import read, write
from ufosym.numerics.evaluation import evaluate, fitting_table
from ufosym.search.islands.island_data import IslandData
from ufosym.search.islands.population import Population
from ufosym.search.proposers.inverses import outer_functions
from ufosym.search.settings import CLEAN
from ufosym.search.workspace import Workspace

SYMBOLS = sp.symbols("a b")
X = np.random.default_rng(0).uniform(0.5, 3, (100, 2))
LIBRARY = Library(Pool().entries, [True, True])


def table_of(*parts):
    return Table(fitting_table(*parts), 1e-30)


TABLE = table_of(X, X[:, 0])


@np.errstate(all="ignore")
def test_breeding_alone_climbs_from_a_product_to_a_law_and_reports_true_errors():
    y = evaluate(parse("2.3*a*exp(-0.7*b)/(a + 0.4)"), SYMBOLS, X)
    space, population = Workspace(LIBRARY), Population(noisy=False, largest=100)
    data = IslandData(table_of(X, y, 1 / y.std()), CLEAN, np.arange(2), 0)
    rows = data.racing.array
    space.refit(write(from_sympy(parse("1.0*a/b"), SYMBOLS, LIBRARY)), data.racing)
    population.take_in(space, np.arange(1))
    found = [space.candidate(k, TABLE) for _ in range(40) for k in population.advance(space, data)]
    for candidate in found:
        values = evaluate(to_sympy(read(candidate.nodes), SYMBOLS, LIBRARY), SYMBOLS, rows[:2].T)
        assert np.mean((rows[3] * (values - rows[2])) ** 2) == pytest.approx(candidate.error, rel=1e-3, abs=1e-18)
    assert min(candidate.error for candidate in found) < 1e-24


@np.errstate(all="ignore")
def test_each_outer_that_opens_is_undone_by_its_target():
    table, opened = table_of(X, X[:, 0] / 4), set()
    for outer in outer_functions(LIBRARY, table, np.arange(1)):
        if (subproblem := outer.subproblem(LIBRARY, table)) is not None:
            form = LIBRARY.functions[LIBRARY.index[outer.function]].form(SYMBOLS[0])
            inner = (subproblem.target / subproblem.weight)[:, None]
            np.testing.assert_allclose(outer.sign * evaluate(form, SYMBOLS[:1], inner) ** outer.exponent, table.target)
            opened.add(outer.function)
    assert opened >= {"identity", "exp", "log", "tanh"}


@np.errstate(all="ignore")
def test_a_population_that_was_pickled_breeds_as_one_that_stayed():
    data = IslandData(table_of(X, np.sin(X.prod(axis=1)) / (1 + np.tanh(X[:, 0] - X[:, 1]))), CLEAN, np.arange(2), 0)
    space, population = Workspace(LIBRARY), Population(noisy=False, largest=100)
    space.refit(write(from_sympy(parse("1.0*a/b"), SYMBOLS, LIBRARY)), data.table)
    population.take_in(space, np.arange(1))
    population.advance(space, data)
    pairs = (population, data), pickle.loads(pickle.dumps((population, data)))
    first, second = (
        [space.candidate(k, TABLE).error for _ in range(10) for k in one.advance(space, rows)] for one, rows in pairs
    )
    assert first and first == second
