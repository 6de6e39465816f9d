import json

import pytest
import sympy as sp

from ufosym.core.errors import LimitError, UnsupportedError
from ufosym.core.tree_json import TreeWriter, read_trees
from ufosym.core.trees import as_float
from ufosym.functions.table import FUNCTIONS

x, y = sp.symbols("x y")
TREES = [
    *(entry.form(as_float(0.1) * x + y) for entry in FUNCTIONS.values()),
    sp.Piecewise((x, (x > 0) & (y <= 2)), (sp.Min(x, y, 3), sp.Ne(x, y) | ~((x < y) & (y < 1))), (sp.nan, True)),
    sp.Mul(2, x + y, evaluate=False),
    sp.Add(y, x, x, evaluate=False),
    sp.Float(5e-324) * x - sp.Float(1.7976931348623157e308) * y + sp.Float("0.1", 50),
    sp.Tuple(sp.Float(0), sp.Integer(0), -sp.oo, sp.E, sp.Rational(-1, 3), sp.Integer(10) ** 40),
    sp.Eq(sp.Function("f")(x + y), sp.Heaviside(x) * sp.Mod(x, 3)),
    sp.Lambda(x, x**2),
    sp.Piecewise((sp.digamma(x), sp.Xor(x > 0, y > 1)), (sp.lowergamma(x, y), True), evaluate=False),
    sp.Symbol("__import__('os')", positive=True) * sp.Dummy("d") * sp.Dummy("d", real=True),
]


@pytest.mark.parametrize("tree", TREES, ids=range(len(TREES)))
def test_a_tree_comes_back_node_for_node(tree):
    writer = TreeWriter()
    root = writer.add(tree)
    back = read_trees(json.loads(json.dumps(writer.nodes)))[root]
    assert back == tree and sp.srepr(back, order="none") == sp.srepr(tree, order="none")
    assert back.xreplace({x: y}) == tree.xreplace({x: y})


def test_a_tree_that_is_too_deep_is_refused_as_it_is_written():
    tree = x
    for _ in range(600):
        hash(tree := sp.sin(tree, evaluate=False))
    with pytest.raises(LimitError):
        TreeWriter().add(tree)


def test_other_nodes_are_refused_both_ways():
    with pytest.raises(UnsupportedError, match="Integral"):
        TreeWriter().add(sp.Integral(x, x))
    with pytest.raises(UnsupportedError, match="sympify"):
        read_trees([["Symbol", "x"], ["sympify", 0]])


@pytest.mark.parametrize(
    "nodes",
    [
        [["Symbol", "x"], *(["Add", k, k] for k in range(60))],
        [["Symbol", "x"], *(["sin", k] for k in range(400))],
        [["Float", 1, 10**12, 53]],
        [["Float", 1, 0, 10**12]],
        [["Rational", 10**2000, 1]],
    ],
)
def test_limits(nodes):
    with pytest.raises(LimitError):
        read_trees(nodes)


@pytest.mark.parametrize("node", [["sin", 1], ["sin", -1], ["sin", "x"], ["Pow", 0], ["Rational", "1+1", 1]])
def test_malformed_nodes(node):
    with pytest.raises(ValueError):
        read_trees([["Symbol", "x"], node])
