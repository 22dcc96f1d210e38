import shutil
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import afa

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.mark.slow
def test_the_notebook_runs_shows_its_results_and_saves_an_adaptive_policy(tmp_path):
    shutil.copy(EXAMPLES / "make_example.py", tmp_path)
    notebook = nbformat.read(EXAMPLES / "walkthrough.ipynb", as_version=4)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    shown = [output.data for output in outputs if "data" in output]
    assert sum("image/png" in data for data in shown) == 1
    pages = "".join(data.get("text/html", "") for data in shown)
    assert "(this one)" in pages and "complaint = cough" in pages
    warnings = "".join(output.text for output in outputs if output.get("name") == "stderr")
    assert "'crp'" in warnings  # as the notebook tells
    assert all("'crp'" in line or "`alerts`" in line for line in warnings.splitlines())
    assert "admit for" in "".join(output.get("text", "") for output in outputs)
    assert afa.load(tmp_path / "walkthrough-policy").name not in ("fixed_list", "stopped_list")
