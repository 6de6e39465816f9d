"""`to_jax` and `to_torch`. Each imports its library only when it is called."""

from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from ufosym.core.errors import UnsupportedError
from ufosym.export.tensors import Library, TensorProgram


class JaxFormula(NamedTuple):
    """What `to_jax` returns: `function(X, parameters)`, and the parameters' present values."""

    function: Callable[[Any, Any], Any]
    parameters: Any


def _imported(module: str, library: str) -> Any:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        if error.name != library:
            raise
        raise ImportError(f'to_{library} needs {library}: pip install "ufosym[{library}]"') from None


def to_jax(expr: Any, args: Any = None) -> JaxFormula:
    """A JAX function of a table and of the formula's constants, which `jax.grad` can train.

    Parameters
    ----------
    expr : whatever `to_c` takes
    args : list of symbols or names, optional
        The columns of X, in order. By default they are a model's own, or the symbols by name.

    Returns
    -------
    function : callable
        `function(X, parameters)`, for X with the arguments along its last axis. A result's own axes follow the rows.
    parameters : jax.Array
        The distinct floating-point constants, then the entries of any tables of constants by group.
    """
    jax, program = _imported("jax", "jax"), TensorProgram(expr, args)
    library = Library(jax.numpy, import_module("jax.scipy.special"), jax.lax.stop_gradient)

    def function(X: Any, parameters: Any) -> Any:
        X, parameters = jax.numpy.asarray(program.table_of(X)), jax.numpy.asarray(parameters)
        kind = jax.numpy.result_type(X, parameters, 1.0)
        if program.needs_doubles and kind != np.float64:
            raise UnsupportedError('Special functions need doubles: call jax.config.update("jax_enable_x64", True).')
        return program(library, lambda number: jax.numpy.asarray(number, kind), X.astype(kind), parameters.astype(kind))

    function.__doc__ = "\n".join([f"A formula of the columns {program.names}.", *program.notes])
    return JaxFormula(function, jax.numpy.asarray(program.parameters))


def to_torch(expr: Any, args: Any = None) -> Any:
    """A `torch.nn.Module` of a table, whose parameter `constants` holds the formula's floating-point constants.

    Parameters
    ----------
    expr : whatever `to_c` takes
    args : list of symbols or names, optional
        The columns of X, in order. By default they are a model's own, or the symbols by name.

    Returns
    -------
    torch.nn.Module
        It takes X with the arguments along its last axis, and computes in X's precision and on its device.
    """
    return _imported("ufosym.export.torch_module", "torch").FormulaModule(TensorProgram(expr, args))
