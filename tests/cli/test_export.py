import io

import pytest
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler

from ufosym import parse, save
from ufosym.cli import main


@pytest.mark.parametrize(
    ("options", "part"),
    [
        (["--to", "c", "--name", "g", "--args", "y,x", "--gradient"], "void g_gradient(double y, double x"),
        (["--to", "fortran", "--bind-c"], 'bind(c, name="f")'),
        (["--to", "python"], "def f(x, y):"),
        (["--to", "latex", "--digits", "2"], "1.2 x y"),
        (["--to", "excel", "--cells", "C1,D1"], "=1.234*(C1*D1)"),
    ],
)
def test_each_language(capsys, options, part):
    assert main(["export", "1.234*x*y", *options]) == 0
    assert part in capsys.readouterr().out


def test_a_saved_file(capsys, tmp_path):
    save(parse("x/3"), tmp_path / "law.json")
    assert main(["export", str(tmp_path / "law.json"), "--to", "c"]) == 0
    assert "return x / 3.0;" in capsys.readouterr().out


def test_a_saved_pipeline(capsys, tmp_path):
    save(make_pipeline(MaxAbsScaler(), Ridge()).fit([[1], [2]], [1, 3]), tmp_path / "model.json")
    assert main(["export", str(tmp_path / "model.json"), "--to", "c"]) == 0
    assert "double f(double x0)" in capsys.readouterr().out


def test_text_is_read_as_by_the_other_commands(capsys, monkeypatch):
    assert main(["export", "-x^2", "--to", "excel"]) == 0
    monkeypatch.setattr("sys.stdin", io.StringIO("x.^2\n"))
    assert main(["export", "-", "--dialect", "matlab", "--to", "excel"]) == 0
    assert capsys.readouterr().out == "=-POWER(A2,2)\n=POWER(A2,2)\n"


def test_a_setting_of_another_language_is_refused(capsys):
    assert main(["export", "x", "--to", "latex", "--verify"]) == 1
    assert "verify" in capsys.readouterr().err


def test_derivatives_by_some_arguments(capsys):
    assert main(["export", "a*x^2*y", "--to", "python", "--hessian", "--by", "x,y", "--sparse"]) == 0
    exec(capsys.readouterr().out, names := {})
    assert names["f_hessian"](2, 3, 5) == (20, 12, 12) and "f_gradient" not in names
