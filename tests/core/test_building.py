import random

import pytest
import sympy as sp

from ufosym.core.building import build
from ufosym.core.trees import as_float, size

x, y, z = sp.symbols("x y z")
USUAL = [x, y, z, x, y, *map(sp.Rational, (1, -1, 2, -3, "1/2", "-2/3", 0)), *map(as_float, (0.3, -1.7, 1.0, 2.0))]
ODD = [
    sp.pi,
    sp.I,
    sp.E,
    sp.oo,
    sp.sqrt(2),
    sp.sqrt(6),
    2**x,
    3**x,
    sp.Symbol("p", positive=True),
    sp.Symbol("n", integer=True),
    abs(x),
]
ODD += [sp.Symbol("A", commutative=False), sp.Symbol("B", commutative=False), sp.Symbol("m", negative=True)]
WAVES = ("sin", "cos", "tan", "cot", "sec", "csc")
FUNCTIONS = [f"{a}{wave}{h}" for wave in WAVES for a in ("", "a") for h in ("", "h")]
FUNCTIONS += 3 * ["exp", "log"] + ["gamma", "factorial", "sinc", "floor"]


def compare_on_random_nodes(seed, count):
    rng = random.Random(seed)
    made = USUAL + rng.sample(ODD, 3)
    for _ in range(count):
        head = rng.choice([sp.Add, sp.Mul, sp.Mul, sp.Pow, *(getattr(sp, f) for f in rng.sample(FUNCTIONS, 2))])
        args = rng.choices(made, k=rng.choice((2, 2, 3)) if head in (sp.Add, sp.Mul) else 1)
        args += [rng.choice(USUAL)] if head is sp.Pow else []
        wanted = head(*args)
        assert build(head, *args) == wanted, (head, args)
        if size(wanted) < 14 and wanted.free_symbols and wanted.is_commutative and not wanted.has(sp.AccumBounds):
            made.append(wanted)


@pytest.mark.parametrize("seed", range(6))
def test_builds_what_sympy_builds(seed):
    compare_on_random_nodes(seed, 120)


def test_the_root_of_a_power_is_built_without_its_base_being_multiplied_out(monkeypatch):
    base = 1 + sp.exp(x * sp.exp(sp.sin(x) ** 3))
    monkeypatch.delattr(sp.exp, "as_real_imag")
    monkeypatch.setattr(sp.Expr, "as_real_imag", None)
    assert build(sp.Pow, build(sp.Pow, base, sp.Integer(2)), sp.S.Half).args == (base**2, sp.S.Half)
