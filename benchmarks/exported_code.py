"""Nanoseconds a call of `to_c`'s code at gcc -O2, beside sympy's cse and CasADi.

python benchmarks/exported_code.py benchmarks/mechanics_workloads.py
python benchmarks/exported_code.py benchmarks/code_workloads.py
"""

import ctypes
import json
import runpy
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import sympy as sp

LOOP = """
void run(double *in, double *out, long calls) {
    for (long k = 0; k < calls; k++) { __asm__ volatile("" ::: "memory"); %s; }
}
"""


def c_of_ufosym(formulas, arguments, by):
    import ufosym

    call = ", ".join(f"in[{k}]" for k in range(len(arguments)))
    return ufosym.to_c(
        formulas, arguments, name="f", gradient=by or False
    ), f"{'f_gradient' if by else 'f'}({call}, out)"


def c_of_sympy(formulas, arguments, by, optimizations=None):
    wanted = list(sp.Matrix(formulas).jacobian(by)) if by else formulas
    shared, outputs = sp.cse(wanted, sp.numbered_symbols("shared"), optimizations=optimizations)
    expand = sp.codegen.rewriting.create_expand_pow_optimization(4)
    lines = [f"const double {s} = in[{k}];" for k, s in enumerate(arguments)]
    lines += [f"const double {s} = {sp.ccode(expand(e))};" for s, e in shared]
    lines += [f"out[{k}] = {sp.ccode(expand(e))};" for k, e in enumerate(outputs)]
    return "#include <math.h>\nvoid f(const double *in, double *out) {\n" + "\n".join(lines) + "\n}", "f(in, out)"


def c_of_casadi(formulas, arguments, by):
    import casadi

    inputs = casadi.SX.sym("x", len(arguments))
    results = casadi.vertcat(*sp.lambdify(arguments, formulas, [vars(casadi)], cse=True)(*casadi.vertsplit(inputs)))
    if by:
        results = casadi.vec(casadi.jacobian(results, inputs[[arguments.index(s) for s in by]]).T)
    generator = casadi.CodeGenerator("f")
    generator.add(casadi.Function("f", [inputs], [casadi.densify(results)], {"cse": True}))
    return generator.dump(), "f((const double **)&in, &out, 0, 0, 0)"


def timed(source, call, point):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "f.c").write_text(source + LOOP % call)
        subprocess.run(["gcc", "-O2", "-shared", "-fPIC", "f.c", "-o", "f.so", "-lm"], cwd=folder, check=True)
        run = ctypes.CDLL(f"{folder}/f.so").run
    out, times = np.full(4096, np.nan), []
    for _ in range(15):
        start = time.process_time()
        run(ctypes.c_void_p(point.ctypes.data), ctypes.c_void_p(out.ctypes.data), ctypes.c_long(20_000))
        times.append(time.process_time() - start)
    return min(times) / 20_000 * 1e9, out[~np.isnan(out)]


def code(workloads):
    import sympy.codegen.rewriting  # noqa: F401

    writers = {
        "sympy": c_of_sympy,
        "sympy_basic": lambda *w: c_of_sympy(*w, "basic"),
        "casadi": c_of_casadi,
        "ufosym": c_of_ufosym,
    }
    ratios, wrong = [], 0
    for name, build in workloads["CODE"].items():
        formulas, arguments, by = build()
        point = np.random.default_rng(0).uniform(0.3, 1.2, len(arguments))
        if not np.isfinite(sp.lambdify(arguments, formulas, cse=True)(*point)).all():  # A deformation must not invert.
            point[[0, 4, 8]] += 2
        results = {tool: timed(*write(formulas, arguments, by), point) for tool, write in writers.items()}
        ours, expected = results["ufosym"][1], results["sympy"][1]
        is_right = len(ours) == len(expected) and np.allclose(
            ours, expected, rtol=1e-9, atol=1e-11 * np.abs(expected).max()
        )
        times = {tool: round(ns) for tool, (ns, _) in results.items()}
        ratios.append(min(ns for tool, ns in times.items() if tool != "ufosym") / times["ufosym"])
        wrong += not is_right
        print(json.dumps(dict(name=name, right=bool(is_right), **times, ratio=round(ratios[-1], 2))), flush=True)
    return {
        "cases": len(ratios),
        "wrong": wrong,
        "mean_ratio": round(float(np.exp(np.mean(np.log(ratios)))), 2),
        "worst": round(min(ratios), 2),
    }


if __name__ == "__main__":
    np.seterr(all="ignore")
    print(json.dumps(code(runpy.run_path(sys.argv[1]))))
