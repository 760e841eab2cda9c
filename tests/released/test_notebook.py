"""The summaries that Jupyter shows, and the example notebook."""

import re
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import nbformat
from nbclient import NotebookClient

from covmodel import Workspace, cohort_from_array
from tests.support.cohorts import Truth
from tests.support.reviewed import DOLLARS, MARKUP, NAMES, PLANTED, reviewed_result

NOTEBOOK = Path(__file__).parents[2] / "examples" / "step_by_step.ipynb"
SUMMARY_TAGS = {"table", "caption", "b", "tr", "th", "td", "span"}


def summary(thing):
    """Return the rows of the table that Jupyter shows, after checking that no name became markup."""
    table = ElementTree.fromstring(thing._repr_html_())
    assert {element.tag for element in table.iter()} <= SUMMARY_TAGS
    return {label.text: "".join(value.itertext()) for label, value in table.iter("tr")}


def test_summaries_of_a_cohort_and_a_workspace_are_short():
    truth = Truth({"1": 40}, len(NAMES))
    with cohort_from_array(truth.counts(), truth.targets, NAMES) as cohort:
        assert summary(cohort)["Samples"] == f"27: {', '.join(NAMES[:6])} and 21 more"
        assert summary(Workspace(cohort))["Sweeps"] == "0, not converged"


def test_a_results_summary_keeps_names_as_text():
    result = reviewed_result()
    samples = result.samples.copy()
    samples.loc[samples["sample"] == MARKUP, "status"] = "duplicate"
    shown = summary(replace(result, samples=samples, run=result.run | {"notes": [DOLLARS]}))
    assert shown["Failed"] == "s25 (noisy), s26 (empty)"
    assert shown["Flagged"] == f"{MARKUP} (duplicate)"
    assert shown["Note"] == DOLLARS
    assert sum(map(int, re.findall(r"\d+", shown["PASS calls"]))) == len(PLANTED)


def test_the_notebook_runs(tmp_path, monkeypatch):
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()

    outputs = []
    for cell in notebook.cells:
        outputs.extend(cell.get("outputs", []))
    shown = [output.get("data", {}) for output in outputs]
    assert sum("image/png" in data for data in shown) == 2
    tables = "".join(data.get("text/html", "") for data in shown)
    for title in ("Cohort", "Workspace", "Result"):
        assert f"<b>{title}</b>" in tables
    assert re.search(r"\d+, converged", tables)
    values = "".join(data.get("text/plain", "") for data in shown)
    assert values.count("://127.0.0.1:") == 2  # the two workers
    printed = "".join(output.get("text", "") for output in outputs)
    n_found, n_planted = map(int, re.search(r"Found (\d+) of (\d+)", printed).groups())
    assert n_found > 0.7 * n_planted
