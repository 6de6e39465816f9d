"""`to_c(array=True)` against a loop over sympy's `ccode`, on the laws that hold sin, exp or log.

python benchmarks/array_loops.py benchmarks/laws.csv benchmarks/engineering_laws.csv [--flags="-O2"] [--every 3]
"""

import argparse
import ctypes
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import sympy as sp
from lambdify import geometric_mean, read_laws

import ufosym

ROWS = 4096


def peer_source(expr, symbols):
    shared, (value,) = sp.cse(expr, sp.numbered_symbols("shared"))
    lines = [f"const double {symbol} = in{k}[i];" for k, symbol in enumerate(symbols)]
    lines += [f"const double {symbol} = {sp.ccode(part)};" for symbol, part in shared]
    columns = "".join(f"const double *restrict in{k}, " for k in range(len(symbols)))
    body = f"for (size_t i = 0; i < n; ++i) {{ {' '.join(lines)} out[i] = {sp.ccode(value)}; }}"
    return f"void peer(size_t n, {columns}double *restrict out) {{ {body} }}"


def measure(expr, symbols, ranges, flags):
    """Nanoseconds a row: ours, then the peer's."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "f.c").write_text(ufosym.to_c(expr, symbols, array=True) + peer_source(expr, symbols))
        subprocess.run(["gcc", *flags.split(), "-shared", "-fPIC", "f.c", "-o", "f.so", "-lm"], cwd=folder, check=True)
        library = ctypes.CDLL(f"{folder}/f.so")
    columns = [np.random.default_rng(k).uniform(low, high, ROWS) for k, (low, high) in enumerate(ranges)]
    outs, best = np.empty((2, ROWS)), [np.inf, np.inf]
    for side in [0, 1] * 40:
        arguments = [ctypes.c_size_t(ROWS), *(ctypes.c_void_p(array.ctypes.data) for array in (*columns, outs[side]))]
        loop, start = (library.f_array, library.peer)[side], time.perf_counter()
        loop(*arguments)
        best[side] = min(best[side], (time.perf_counter() - start) / ROWS * 1e9)
    np.testing.assert_allclose(*outs, rtol=1e-9, atol=1e-12 * np.nanmax(np.abs(outs)))
    return best


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--flags", default="-O3 -march=native")
    parser.add_argument("--every", type=int, default=1, help="take every Nth law")
    options, ratios = parser.parse_args(), []
    laws = [law for law in read_laws(options.files) if law[1].has(sp.sin, sp.cos, sp.exp, sp.log)]
    for name, *law in laws[:: options.every]:
        ours, peer = measure(*law, options.flags)
        ratios.append(peer / ours)
        print(f"{name:28} {ours:6.2f} ns a row, sympy {peer:6.2f}: {ratios[-1]:5.1f}x", flush=True)
    print(f"{len(ratios)} laws: {geometric_mean(ratios):.2f}x in geometric mean, {min(ratios):.2f}x at worst")
