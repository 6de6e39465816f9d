"""`ufosym compress`, and the options on accuracy that it shares with `ufosym fit`."""

import argparse
import sys
from typing import Any

import ufosym
from ufosym.cli.options import LANGUAGES, add_formula_options, name_list, read_formula, refuse_overwriting

_EXAMPLES = """examples:
  ufosym compress "elliptic_k(m)" --range m=0:0.9 --tolerance 1e-6
  ufosym compress "M = E - e*sin(E)" --range M=0.1:3 --range e=0:0.3 --tolerance 1e-3
  ufosym compress "digamma(x)" --range x=1:20 --tolerance 1e-9 --cost time --to c --name psi"""


def add_accuracy_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("the cheapest formula to a stated accuracy")
    group.add_argument("--tolerance", type=float, metavar="SHARE", help="the relative error allowed: 0.001 is 0.1%%")
    group.add_argument("--absolute-tolerance", type=float, metavar="SIZE", help="an error that is always allowed")
    group.add_argument("--norm", choices=("max", "rms"), help="limit the worst error (default) or the typical one")
    group.add_argument("--cost", choices=("nodes", "constants", "time"), help="what to make least (default: nodes)")


def register(commands: Any) -> None:
    summary = "find a cheaper formula, equal or within a tolerance"
    parser = commands.add_parser("compress", help=summary, description=f"{summary.capitalize()}.", epilog=_EXAMPLES)
    add_formula_options(parser, "a formula or an equation", "once for each input")
    add_accuracy_options(parser)
    parser.add_argument("--solve-for", metavar="NAME", help="an equation's unknown (default: the one with no range)")
    parser.add_argument("--functions", metavar="F,G", help="the functions allowed, such as exp,log,sqrt, or all")
    parser.add_argument("--effort", type=float, help="the most work to spend; 1 is about ten seconds of one core")
    parser.add_argument("--seed", type=int, default=0, help="the same seed gives the same answer (default: 0)")
    parser.add_argument("--jobs", dest="n_jobs", type=int, metavar="N", help="threads (default: every core)")
    parser.add_argument("--to", choices=LANGUAGES, help="print it in this language")
    parser.add_argument("--name", help="of the function in C, Fortran or Python (default: f)")
    parser.add_argument("--save", metavar="FILE", help="write the result, for `ufosym export` and `ufosym predict`")
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    import sympy as sp

    from ufosym.core.errors import SettingError
    from ufosym.syntax.printing import as_text

    refuse_overwriting(options.save)
    if options.name and options.to not in ("c", "fortran", "python"):
        raise SettingError("--name goes with --to c, fortran or python.")
    formula, ranges = read_formula(options), dict(options.range)
    keys = ("tolerance", "absolute_tolerance", "norm", "cost", "solve_for", "effort", "n_jobs")
    settings = {key: value for key in keys if (value := getattr(options, key)) is not None}
    if options.functions:
        functions = name_list(options.functions)
        settings["pool"] = ufosym.Pool("all" if functions == ["all"] else functions)
    is_approximate = bool(options.tolerance or options.absolute_tolerance)
    result = ufosym.compress(formula, ranges, return_model=is_approximate, random_state=options.seed, **settings)
    if options.save is not None:
        ufosym.save(result, options.save)
    if options.to:
        print(getattr(ufosym, f"to_{options.to}")(result, **({"name": options.name} if options.name else {})).rstrip())
    elif is_approximate:
        unknown = result.target_names_ and sp.Symbol(result.target_names_[0])
        print(as_text(sp.Eq(unknown, result.expr_, evaluate=False) if unknown else result.expr_))
    else:
        print(as_text(result))
    if is_approximate:
        print(f"ufosym: {' '.join(result.export_notes())}", file=sys.stderr)
