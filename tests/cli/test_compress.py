import pytest
from scipy.special import digamma

from ufosym.cli import main

QUICK = ["--effort", "0.01", "--jobs", "1"]


def test_an_approximation_is_printed_saved_and_used(capsys, tmp_path):
    model, table = str(tmp_path / "psi.json"), tmp_path / "x.csv"
    assert main(["compress", "y = digamma(x)", "--range", "x=2:9", "--tolerance", "1e-4", "--save", model, *QUICK]) == 0
    printed = capsys.readouterr()
    assert printed.out.startswith("y = ") and "digamma" not in printed.out and "2 <= x <= 9" in printed.err
    table.write_text("x\n2\n7.5\n")
    assert main(["predict", model, str(table)]) == 0
    assert list(map(float, capsys.readouterr().out.split()[1:])) == pytest.approx(digamma([2, 7.5]), rel=1e-4)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [(["exp(x)", "--tolerance", "0.1"], "Give one for x"), (["exp(u)", "--range", "t=0:1"], "no symbol called 't'")],
)
def test_mistakes_are_named(arguments, words, capsys):
    assert main(["compress", *arguments]) == 1 and words in capsys.readouterr().err


def test_a_fit_shows_the_worst_errors_even_if_it_misses(capsys, tmp_path):
    table = tmp_path / "psi.csv"
    table.write_text("x,y\n" + "".join(f"{x},{digamma(x)}\n" for x in range(2, 40)))
    fit = ["fit", str(table), "--target", "y", *QUICK, "--tolerance"]
    assert main([*fit, "1e-3", "--cost", "constants"]) == 0
    assert "the tolerance is 0.001" in capsys.readouterr().out
    assert main([*fit, "1e-3", "--max-size", "3"]) == 1
    printed = capsys.readouterr()
    assert "max error" in printed.out and "The nearest" in printed.err
