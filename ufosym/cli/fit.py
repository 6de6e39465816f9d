"""`ufosym fit`: its options. `fitting` does the work, and loads only when the command runs."""

import argparse
from typing import Any

from ufosym.cli.compress import add_accuracy_options
from ufosym.cli.options import add_file_options, assignment
from ufosym.core.errors import SettingError

METHODS = {
    "ufo": "estimators.ufo.UFORegressor",
    "classic": "methods.ClassicUFORegressor",
    "epr": "methods.EPRRegressor",
    "kaizen": "methods.KaizenRegressor",
    "mars": "methods.MARSRegressor",
    "ffx": "methods.FFXRegressor",
    "rbf": "methods.RBFRegressor",
    "network": "networks.FunctionalNetworkRegressor",
    "fuzzy": "fuzzy.TakagiSugenoRegressor",
}
_EXAMPLES = """examples:
  ufosym fit data.csv --target period
  ufosym fit data.xlsx --target y --max-time 60 --save model.json
  ufosym fit data.csv --target rate --formula "a*dose/(b + dose)" --errors sigma
  ufosym fit data.csv --target force --unit force=N --unit mass=kg --unit speed=m/s --unit radius=m
  ufosym fit data.csv --target conc --groups Subject
  ufosym fit data.csv --target survived --classify
  ufosym fit data.csv --target visits --loss poisson
  ufosym fit data.csv --target y --guess "a*exp(-b*t)" --checkpoint search.json
  ufosym fit table.csv --target viscosity --tolerance 1e-3 --save model.json
  ufosym fit swing.csv --time seconds --order 2
  cat data.tsv | ufosym fit - --target y --method mars --json"""


def register(commands: Any) -> None:
    description = "Print the front of error against size, and the formula chosen from it."
    parser = commands.add_parser(
        "fit", help="find the formula behind a table", description=description, epilog=_EXAMPLES
    )
    parser.add_argument("file", help="CSV, TSV, a whitespace table, Excel or Parquet; - for standard input")
    many: dict[str, Any] = {"action": "extend", "nargs": 1, "default": []}

    columns = parser.add_argument_group("columns (repeat an option for several)")
    columns.add_argument("--target", metavar="NAME", help="what to predict; needed unless --time is given", **many)
    columns.add_argument("--input", metavar="NAME", help="use just these (default: every numeric column)", **many)
    columns.add_argument("--ignore", metavar="NAME", help="leave it out", **many)
    columns.add_argument("--categorical", metavar="NAME", help="its values are labels", **many)
    columns.add_argument("--groups", metavar="NAME", help="labels of subjects or batches that share one form")
    columns.add_argument("--weights", metavar="NAME", help="holds each row's weight")
    columns.add_argument("--errors", metavar="NAME", help="holds the target's standard deviations")

    classes = parser.add_argument_group("classes")
    classes.add_argument("--classify", action="store_true", help="the target holds classes (default: if it is text)")
    classes.add_argument("--trials", metavar="NAME", help="the target counts successes out of this column's trials")
    classes.add_argument("--class-weight", metavar="LABEL=WEIGHT", help="repeat for several, or give balanced", **many)

    model = parser.add_argument_group("the model")
    kind = model.add_mutually_exclusive_group()
    kind.add_argument("--method", choices=METHODS, metavar="NAME", help=f"{', '.join(METHODS)} (default: ufo)")
    kind.add_argument("--formula", metavar="TEXT", help="fit just its parameters: the names that are not columns")
    model.add_argument("--start", type=assignment, metavar="NAME=VALUE", help="for a parameter of --formula", **many)
    model.add_argument("--guess", metavar="TEXT", help="a formula to start the search from; repeat for several", **many)
    model.add_argument("--template", metavar="TEXT", help='an outer form, such as "f(T)*g(p) + c"')
    model.add_argument("--unit", type=assignment, metavar="NAME=UNIT", help="of a column or the target", **many)
    model.add_argument("--functions", metavar="F,G", help="the functions allowed, such as exp,log,sqrt, or all")
    model.add_argument("--function-cost", type=assignment, metavar="F=NODES", help="what a call counts as", **many)
    model.add_argument("--nesting", type=assignment, metavar="F:G=DEPTH", help="how deep G may nest inside F", **many)
    model.add_argument(
        "--loss", help='squared, relative, log, absolute, huber, poisson, max, or as in "abs(y - f)^1.5"'
    )
    model.add_argument("--quantile", type=float, metavar="SHARE", help="fit the curve with this share of rows below it")
    model.add_argument("--max-size", type=int, metavar="NODES", help="the largest formula")
    model.add_argument("--cv", type=int, metavar="FOLDS", help="choose from the front by cross-validation")
    model.add_argument("--validation", metavar="FILE", help="choose from the front by the error on this table")
    model.add_argument("--set", type=assignment, metavar="NAME=JSON", help="any other parameter of the method", **many)

    add_accuracy_options(parser)

    system = parser.add_argument_group(
        "differential equations",
        "Here --target names the states (default: every other numeric column), --input the measured inputs, and "
        "--groups the labels of trajectories.",
    )
    system.add_argument("--time", metavar="NAME", help="find how the states change with this column")
    system.add_argument("--order", type=int, choices=(1, 2), help="2 for positions whose velocities were not measured")
    system.add_argument("--explicit-time", action="store_true", help="let the equations depend on the time, t")
    system.add_argument("--rate", type=assignment, metavar="STATE=TEXT", help="fit just its parameters", **many)

    work = parser.add_argument_group("the search")
    work.add_argument("--seed", type=int, default=0, help="the same seed gives the same answer (default: 0)")
    work.add_argument("--effort", type=float, help="work to spend; 1 is about ten seconds of one core")
    work.add_argument("--max-time", type=float, metavar="SECONDS", help="search this long instead")
    work.add_argument("--jobs", type=int, metavar="N", help="threads (default: every core)")
    work.add_argument("--checkpoint", metavar="FILE", help="keep the search there, and resume from it if it exists")

    output = parser.add_argument_group("output")
    output.add_argument("--save", metavar="FILE", help="write the model, for `ufosym predict` and `ufosym export`")
    output.add_argument("--json", action="store_true", help="print JSON, with the key formula")
    add_file_options(parser)
    parser.set_defaults(run=run, refuse=parser.error)


def run(options: argparse.Namespace) -> None:
    if options.time is not None:
        from ufosym.cli import dynamics

        dynamics.fit(options)
        return
    if options.order or options.explicit_time or options.rate:
        raise SettingError("--order, --explicit-time and --rate need --time.")
    if not options.target:
        options.refuse("the following arguments are required: --target")
    from ufosym.cli import fitting

    fitting.run(
        options, METHODS[options.method or "ufo"] if options.formula is None else "estimators.formula.FormulaRegressor"
    )
