"""Robertson's stiff reactions: one right-hand side and its Jacobian, handed to a C integrator and to `solve_ivp`.

Run `python examples/export/reactions.py`. It needs a C compiler.
"""

import subprocess
import tempfile
from pathlib import Path

import sympy as sp
from scipy.integrate import solve_ivp

import ufosym

a, b, c = states = sp.symbols("a b c")
k1, k2, k3 = rate_constants = sp.symbols("k1:4")
RATES = {"dydt": [-k1 * a + k3 * b * c, k1 * a - k2 * b**2 - k3 * b * c, k2 * b**2]}
ARGS = {"t": sp.Symbol("t"), "y": states, "p": rate_constants}


def in_c():
    """The state at t = 40, from integrator.c."""
    options = {"name": "rates", "gradient": "y", "with_values": True}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "rates.c").write_text(ufosym.to_c(RATES, ARGS, **options))
        Path(folder, "rates.h").write_text(ufosym.to_c(RATES, ARGS, header=True, **options))
        integrator = Path(__file__).resolve().with_name("integrator.c")
        subprocess.run(["cc", "-O2", "-I.", integrator, "rates.c", "-o", "run", "-lm"], cwd=folder, check=True)
        return [*map(float, subprocess.check_output([Path(folder, "run")]).split())]


def in_python():
    """The same, from scipy."""
    rates, with_jacobian = (ufosym.lambdify(ARGS, RATES["dydt"], gradient=by) for by in (False, "y"))
    options = {"args": ([0.04, 3e7, 1e4],), "method": "Radau", "rtol": 1e-8, "atol": 1e-12}
    return (
        solve_ivp(rates, (0, 40), [1, 0, 0], jac=lambda *point: with_jacobian(*point)[1], **options).y[:, -1].tolist()
    )


if __name__ == "__main__":
    print("C:        ", in_c())
    print("solve_ivp:", in_python())
