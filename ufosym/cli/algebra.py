"""`ufosym simplify`, `expand`, `encode` and `decode`."""

import argparse
from typing import Any

import ufosym
from ufosym.cli.options import add_formula_options, read_formula

_HELP = {
    "simplify": "shorten a formula or an equation",
    "expand": "multiply out products, powers, logarithms and sums of angles",
    "encode": "rewrite a formula as a long one of the same value",
    "decode": "find the simple form of a long formula",
}
_EXAMPLES = """examples:
  ufosym simplify "sqrt(x^2)*y/x" --range x=1:5
  ufosym expand "=(A1+1)^2" --dialect excel
  ufosym encode "1/x" --size 60 --range x=0.2:0.8 | ufosym decode -"""


def register(commands: Any) -> None:
    for name, summary in _HELP.items():
        parser = commands.add_parser(name, help=summary, description=f"{summary.capitalize()}.", epilog=_EXAMPLES)
        add_formula_options(parser, "the text", "once for each symbol")
        parser.add_argument("--latex", action="store_true", help="print LaTeX")
        if name == "simplify":
            parser.add_argument("--steps", action="store_true", help="print the derivation, rule by rule")
            parser.add_argument("--effort", type=float, default=1.0, help="scales the search's budget (default: 1)")
            parser.add_argument("--measure", choices=["nodes", "operations"], default="nodes", help="what to minimise")
        if name == "encode":
            parser.add_argument("--size", type=int, default=100, help="nodes to aim for (default: 100)")
            parser.add_argument("--seed", type=int, default=0, help="each gives another form (default: 0)")
        parser.set_defaults(run=run, operation=name)


def run(options: argparse.Namespace) -> None:
    from ufosym.core.display import latex
    from ufosym.syntax.printing import as_text

    formula, ranges = read_formula(options), dict(options.range)
    settings = {"size": options.size, "random_state": options.seed} if options.operation == "encode" else {}
    if options.operation == "simplify":
        settings = {"steps": options.steps, "effort": options.effort, "measure": options.measure}
    result = getattr(ufosym, options.operation)(formula, ranges=ranges or None, **settings)
    print(result if settings.get("steps") else latex(result, digits=17) if options.latex else as_text(result))
