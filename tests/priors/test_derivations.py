import json

import cloudpickle
import numpy as np
import pytest
import sympy as sp
from lark import Lark

from ufosym import Pool, UFORegressor, generate, parse
from ufosym.core.errors import SettingError
from ufosym.core.trees import size
from ufosym.fitting.budget import Budget
from ufosym.fitting.dataset import Dataset
from ufosym.mold.generation import Grammar
from ufosym.numerics.evaluation import Fitter, evaluate, fitting_table, run
from ufosym.priors.grammar.search import engine_for
from ufosym.priors.grammar.sentences import PLACEHOLDER, SentenceReader
from ufosym.priors.grammar.translation import derivation_of, functions_of
from ufosym.search import settings
from ufosym.search.discovery import discover
from ufosym.search.problem import Problem

x, y = SYMBOLS = sp.symbols("x y")
X = np.random.default_rng(0).uniform(0.5, 3, (60, 2))
WAVES = """
start: term (("+" | "-") term)*
term: NUMBER "*" F "(" NUMBER "*" V ")"
F: "sin" | "exp"
V: "x" | "y"
%import common.NUMBER
"""
TARGET = 2.5 * np.sin(1.3 * X[:, 0]) - 0.5 * np.exp(0.4 * X[:, 1])
BRACKETED = """
start: "(" start OP start ")" | "sin(" start ")" | "ln" "(" start ")" | V | NUMBER
OP: "+" | "-" | "*" | "/"
V: "x" | "y"
%import common.NUMBER
"""
PADDED = """
start: NUMBER "*" term "+" start | NUMBER
term: factor ("*" factor)*
factor: (V | "(" start ")") "**" NUMBER | "sin(" start ")" | "log(" start ")"
V: "x" | "y"
%import common.SIGNED_NUMBER -> NUMBER
"""


def discover_in_grammar(problem, grammar, budget, **options):
    result = discover(problem, budget, engine=engine_for(Grammar(grammar, SYMBOLS, Pool())), **options)
    return result, result.texts


@pytest.mark.parametrize("text", ["mold", BRACKETED, PADDED], ids=["mold", "bracketed", "padded"])
@pytest.mark.parametrize("expr", [x * y / 2 - 3, sp.sin(x - y) ** 2 / (1 + x), -sp.log(x / y**3)], ids=str)
def test_a_formula_is_written_as_the_grammar_wants_it(text, expr):
    grammar = Grammar(text, SYMBOLS, Pool())
    sentence = grammar.spell(derivation_of(expr, grammar).leaves())
    assert grammar.accepts(sentence) and {"sin", "log"} <= set(functions_of(grammar))
    np.testing.assert_allclose(evaluate(parse(sentence), SYMBOLS, X), evaluate(expr, SYMBOLS, X), rtol=1e-12)


def test_a_formula_outside_the_grammar_has_no_derivation():
    assert derivation_of(x * sp.exp(y), Grammar(BRACKETED, SYMBOLS, Pool())) is None


def test_the_free_search_leads_the_way():
    model = UFORegressor(grammar="mold", effort=0.02, n_jobs=1, random_state=0)
    law = 3e20 * X[:, 0] ** 2 / (X[:, 0] + X[:, 1])
    np.testing.assert_allclose(model.fit(X, law).predict(X), law, rtol=1e-12)
    assert model.derivation_.count("^") == 1


def test_the_quick_reader_agrees_with_the_parser():
    texts = ["-x^2^-y/3*y", "2^-x*log(y, 2)+pi", *map(str, generate("mold", 25, symbols=SYMBOLS, random_state=0))]
    for text in texts:
        quick = run(SentenceReader(SYMBOLS).lower(text, []), X)[:, 0]
        np.testing.assert_allclose(quick, evaluate(parse(text), SYMBOLS, X), rtol=1e-9)


def test_every_result_is_a_sentence_of_the_grammar():
    result, texts = discover_in_grammar(Problem(Dataset(X, TARGET, SYMBOLS)), WAVES, Budget(0.1))
    assert result.chosen[1] == parse("2.5*sin(1.3*x) - 0.5*exp(0.4*y)")
    for error, expr in result.front:
        assert Lark(WAVES).parse(texts[expr]) and parse(texts[expr]) == expr
        assert error == pytest.approx(np.sqrt(np.mean((evaluate(expr, SYMBOLS, X) - TARGET) ** 2)), abs=1e-12)


def test_size_and_admissibility_bind():
    problem = Problem(Dataset(X, TARGET, SYMBOLS), max_size=9, admissible=lambda expr: not expr.has(y))
    result, _ = discover_in_grammar(problem, "mold", Budget(0.02))
    assert result.chosen[1].has(x) and all(size(expr) <= 9 and not expr.has(y) for _, expr in result.front)


def test_a_name_that_is_no_column_is_refused():
    with pytest.raises(SettingError, match="'z'"):
        discover_in_grammar(Problem(Dataset(X, TARGET, SYMBOLS)), 'start: "z"', Budget(0.01))


def test_a_sentence_that_no_mold_can_hold_is_bred():
    grammar = 'start: NUMBER "*" "atan2(" e "," e ")"\ne: V | V "+" NUMBER\nV: "x" | "y"\n%import common.NUMBER'
    problem = Problem(Dataset(X, 3 * np.arctan2(X[:, 0] + 1.5, X[:, 1]), SYMBOLS))
    result, texts = discover_in_grammar(problem, grammar, Budget(0.1))
    assert texts[result.chosen[1]] == "3*atan2(x+1.5,y)"


def test_cores_checkpoints_and_progress_work_in_a_grammar(monkeypatch):
    monkeypatch.setattr(settings, "QUICK_WORK", 1.0)
    monkeypatch.setattr(settings, "CHECKPOINT_WORK", 1e8)
    problem, states, shown = Problem(Dataset(X, X[:, 0] * X[:, 1], SYMBOLS)), [], []
    budget = Budget(0.04, report=lambda done, best: shown.append(best()))
    result, _ = discover_in_grammar(problem, WAVES, budget, threads=2, on_checkpoint=states.append)
    assert result == discover_in_grammar(problem, WAVES, Budget(0.04))[0]
    assert (
        shown[-1].has(sp.sin, sp.exp) and states[-1]["sentences"] and cloudpickle.dumps(Grammar(WAVES, SYMBOLS, Pool()))
    )
    resumed, _ = discover_in_grammar(problem, WAVES, Budget(1e-3), state=json.loads(json.dumps(result.state)))
    assert resumed.chosen[0] <= 1.05 * result.chosen[0]


def test_a_lone_number_is_fitted_to_the_mean():
    fit = Fitter(SentenceReader(SYMBOLS).lower(PLACEHOLDER, [1.0])).fit(fitting_table(X, TARGET, np.ones(len(X))))
    assert (*fit.values, fit.squared_error) == pytest.approx((TARGET.mean(), len(X) * TARGET.var()))


def _targets():
    a, b, noise = *X.T, np.random.default_rng(1).normal(size=len(X))
    yield from (a**b, 2**a / b, np.sqrt(a**2 + b**2), np.pi * np.sin(a / b) ** 2, TARGET, 1 / (1 + np.exp(3 - 2 * a)))
    yield from (np.exp(-4 * (a - 2) ** 2) + 0.02 * noise, np.maximum(a - 1.5, 0) * b + 0.01 * noise, noise)
    yield (a > 1.7) + 0.2 * b + 0.01 * noise


@pytest.mark.parametrize("target", list(_targets()))
def test_every_default_result_is_a_sentence_of_the_mold(target):
    grammar = Grammar("mold", SYMBOLS, Pool())
    result = discover(Problem(Dataset(X, target, SYMBOLS)), Budget(0.02))
    for _, expr in (result.chosen, *result.front):
        tree = derivation_of(expr, grammar)
        assert tree, expr
        assert grammar.accepts(sentence := grammar.spell(tree.leaves()))
        np.testing.assert_allclose(evaluate(parse(sentence), SYMBOLS, X), evaluate(expr, SYMBOLS, X), 1e-7, 1e-9)
