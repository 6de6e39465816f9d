"""Measures encode and decode on the Feynman laws, and parse on other tools' formulas.

python benchmarks/encoding.py laws.csv --formulas peer_formulas.csv [--quick] [--no-ranges]
"""

import argparse
import csv
import re
import time
from pathlib import Path

import numpy as np
import sympy as sp

from ufosym import decode, encode, parse
from ufosym.core.errors import ParseError
from ufosym.core.trees import size
from ufosym.numerics.evaluation import evaluate


def read(path: Path) -> list[dict[str, str]]:
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def worst_error(law: sp.Expr, other: sp.Expr, ranges: dict[sp.Symbol, tuple[float, float]]) -> float:
    X = np.random.default_rng(1).uniform(*np.array(list(ranges.values())).T, (1000, len(ranges)))
    truth = sp.lambdify(list(ranges), law)(*X.T)
    return float(np.max(np.abs(evaluate(other, list(ranges), X) / truth - 1)[np.isfinite(truth)]))


def round_trips(rows: list[dict[str, str]], seed: int, with_ranges: bool) -> None:
    decode(encode("sin(x)*y + 1", 30, random_state=0))  # Imports and compiling are not timed.
    results = []
    for count, row in enumerate(rows):
        items = [item.split(":") for item in row["variables"].split()]
        ranges = {sp.Symbol(name): (float(low), float(high)) for name, low, high, *_ in items}
        law, started = parse(row["formula"]), time.process_time()
        long = encode(law, 200, ranges, random_state=seed + count)
        encoded = time.process_time()
        short = decode(long, ranges if with_ranges else None)
        seconds = time.process_time() - encoded
        back = size(short) <= size(law) and worst_error(law, short, ranges) < 1e-9
        sound = worst_error(law, long, ranges) < 1e-9 and parse(str(long)) == long and abs(size(long) - 200) <= 20
        results.append((back, sound, encoded - started, seconds))
        if not (back and sound):
            print(f"{row['name']}: encoding sound: {sound}; {size(short)} nodes for {size(law)}: {str(short)[:300]}")
    backs, sounds, encoding, decoding = np.array(results).T
    print(f"encode: {sounds.sum():.0f} of {len(rows)} within 1e-9, 10% of the size and read back as printed;", end=" ")
    print(f"median {np.median(encoding):.2f} s")
    print(f"decode: {backs.sum():.0f} of {len(rows)} equal and no longer (target 95%);", end=" ")
    print(f"median {np.median(decoding):.2f} s (target 1 s), slowest {decoding.max():.1f} s")


def sympy_reads(text: str) -> sp.Expr | None:
    """The benchmark's text is trusted, so sympy may evaluate it."""
    names = {name: sp.Symbol(name) for name in re.findall(r"\b[A-Za-z_]\w*\b(?!\()", text)}
    try:
        expr = sp.sympify(text, locals=names | {"sqr": lambda u: u**2, "cube": lambda u: u**3})
    except (ValueError, TypeError):
        return None
    return None if expr.atoms(sp.core.function.AppliedUndef) else expr


def agree(ours: sp.Expr, theirs: sp.Expr) -> bool:
    """At the first of a few points where sympy's tree is real."""
    symbols = sorted(ours.free_symbols | theirs.free_symbols, key=str)
    for row in np.random.default_rng(0).uniform(0.1, 3, (4, len(symbols))):
        point = {symbol: sp.Float(value, 30) for symbol, value in zip(symbols, row)}
        if (wanted := theirs.xreplace(point).evalf(30)).is_Float:
            return bool(abs(ours.xreplace(point).evalf(30) - wanted) <= 1e-6 * abs(wanted))
    return True


def formulas(rows: list[dict[str, str]]) -> None:
    rows = [row for row in rows if row["algorithm"] != "PS-Tree"]
    parsed = shared = same = 0
    for row in rows:
        try:
            ours = parse(row["model"])
        except ParseError as error:
            print(f"{row['algorithm']}: {error}")
            continue
        parsed += 1
        if (theirs := sympy_reads(row["model"])) is not None:
            shared, same = shared + 1, same + (equal := agree(ours, theirs))
            if not equal:
                print(f"{row['algorithm']} differs: {row['model'][:200]}")
    print(f"parse: reads {parsed} of {len(rows)} (target all; sympy {shared}), and agrees with sympy on {same}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("laws", type=Path, nargs="?")
    parser.add_argument("--formulas", type=Path)
    parser.add_argument("--quick", action="store_true", help="every 5th row")
    parser.add_argument("--no-ranges", action="store_true", help="decode is not told the ranges")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    step = 5 if options.quick else 1
    if options.laws:
        laws = [row for row in read(options.laws) if row["suite"] == "feynman"]
        round_trips(laws[::step], options.seed, not options.no_ranges)
    if options.formulas:
        formulas(read(options.formulas)[::step])
