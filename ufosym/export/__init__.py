"""A formula as code. `lambdify` is in `ufosym.export.compiled.fused`, so that writing source text loads no compiler."""

from ufosym.export.excel import to_excel
from ufosym.export.frameworks import to_jax, to_torch
from ufosym.export.latex import to_latex
from ufosym.export.source.c import to_c
from ufosym.export.source.fortran import to_fortran
from ufosym.export.source.python import to_python

__all__ = ["to_c", "to_excel", "to_fortran", "to_jax", "to_latex", "to_python", "to_torch"]
