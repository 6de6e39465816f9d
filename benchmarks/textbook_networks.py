"""Classical functional equations and networks, judged numerically: python benchmarks/textbook_networks.py [--half N]

An equation is fully solved when every branch satisfies it, each listed solution is a member of some branch, and a
branch has as many arbitrary functions as the general solution. A network is reduced when no constraint is left, and
its neurons are those of the general solution. An answer is wrong if it does not satisfy the equations, if it claims to
be complete and is not, or if a reduced network has fewer neurons or constants than the general solution.
"""

import argparse
import re
import time
from collections import Counter
from pathlib import Path

import numpy as np
import sympy as sp
from scipy.optimize import least_squares
from sympy.core.function import AppliedUndef

from ufosym import networks
from ufosym.core.errors import UfosymError

TOLERANCE = 1e-7
DRAWS, STARTS = 40, 40
NAMES = {name: sp.Symbol(name) for name in "xyzuvst"}


def cases(name, half):
    lines = [line for line in Path(__file__).with_name(name).read_text().splitlines() if not line.startswith("#")]
    return [[cell.strip() for cell in line.split("|")] for line in (lines if half is None else lines[half::2])]


def read(text):
    """With sympy's own parser, so that the judge shares nothing with the solver."""
    functions = {name: sp.Function(name) for name in re.findall(r"\b([A-Za-z])\(", text)}
    return sp.sympify(text, locals=NAMES | functions)


def applied(expr, functions):
    if not expr.has(AppliedUndef):
        return expr
    head = functions.get(expr.name, expr.func) if isinstance(expr, AppliedUndef) else expr.func
    return head(*(applied(argument, functions) for argument in expr.args))


def at_random(exprs, rng):
    """The formulas with a random rising function for each arbitrary one, and a random number for each constant."""
    functions = {}
    for call in sorted(sp.Tuple(*exprs).atoms(AppliedUndef), key=str):
        name, u = call.name.removesuffix("_inv"), sp.symbols(f"u:{len(call.args)}")
        slopes, shift = rng.uniform(0.3, 1, len(u)), rng.uniform(1, 2)
        functions[name] = sp.Lambda(u, sp.asinh(slopes @ u) + shift)
        functions[f"{name}_inv"] = sp.Lambda(u, sp.sinh(u[0] - shift) / slopes[0])
    constants = sorted((s for s in sp.Tuple(*exprs).free_symbols if re.fullmatch(r"C\d+", s.name)), key=str)
    numbers = dict(zip(constants, map(sp.Float, rng.normal(0.4, 0.7, len(constants)))))
    return [applied(expr, functions).xreplace(numbers) for expr in exprs]


def agree(exprs, low, high):
    """Whether the formulas are equal wherever all are real, and are so somewhere."""
    rng, judged = np.random.default_rng(0), 0
    for _ in range(DRAWS):
        concrete = at_random(exprs, rng)
        symbols = sorted(sp.Tuple(*concrete).free_symbols, key=str)
        values = np.array(
            np.broadcast_arrays(
                *sp.lambdify(symbols, concrete)(*rng.uniform(low, high, (len(symbols), 50))), np.zeros(50)
            )
        )[:-1]
        values = values[:, (np.isreal(values) & (abs(values) < 1e6)).all(axis=0)].real
        if (np.ptp(values, axis=0) > TOLERANCE * (1 + abs(values).max(axis=0))).any():
            return False
        if (judged := judged + bool(values.size)) == 3:
            return True
    return judged > 0


def is_member(known, branch, low, high):
    """Whether some values of the branch's constants give the known solution."""
    if branch.free_functions:
        return False
    points, rng = np.linspace(low, high, 23), np.random.default_rng(0)
    gaps = sp.lambdify(
        [NAMES["x"], *branch.constants], [branch[name](NAMES["x"]) - body for name, body in known.items()]
    )

    def residuals(values):
        return np.nan_to_num(np.concatenate([gap + 0 * points for gap in gaps(points, *values)]), nan=1e3).clip(
            -1e6, 1e6
        )

    if not branch.constants:
        return abs(residuals([])).max() < TOLERANCE
    starts = rng.normal(0, 1.5, (STARTS, len(branch.constants)))
    return any(
        abs(least_squares(residuals, start, xtol=1e-14, ftol=1e-14, gtol=1e-14, max_nfev=100).fun).max() < TOLERANCE
        for start in starts
    )


def judge_equation(text, span, arbitrary, *solutions):
    start, (low, high) = time.process_time(), map(float, span.split())
    try:
        found = networks.solve(text)
    except UfosymError as error:
        return "wrong" if isinstance(error, networks.NoSolutionError) else "unsolved", time.process_time() - start
    seconds, sides = time.process_time() - start, [read(side) for side in text.split("=")]
    if not all(agree([applied(side, branch.functions) for side in sides], low, high) for branch in found.branches):
        return "wrong", seconds
    knowns = [{name: read(body) for name, body in re.findall(r"(\w) = (.*?)(?=, \w =|$)", each)} for each in solutions]
    is_covered = all(any(is_member(known, branch, low, high) for branch in found.branches) for known in knowns)
    if is_covered and max(len(branch.free_functions) for branch in found.branches) >= int(arbitrary):
        return "fully solved", seconds
    return "wrong" if found.complete else "partly solved", seconds


def judge_network(text, arities, constants):
    start, network = time.process_time(), networks.FunctionalNetwork(text)
    reduced = network.reduce()
    seconds = time.process_time() - start
    if reduced.functional_equations():
        return "not reduced", seconds
    for each in (reduced, *reduced.alternatives):
        for unit, routes in network.formulas().items():
            if not agree(
                [*each.formulas()[unit], *(applied(route, each.original_neurons()) for route in routes)], 0.5, 2
            ):
                return "wrong", seconds
    left, least = sorted(reduced.neurons.values()), sorted(map(int, arities.split()))
    if left == least:
        return "reduced" if len(reduced.parameters or ()) >= int(constants) else "wrong", seconds
    return "partly reduced" if sum(left) > sum(least) else "wrong", seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--half", type=int, choices=(0, 1), help="0 was used in development, and 1 was held back")
    half = parser.parse_args().half
    np.seterr(all="ignore")
    for name, judge in [("functional_equations.txt", judge_equation), ("functional_networks.txt", judge_network)]:
        results = {title: judge(*case) for title, *case in cases(name, half)}
        for title, (verdict, _) in results.items():
            if verdict not in ("fully solved", "reduced"):
                print(f"  {title}: {verdict}")
        verdicts, seconds = zip(*results.values())
        print(
            f"{name}: {dict(Counter(verdicts))}; CPU seconds: median {np.median(seconds):.2f}, most {max(seconds):.2f}"
        )
