"""`ufosym export`."""

import argparse
import inspect
import os
from typing import Any

import ufosym
from ufosym.cli.options import LANGUAGES, add_formula_options, formula_text, name_list
from ufosym.core.errors import SettingError

_SWITCHES = {
    "gradient": "add a routine for the slopes",
    "hessian": "add a routine for the second derivatives",
    "sparse": "give only the derivatives that are not always zero",
    "with-values": "let the routines for derivatives give the values too",
    "complex": "compute in complex arithmetic",
    "array": "add a loop over arrays",
    "header": "print the C header instead of the source",
    "bind-c": "add bind(c) wrappers to the Fortran module",
    "verify": "build the source and compare it with mpmath",
}
_SETTINGS = ("args", "name", "cse", "optimize", "constants", "precision", "digits", "cells")
_EXAMPLES = """examples:
  ufosym export "3.7*s/(0.85 + s)" --to fortran --name rate --gradient --verify
  ufosym export model.json --to c --header
  ufosym simplify "(x^2 - 1)/(x + 1)" | ufosym export - --to python"""


def register(commands: Any) -> None:
    summary = "write a formula or a saved model as code"
    parser = commands.add_parser("export", help=summary, description=f"{summary.capitalize()}.", epilog=_EXAMPLES)
    add_formula_options(parser, "the text, the path of a saved model", "where --verify samples")
    parser.add_argument("--to", required=True, choices=LANGUAGES)
    parser.add_argument("--args", type=name_list, metavar="X,Y", help="the arguments, in order")
    parser.add_argument("--name", help="the function's name (default f)")
    parser.add_argument("--no-cse", dest="cse", action="store_false", default=None, help="repeat subexpressions")
    parser.add_argument(
        "--no-optimize", dest="optimize", action="store_false", default=None, help="compute it as written"
    )
    parser.add_argument("--by", type=name_list, metavar="X,Y", help="differentiate by these arguments only")
    parser.add_argument("--constants", choices=("literal", "named", "arguments"))
    parser.add_argument("--precision", choices=("double", "single"))
    for switch, purpose in _SWITCHES.items():
        parser.add_argument(f"--{switch}", action="store_true", default=None, help=purpose)
    parser.add_argument("--digits", type=int, help="significant digits in LaTeX (default 4)")
    parser.add_argument("--cells", type=name_list, metavar="A2,B2", help="the arguments' cells in Excel")
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    write = getattr(ufosym, f"to_{options.to}")
    keys = (*_SETTINGS, *(switch.replace("-", "_") for switch in _SWITCHES))
    settings = {key: value for key in keys if (value := getattr(options, key)) is not None}
    settings |= {"ranges": dict(options.range)} if options.range else {}
    if options.by:
        settings |= dict.fromkeys(settings.keys() & {"gradient", "hessian"} or ["gradient"], options.by)
    for key in sorted(settings.keys() - inspect.signature(write).parameters.keys()):
        raise SettingError(f"--to {options.to} has no setting called {key}.")
    print(write(_formula(options), **settings).rstrip("\n"))


def _formula(options: argparse.Namespace) -> Any:
    if not (os.path.isfile(options.formula) or options.formula.endswith(".json")):
        return ufosym.parse(formula_text(options), options.dialect, symbols=options.args or ())
    saved = ufosym.load(options.formula)
    return ufosym.to_sympy(saved) if hasattr(saved, "fit") and not hasattr(saved, "expr_") else saved
