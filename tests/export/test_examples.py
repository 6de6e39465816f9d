"""The programs in examples/export build, run and give the known answers."""

import math
import runpy
from pathlib import Path

import pytest
from scipy.optimize import brentq

EXAMPLES = Path(__file__).parents[2] / "examples" / "export"


def test_reactions(compilers):
    example, state = runpy.run_path(str(EXAMPLES / "reactions.py")), [0.7158270687, 9.185534765e-6, 0.2841637457]
    assert example["in_c"]() == pytest.approx(state, rel=1e-6)
    assert example["in_python"]() == pytest.approx(state, rel=1e-6)


def test_material(compilers):
    lateral = brentq(lambda s: s * s - 1 + 2 * math.log(1.5 * s * s), 0.5, 1, xtol=1e-15)
    stress = 1.5 + (2 * math.log(1.5 * lateral**2) - 1) / 1.5
    assert runpy.run_path(str(EXAMPLES / "material.py"))["pulled"]() == pytest.approx([lateral, stress], rel=1e-13)
