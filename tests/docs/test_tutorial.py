"""The tutorial's commands run as they are written, and give what it says."""

import json
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

from covmodel.cli.commands import app

ROOT = Path(__file__).parents[2]
TUTORIAL = ROOT / "docs" / "tutorial.md"
# A block of commands, and the block of their output if one follows.
EXAMPLE = re.compile(r"```sh\n([^`]+)```(?:\n\n```text\n([^`]+)```)?")


def run(command, patch):
    """Return what a command prints. Python's run in this process, which saves their start-up."""
    program, *arguments = shlex.split(command)
    if program == "covmodel":
        outcome = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert outcome.exit_code == 0, outcome.output
        return outcome.stdout
    if program == "python":
        patch.setattr(sys, "argv", arguments)
        runpy.run_path(str(ROOT / arguments[0]), run_name="__main__")
        return ""
    if program == "cd":
        patch.chdir(arguments[0])
        return ""
    return subprocess.run(command, shell=True, check=True, capture_output=True, text=True).stdout


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    """Follow the tutorial in a new folder. Return its commands, each with what the page shows and what it printed."""
    steps = []
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("tutorial"))
        for commands, shown in EXAMPLE.findall(TUTORIAL.read_text(encoding="utf-8")):
            if commands.startswith("bcftools") and not shutil.which("bcftools"):
                continue
            printed = "".join(run(command, patch) for command in commands.splitlines())
            steps.append((commands, shown, printed))
        yield steps


def test_the_commands_print_what_is_shown(session):
    assert sum(bool(shown) for _, shown, _ in session) >= 3
    for commands, shown, printed in session:
        assert set(shown.splitlines()) <= set(printed.splitlines()), commands


@pytest.mark.usefixtures("session")
def test_the_call_is_as_the_review_describes_it():
    call = pd.read_csv("out/calls.tsv", sep="\t").iloc[0]
    assert call[["sample", "genes", "cn", "targets"]].tolist() == ["S07", "GENE12", 1, 3]
    assert call["ratio"] == pytest.approx(0.55, abs=0.006)
    assert call["quality"] > 60
    assert min(call["start_quality"], call["end_quality"]) > 30
    assert call["frequency"] == pytest.approx(1 / 24, abs=0.001)
    assert pd.isna(call["caution"])
    assert pd.read_csv("out/no_calls.tsv", sep="\t").empty


def test_the_relative_has_two_copies(session):
    printed = next(printed for commands, _, printed in session if "covmodel genotype" in commands)
    header, row = printed.splitlines()
    genotype = dict(zip(header.split("\t"), row.split("\t"), strict=True))
    assert genotype["cn"] == "2"
    assert float(genotype["quality"]) > 50


@pytest.mark.usefixtures("session")
def test_the_patients_report_is_as_described():
    genes = json.loads(Path("S07-report/report.json").read_text())["genes"]
    results = {gene["gene"]: gene["result"] for gene in genes}
    assert results == {"GENE12": "cnv_found", "GENE13": "incomplete", "BRCA1": "unknown_name"}
    assert genes[0]["calls"][0]["exons"] == ["2-4"]
