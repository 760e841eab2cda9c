"""The summaries that Jupyter shows, and the example notebook."""

import re
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import nbformat
import numpy as np
from nbclient import NotebookClient

from covmodel import Workspace, cohort_from_array
from tests.support.cohorts import Truth
from tests.support.reviewed import DOLLARS, MARKUP, NAMES, PLANTED, reviewed_result

NOTEBOOK = Path(__file__).parents[2] / "examples" / "step_by_step.ipynb"


def summary(thing):
    table = ElementTree.fromstring(thing._repr_html_())
    assert {element.tag for element in table.iter()} <= {"table", "caption", "b", "tr", "th", "td", "span"}
    return {row[0].text: "".join(row[1].itertext()) for row in table.iter("tr")}


def test_summaries_are_short_and_keep_names_as_text():
    truth = Truth({"1": 40}, len(NAMES))
    with cohort_from_array(truth.counts(), truth.targets, NAMES) as cohort:
        assert summary(cohort)["Samples"] == f"27: {', '.join(NAMES[:6])} and 21 more"
        assert summary(Workspace(cohort))["Sweeps"] == "0, not converged"
    result = reviewed_result()
    status = np.where(result.samples["sample"] == MARKUP, "duplicate", result.samples["status"])
    shown = summary(
        replace(result, samples=result.samples.assign(status=status), run=result.run | {"notes": [DOLLARS]})
    )
    assert shown["Failed"] == "s25 (noisy), s26 (empty)" and shown["Flagged"] == f"{MARKUP} (duplicate)"
    assert shown["Note"] == DOLLARS
    assert sum(map(int, re.findall(r"\d+", shown["PASS calls"]))) == len(PLANTED)


def test_the_notebook_runs(tmp_path, monkeypatch):
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    shown = [output.get("data", {}) for output in outputs]
    assert sum("image/png" in data for data in shown) == 2
    tables = "".join(data.get("text/html", "") for data in shown)
    assert all(f"<b>{title}</b>" in tables for title in ("Cohort", "Workspace", "Result"))
    assert re.search(r"\d+, converged", tables)
    assert sum(data.get("text/plain", "").count("://127.0.0.1:") for data in shown) == 2
    found, planted = map(int, re.search(r"Found (\d+) of (\d+)", "".join(o.get("text", "") for o in outputs)).groups())
    assert found > 0.7 * planted
