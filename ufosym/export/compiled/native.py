"""Machine code that is freed with its owner.

Numba keeps all that it compiles until the process ends, and its type inference takes longer than generating the code.
So kernels go straight to Numba's LLVM, and only their object code stays in memory.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from llvmlite import binding, ir

from ufosym.kernels.vector.lanes import INTEGER, processor

_LOCK = threading.Lock()
_KEPT: list[object] = []


def _machine(level: int) -> binding.TargetMachine:
    """Set up as Numba sets up its own, which runs on Linux, macOS and Windows."""
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    target = binding.Target.from_triple(binding.get_process_triple())
    relocation = "static" if target.name.startswith("x86") else "pic" if target.name.startswith("ppc") else "default"
    return target.create_target_machine(*processor(), level, relocation, "jitdefault", jit=True)


_compiler = cache(_machine)


@cache
def register_width() -> int:
    """Doubles in one vector register."""
    features = processor()[1].split(",")
    return 8 if "+avx512f" in features else 4 if "+avx" in features else 2


def load(function: ir.Function, level: int = 2) -> tuple[int, object]:
    """The address of a compiled function, and the handle that keeps it in memory."""
    with _LOCK:
        machine = _compiler(level)
        function.module.triple, function.module.data_layout = machine.triple, str(machine.target_data)
        # A context of its own, as a context never frees the constants that were made in it.
        with binding.create_context() as context, binding.parse_assembly(str(function.module), context) as module:
            code = machine.emit_object(module)
        # An engine owns its machine, and frees all its code at once.
        engine = binding.create_mcjit_compiler(binding.parse_assembly(""), _machine(0))
        engine.add_object_file(binding.ObjectFileRef.from_data(code))
        engine.finalize_object()
        return engine.get_function_address(function.name), engine


def load_for_good(function: ir.Function, level: int = 2) -> int:
    """The address of code that all formulas share. A cache cannot own it: threads that race drop one of two results."""
    address, handle = load(function, level)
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
