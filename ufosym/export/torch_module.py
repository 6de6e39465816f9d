"""The module that `to_torch` returns. It stands apart, as the only file that imports PyTorch."""

from functools import partial
from typing import Any

import torch

from ufosym.export.tensors import Library, TensorProgram


class FormulaModule(torch.nn.Module):
    """A formula as a layer. `constants` is its one parameter."""

    def __init__(self, program: TensorProgram) -> None:
        super().__init__()
        self.program, self.constants = program, torch.nn.Parameter(torch.tensor(program.parameters))

    def extra_repr(self) -> str:
        return "\n".join([f"columns={self.program.names}, constants={len(self.constants)}", *self.program.notes])

    def forward(self, X: Any) -> Any:
        if not isinstance(X, torch.Tensor):
            X = torch.tensor(self.program.table_of(X), dtype=self.constants.dtype, device=self.constants.device)
        kind = X.dtype if X.is_floating_point() else self.constants.dtype
        inner = torch.float64 if self.program.needs_doubles else kind
        number = partial(torch.full, (), dtype=inner, device=X.device)
        library = Library(torch, torch.special, torch.Tensor.detach)
        return self.program(library, number, X.to(inner), self.constants.to(inner), lambda column: column.to(kind))
