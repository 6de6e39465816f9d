import time

import IPython.display
import sympy as sp

from ufosym.estimators.progress import progress_bar
from ufosym.fitting import progress

FORMULA = 1.23456789 * sp.Symbol("x")


def run(show, monkeypatch):
    monkeypatch.setattr(progress, "_DELAY", 0.001)
    monkeypatch.setattr(progress, "_INTERVAL", 0.0)
    with progress_bar(show) as report:
        for fraction in (0.25, 0.5):
            time.sleep(0.01)
            report(fraction, lambda: FORMULA)


def test_it_is_silent_in_logs(monkeypatch, capsys):
    run(None, monkeypatch)
    assert capsys.readouterr() == ("", "")


def test_a_terminal_shows_the_best_formula(monkeypatch, capsys):
    run(True, monkeypatch)
    assert "1.235*x" in capsys.readouterr().err


def test_a_notebook_shows_it_typeset_and_then_clears_it(monkeypatch):
    shown = []

    class Handle:
        def __init__(self, bundle, **options):
            shown.append(bundle)

        update = __init__

    monkeypatch.setattr(progress, "_in_notebook", lambda: True)
    monkeypatch.setattr(IPython.display, "display", Handle)
    run(None, monkeypatch)
    assert shown[3] == {"text/latex": r"$\displaystyle 1.235 x$"} and 'value="0.500"' in shown[2]["text/html"]
    assert shown[4:] == [{"text/plain": ""}] * 2
