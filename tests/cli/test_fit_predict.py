import io
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ufosym
from ufosym.cli import main
from ufosym.cli.fit import METHODS

EXAMPLE = str(Path(__file__).parents[2] / "examples" / "pendulum.csv")
QUICK = ("--effort", "0.05", "--jobs", "1")
LINE = "x,y,sigma,note\n1,2.1,0.1,a\n2,3.9,0.2,b\n3,6.2,0.1,a\n4,7.8,0.4,b\n"


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("line.csv").write_text(LINE)

    def run(*arguments, status=0):
        try:
            result = main(arguments)
        except SystemExit as exit:
            result = exit.code
        out, err = capsys.readouterr()
        assert result == status, err
        return out, err

    return run


def test_fit_save_predict_and_export_the_example(run):
    out, _ = run("fit", EXAMPLE, "--target", "PERIOD", "--save", "model.json", *QUICK)
    found = ufosym.parse(out.splitlines()[-1].removeprefix("period = "))
    assert float(found.subs({"length": 2, "gravity": 8})) == pytest.approx(np.pi, rel=1e-15)
    Path("new.csv").write_text("Gravity;Length\n8;2\n9,0;\n-1;1\n4;0,25\n")
    out, err = run("predict", "model.json", "new.csv", "--skip-missing")
    values = pd.read_csv(io.StringIO(out))["period"]
    np.testing.assert_allclose(values, [np.pi, np.nan, np.nan, np.pi / 2], rtol=1e-15)
    assert "'length' in row 3" in err and "no real value in these rows: 4" in err
    assert "double f(double length, double gravity, double mass)" in run("export", "model.json", "--to", "c")[0]


def test_json_from_standard_input_quotes_awkward_names(run, monkeypatch):
    table = "flow (l/s)\ty\n" + "".join(f"{k}\t{3 * k * k}\n" for k in range(1, 20))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(table.encode())))
    result = json.loads(run("fit", "-", "--target", "y", "--json", *QUICK)[0])
    assert result["formula"] == "3*`flow (l/s)`**2" and result["formula"] in [row["expr"] for row in result["front"]]


@pytest.mark.parametrize(("option", "power"), [("--errors", -2), ("--weights", 1)])
def test_a_typed_formula_is_weighted_least_squares(run, option, power):
    out, _ = run("fit", "line.csv", "--target", "y", "--formula", "a*x", option, "sigma", "--start", "a=1", "--json")
    x, y, sigma, _ = pd.read_csv("line.csv").T.to_numpy()
    slope = sum(sigma**power * x * y) / sum(sigma**power * x * x)
    assert json.loads(out)["parameters"]["a"]["value"] == pytest.approx(slope)


def test_a_column_in_another_case_does_not_become_a_parameter(run):
    out, _ = run("fit", "line.csv", "--target", "y", "--formula", "a*x + b*Sigma", "--json")
    assert list(json.loads(out)["parameters"]) == ["a", "b"]


def test_text_columns_are_reported_or_used_as_categories(run):
    assert "'note' holds text, and is used as categories" in run("fit", "line.csv", "--target", "y", *QUICK)[1]
    assert "Left out column 'note', which holds text" in run("fit", "line.csv", "--target", "y", "--method", "mars")[1]
    out, _ = run("fit", "line.csv", "--target", "y", "--formula", "a*x+b*note", "--categorical", "note", "--save", "m")
    assert "note: 0 is a, 1 is b" in out
    run("predict", "m", "line.csv", "--interval", "0.9", "-o", "out.csv")
    table = pd.read_csv("out.csv")
    np.testing.assert_allclose(table["y"], ufosym.load("m").predict(pd.read_csv("line.csv")[["x", "note"]]))
    assert (table["y_low"] < table["y"]).all() and (table["y"] < table["y_high"]).all()


@pytest.mark.parametrize(
    "options", [("--groups", "Batch", "--validation", "batches.csv", *QUICK), ("--formula", "a[batch]*x")]
)
def test_groups(run, options):
    rows = [f"{x},{batch},{slope * x}" for batch, slope in ((7, 2.5), (9, 4.25)) for x in range(1, 9)]
    Path("batches.csv").write_text("\n".join(["x,batch,y", *rows]))
    out, _ = run("fit", "batches.csv", "--target", "y", "--save", "m", *options)
    assert out.splitlines()[-1] == "y = a[batch]*x" and "Constants by batch" in out
    Path("new.csv").write_text("x,batch\n2,9\n2,8\n")
    assert list(map(float, run("predict", "m", "new.csv")[0].split()[1:])) == pytest.approx([8.5, 6.75])


def test_a_model_from_arrays_reads_a_table_with_no_header(run):
    ufosym.save(ufosym.FormulaRegressor("a*x0 + x1").fit([[1, 1], [2, 1], [3, 0]], [3, 5, 6]), "m")
    Path("bare.txt").write_text("1 10\n2 20\n")
    assert [float(line) for line in run("predict", "m", "bare.txt")[0].split()[1:]] == pytest.approx([12, 24])


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ("id,a,b\ns1,,\ns2,1,2\ns3,3,4\n", [None, 2, 12]),
        ("a,b\n1,2\n,\n\n3,4\n\n", [2, None, None, 12]),
        ("a,b\nm,kg\n1,2\n# second run\n3,4\n", [None, 2, None, 12]),
        ("id,a,b\n# 1,1,2\n# 2,3,4\nx,5,6\n", [2, 12, 30]),
        ("id,a,b\nx,1,2\ny,3,4\nTotal,4,6\n", [2, 12, None]),
        ("| a | b |\n|---|---|\n| 1 | 2 |\n", [2]),
    ],
)
def test_each_prediction_stands_on_the_line_of_its_row(run, table, expected):
    inputs = pd.DataFrame({"a": [1.0, 2.0], "b": [3.0, 4.0]})
    ufosym.save(ufosym.FormulaRegressor("c*a*b", bounds={"c": (1, 1)}).fit(inputs, [3, 8]), "m")
    Path("new.csv").write_text(table)
    lines = run("predict", "m", "new.csv")[0].splitlines()[1:]
    assert [None if line == '""' else float(line) for line in lines] == expected


def test_a_name_stays_text_in_a_spreadsheet(run):
    Path("odd.csv").write_text("x,=1+1\n1,-2\n2,-4\n")
    run("fit", "odd.csv", "--target", "=1+1", "--formula", "a*x", "--save", "m")
    assert run("predict", "m", "odd.csv")[0].split()[:2] == ["'=1+1", "-2"]


@pytest.mark.parametrize("method", sorted(METHODS.keys() - {"ufo"}))
def test_every_method(run, method):
    x = np.linspace(1, 2, 30)
    pd.DataFrame({"x": x, "y": 1 + x**2}).to_csv("curve.csv", index=False)
    out, _ = run("fit", "curve.csv", "--target", "y", "--method", method, "--save", "m")
    assert "30 rows" in out
    predictions = [float(line) for line in run("predict", "m", "curve.csv")[0].split()[1:]]
    assert METHODS[method].endswith(type(ufosym.load("m")).__name__) and np.corrcoef(predictions, x**2)[0, 1] > 0.99


def test_a_hybrid_predicts(run):
    table = pd.read_csv("line.csv")
    model = ufosym.methods.hybrid("ulr", 1, effort=0.01, random_state=0).fit(table[["x"]], table["y"])
    ufosym.save(model, "m")
    assert run("predict", "m", "line.csv")[0].split() == ["y", *map(repr, model.predict(table[["x"]]).tolist())]


def test_guesses_units_and_a_checkpoint_reach_the_search(run):
    units = [word for unit in ("length=m", "gravity=m/s^2", "mass=kg", "Period=s") for word in ("--unit", unit)]
    extras = ("--guess", "a*length^b", "--checkpoint", "search.json", "--functions", "sqrt,exp", "--save", "m")
    first = run("fit", EXAMPLE, "--target", "period", *units, *extras, *QUICK)[0]
    model = ufosym.load("m")
    assert model.guesses == ["a*length^b"] and model.units["period"] == "s" and Path("search.json").exists()
    resumed = run("fit", EXAMPLE, "--target", "period", *units, *extras, *QUICK)[0]
    assert resumed.splitlines()[-1] == first.splitlines()[-1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit absent.csv --target y", "absent.csv: No such file"),
        ("fit line.csv --target sigm", "Did you mean 'sigma'?"),
        ("fit line.csv --target note --method mars", "holds 'a' in row 2"),
        ("fit line.csv --target y --formula a*(x", "column"),
        ("fit line.csv --target y --formula a*z", "none of the input columns"),
        ("fit line.csv --target y --formula a*x --guess x", "takes no --guess"),
        ("fit line.csv --target y --input y", "cannot be an input"),
        ("fit line.csv --target y --ignore x --ignore sigma --ignore note", "No column is left"),
        ("fit line.csv --target y --input x --effort -1", "effort must be"),
        ("fit line.csv --target y --set efort=1", "Did you mean 'effort'?"),
        ("fit line.csv --target y --save ./line.csv", "would overwrite"),
        ("fit line.csv --target y --save absent/model.json", "does not exist"),
        ("fit line.csv --target y --encoding klingon", "klingon"),
        ("predict line.csv line.csv", "not a ufosym model"),
    ],
)
def test_an_error_is_one_line(run, arguments, message):
    out, err = run(*arguments.split(), status=1)
    assert out == "" and err.count("\n") == 1 and message in err
    assert Path("line.csv").read_text() == LINE


def test_a_mistake_in_the_options_is_one_line(run):
    assert run("fit", "line.csv", status=2)[1].count("\n") == 1


@pytest.mark.parametrize("command", [(), ("fit",), ("predict",)])
def test_help_has_examples(run, command):
    assert "examples:\n  ufosym " in run(*command, "--help")[0]


def test_help_imports_nothing_heavy():
    code = "import sys, ufosym.cli as c; c._parser().format_help(); print({'numpy', 'sympy'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


def test_any_name_prints_in_any_locale():
    command = [sys.executable, "-c", "from ufosym.cli import main; main()", "simplify", "θ + θ"]
    output = subprocess.run(command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "ascii"}).stdout
    assert output.decode().strip() == "2*θ"


def test_classes_from_text_from_numbers_and_from_trials(run):
    x = np.arange(60) / 10
    is_high = x + np.cos(np.arange(60.0) ** 2) > 3
    table = pd.DataFrame({"x": x, "kind": np.where(is_high, "=high", "low"), "flag": is_high * 1, "n": 2})
    table.to_csv("kinds.csv", index=False)
    quick = ("kinds.csv", "--input", "x", "--effort", "0.005", "--jobs", "1")
    out, err = run("fit", *quick, "--target", "kind", "--save", "model.json")
    assert "as classes" in err and "log loss" in out and out.splitlines()[-1].startswith("log_odds = ")
    found = pd.read_csv(io.StringIO(run("predict", "model.json", "kinds.csv", "--interval", "0.9")[0]))
    assert found["kind"][[0, 59]].tolist() == ["low", "'=high"] and (found["p_low_low"] < found["p_low"]).all()
    np.testing.assert_allclose(found["p_low"], ufosym.load("model.json").predict_proba(table)[:, 1])
    report = json.loads(run("fit", *quick, "--target", "flag", "--class-weight", "1=2", "--json")[0])
    assert report["classes"] == ["0", "1"] and report["accuracy"] > 0.8
    run("fit", *quick, "--target", "flag", "--trials", "n", "--save", "model.json")
    assert ufosym.load("model.json").class_prior_[1] == pytest.approx(is_high.mean() / 2)


def test_a_quantile_and_the_limits_of_a_pool_reach_the_model(run):
    limits = ("--function-cost", "sin=4", "--nesting", "sin:cos=0", "--quantile", "0.8", "--save", "model.json")
    run("fit", "line.csv", "--target", "y", "--input", "x", "--effort", "0.002", "--jobs", "1", *limits)
    model = ufosym.load("model.json")
    assert (model.quantile, model.pool.costs, model.pool.nesting) == (0.8, {"sin": 4}, {"sin": {"cos": 0}})
