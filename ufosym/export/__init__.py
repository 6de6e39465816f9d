"""A formula as code. `lambdify` is in `ufosym.export.fused`, so that writing source text loads no compiler."""

from ufosym.export.c import to_c
from ufosym.export.excel import to_excel
from ufosym.export.fortran import to_fortran
from ufosym.export.latex import to_latex
from ufosym.export.python import to_python

__all__ = ["to_c", "to_excel", "to_fortran", "to_latex", "to_python"]
