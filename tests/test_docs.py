import inspect
import os
import re
import shlex
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

from ufosym.cli import main

ROOT = Path(__file__).parents[1]
PAGES = sorted((ROOT / "docs").glob("*.md"))


@pytest.mark.parametrize("package", ["", ".methods", ".networks", ".fuzzy", ".plot", ".convert", ".algebra"])
def test_the_reference_lists_every_public_name(package):
    module, reference = import_module(f"ufosym{package}"), (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    names = {name for name in module.__all__ if not inspect.ismodule(getattr(module, name))}
    assert names <= set(re.findall(r"^\| `(\w+)", reference, re.MULTILINE))


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [page.name for page in PAGES if f"(docs/{page.name})" not in readme] == []


@pytest.mark.skipif(not shutil.which("gfortran"), reason="needs gfortran")
def test_the_tutorial_ends_in_a_fortran_program(tmp_path):
    blocks = re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs" / "tutorial.md").read_text(encoding="utf-8"), re.DOTALL)
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (tmp_path / "main.f90").write_text(dict(blocks)["fortran"])
    script = "".join(text for language, text in blocks if language == "sh")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.stdout.endswith(dict(blocks)["text"]), done.stderr


def test_the_opening_commands_of_the_command_line(tmp_path, monkeypatch, capsys):
    page = (ROOT / "docs" / "command-line.md").read_text(encoding="utf-8")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    for line in re.search(r"```sh\n(.*?)```", page, re.DOTALL)[1].splitlines():
        assert not main(shlex.split(line)[1:])
    printed = capsys.readouterr().out
    assert "period = 2*pi*sqrt(length)/sqrt(gravity)" in printed and "end module" in printed
    assert printed.endswith("x - 1\n") and (tmp_path / "predictions.csv").exists()
