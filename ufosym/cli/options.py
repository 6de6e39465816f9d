"""Options that several commands share. This module loads for `--help`, so it imports nothing heavy."""

import argparse
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ufosym.core.errors import SettingError, suggestion

LANGUAGES = ("c", "fortran", "python", "latex", "excel")


def add_file_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading the file")
    group.add_argument("--skip-missing", action="store_true", help="skip rows with missing values, and list them")
    group.add_argument("--separator", metavar="MARK", help="one character, tab or space (default: found from the file)")
    group.add_argument("--decimal", choices=("point", "comma"), help="the decimal mark (default: found from the file)")
    group.add_argument("--encoding", metavar="NAME", default="utf-8", help="such as cp1252 or utf-16 (default: utf-8)")
    group.add_argument("--sheet", metavar="NAME", help="of an Excel file (default: the first that has the columns)")


def _range(text: str) -> tuple[str, tuple[float, float]]:
    match = re.fullmatch(r"(.+)[=:]([^:,]+)[:,]([^:,]+)", text)
    try:
        if match:
            return match[1], (float(match[2]), float(match[3]))
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected NAME=LOW:HIGH, not {text!r}")


def add_formula_options(parser: argparse.ArgumentParser, formula: str, ranges: str) -> None:
    """`formula` and `ranges` are the help on those two."""
    parser.add_argument("formula", help=f"{formula}, or - to read text from standard input")
    parser.add_argument("--range", type=_range, action="append", default=[], metavar="NAME=LOW:HIGH", help=ranges)
    parser.add_argument("--dialect", help="sympy, pysr, operon, gplearn, excel, matlab or fortran")
    # argparse has no public way to take -x^2 as a value rather than as an option.
    parser._negative_number_matcher = re.compile("-[^-]")


def formula_text(options: argparse.Namespace) -> str:
    from ufosym.syntax.limits import LONGEST_TEXT

    return sys.stdin.read(LONGEST_TEXT + 1) if options.formula == "-" else options.formula


def read_formula(options: argparse.Namespace) -> Any:
    """Refuses a range for a name that is not in the text. One that only cancels out is let through."""
    from ufosym.syntax import parse

    text, ranges = formula_text(options), dict(options.range)
    formula = parse(text, options.dialect, symbols=ranges)
    names = {symbol.name for symbol in formula.free_symbols}
    for name in sorted(name for name in ranges.keys() - names if name not in text):
        raise SettingError(f"The formula has no symbol called {name!r}.{suggestion(name, names)}")
    return formula


def name_list(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.rpartition("=")
    if not (name.strip() and equals):
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, not {text!r}")
    return name.strip(), value.strip()


@contextmanager
def reporting(notes: list[str]) -> Iterator[None]:
    """Prints the notes that gather meanwhile, unless an error comes, which then stands alone on its line."""
    yield
    for note in notes:
        print(f"ufosym: {note}", file=sys.stderr)


def refuse_overwriting(output: str | None, *inputs: str | None) -> None:
    """Check an output path before the work, so that a slip loses neither an input nor the result."""
    from ufosym.core.files import writable_file

    if output is not None:
        target = writable_file(output)
        if any(path and os.path.realpath(path) == str(target) for path in inputs):
            raise SettingError(f"Writing to {output} would overwrite a file that this command uses. Choose another.")
