"""The notebook that goes from three batches to a burden test."""

import re
import shutil
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOK = Path(__file__).parents[2] / "examples" / "biobank.ipynb"


@pytest.mark.skipif(not shutil.which("plink1.9"), reason="PLINK 1.9 is not installed")
def test_the_notebook_finds_its_planted_gene(tmp_path, monkeypatch):
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    printed = "".join(output.get("text", "") for cell in notebook.cells for output in cell.get("outputs", []))
    [gene] = re.findall(r"The planted gene is (\S+),", printed)
    assert f"First is {gene}.loss." in printed
