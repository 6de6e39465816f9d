"""Machine code that is freed with its owner.

Numba keeps all that it compiles until the process ends, and its type inference takes longer than generating the code.
So kernels go straight to Numba's LLVM, and only their object code stays in memory.
"""

import itertools
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from llvmlite import binding, ir

from ufosym.kernels.vector.lanes import INTEGER

_LIBRARIES = itertools.count()
_LOCK = threading.Lock()
_KEPT: list[object] = []


@cache
def _processor() -> tuple[str, str]:
    """The name and features to compile for. Numba's variables choose them here as they do for the evaluator."""
    name = os.environ.get("NUMBA_CPU_NAME") or binding.get_host_cpu_name()
    features = "" if name == "generic" else binding.get_host_cpu_features().flatten()
    return name, os.environ.get("NUMBA_CPU_FEATURES", features)


@cache
def _machine(level: int) -> binding.TargetMachine:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    target = binding.Target.from_triple(binding.get_process_triple())
    return target.create_target_machine(*_processor(), level, "pic", "small")


@cache
def _linker() -> Any:
    return binding.create_lljit_compiler(use_jit_link=True)


@cache
def register_width() -> int:
    """Doubles in one vector register."""
    features = _processor()[1].split(",")
    return 8 if "+avx512f" in features else 4 if "+avx" in features else 2


def load(function: ir.Function, level: int) -> tuple[int, object]:
    """The address of a compiled function, and the handle that keeps it in memory."""
    with _LOCK:
        machine = _machine(level)
        function.module.triple, function.module.data_layout = machine.triple, str(machine.target_data)
        # A context of its own, as a context never frees the constants that were made in it.
        with binding.create_context() as context, binding.parse_assembly(str(function.module), context) as module:
            code = machine.emit_object(module)
        library = binding.JITLibraryBuilder().add_object_img(code).add_current_process().export_symbol(function.name)
        handle = library.link(_linker(), f"kernel{next(_LIBRARIES)}")
    return handle[function.name], handle


def load_for_good(function: ir.Function) -> int:
    """The address of code that all formulas share. A cache cannot own it: threads that race drop one of two results."""
    address, handle = load(function, 2)
    _KEPT.append(handle)
    return address


@contextmanager
def counting(builder: ir.IRBuilder, stop: ir.Value, step: int = 1) -> Iterator[ir.Value]:
    """A loop over range(0, stop, step), for stop > 0."""
    before, body = builder.block, builder.append_basic_block()
    builder.branch(body)
    builder.position_at_end(body)
    index = builder.phi(INTEGER)
    index.add_incoming(INTEGER(0), before)
    yield index
    following, after = builder.add(index, INTEGER(step)), builder.append_basic_block()
    index.add_incoming(following, builder.block)
    builder.cbranch(builder.icmp_signed("<", following, stop), body, after)
    builder.position_at_end(after)


def call_at(builder: ir.IRBuilder, address: ir.Value | int, returns: ir.Type, *arguments: ir.Value) -> ir.Value:
    """A call to code that is already in this process."""
    kind = ir.FunctionType(returns, [argument.type for argument in arguments]).as_pointer()
    return builder.call(builder.inttoptr(INTEGER(address) if isinstance(address, int) else address, kind), arguments)
