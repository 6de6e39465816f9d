import shutil
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

FOLDER = Path(__file__).parents[1] / "notebooks"
# What each notebook's story rests on.
EXPECTED = {
    "01-first-steps": r"\mathrm{period} = \frac{2 \, \pi",
    "02-noisy-data": "*excess*g*radius**2/",
    "03-simplify-and-expand": "2*sin(t/2)",
    "04-encode-and-decode": "3*s/(s + 2)",
    "05-functional-networks": "d = k(p(x) + q(y) + r(z))",
    "06-pipe-friction": r"\begin{array}",
    "07-to-c-and-fortran": "  20.00000000",
    "08-pendulum-to-fortran": "Fortran agrees with simulate: True",
    "09-property-table-to-fortran": "within 0.01% between the rows: True",
    "10-arm-and-double-pendulum": "*sin(q3)*sin(q5)",
    "11-groups": "a[batch]*s/(",
}


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_runs_and_gives_its_result(path):
    notebook = nbformat.read(path, as_version=4)
    if "gfortran" in path.read_text(encoding="utf-8") and not (shutil.which("gcc") and shutil.which("gfortran")):
        pytest.skip("needs compilers")
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": FOLDER}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    shown = "\n".join(text for output in outputs for text in (output.get("text", ""), *output.get("data", {}).values()))
    assert EXPECTED[path.stem] in shown
    assert "Warning" not in "".join(output["text"] for output in outputs if output.get("name") == "stderr")
