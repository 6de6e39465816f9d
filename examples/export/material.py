"""A neo-Hookean material routine for Fortran: the first Piola stress and its tangent.

Run `python examples/export/material.py`. It needs gfortran.
"""

import subprocess
import tempfile
from pathlib import Path

import sympy as sp

import ufosym

F, (mu, lam) = sp.MatrixSymbol("F", 3, 3), sp.symbols("mu lam")
log_volume = sp.log(sp.Determinant(F))
STRESS = mu * (F - F.I.T) + lam * log_volume * F.I.T


def pulled():
    """The lateral stretch and the stress of a bar at 1.5 times its length, from tension.f90."""
    module = ufosym.to_fortran({"P": STRESS}, [F, mu, lam], name="stress", gradient=F, with_values=True)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "stress.f90").write_text(module)
        program = Path(__file__).resolve().with_name("tension.f90")
        subprocess.run(["gfortran", "-O2", "stress.f90", program, "-o", "run"], cwd=folder, check=True)
        return [*map(float, subprocess.check_output([Path(folder, "run")]).split())]


if __name__ == "__main__":
    print("Lateral stretch {:.6f}, stress {:.6f}".format(*pulled()))
