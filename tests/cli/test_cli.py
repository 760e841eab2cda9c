import errno
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

from covmodel import cli
from covmodel.cli import pipeline
from covmodel.cli.progress import PlainProgress
from covmodel.cli.run import parse_genome
from covmodel.cli.summary import summarize
from covmodel.simulate.cohort import simulate
from covmodel.simulate.files import SIMULATION_FILES, write_simulation
from covmodel.version import __version__

COVMODEL = [sys.executable, "-m", "covmodel"]


@pytest.fixture
def covmodel(tmp_path, monkeypatch, capsys):
    """Run the command line in this process, from an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda number, handler: None)
    for name in cli.THREAD_VARIABLES:
        monkeypatch.setenv(name, os.environ.get(name, "1"))

    def run(arguments):
        monkeypatch.setattr(sys, "argv", ["covmodel", *arguments.split()])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return SimpleNamespace(exit=stop.value.code, out=capsys.readouterr().out)

    return run


def test_help_loads_no_numerics():
    command = [sys.executable, "-X", "importtime", *COVMODEL[1:], "run", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "pandas", "numba", "dask"}


def test_version(covmodel):
    assert covmodel("--version").out == f"covmodel {__version__}\n"


@pytest.mark.parametrize(
    ("text", "genome"),
    [("grch37", "GRCh37"), ("HG19", "GRCh37"), ("b37", "GRCh37"), ("hg38", "GRCh38"), ("t2t", "CHM13")],
)
def test_genome_aliases(text, genome):
    assert parse_genome(text) == genome


@pytest.mark.parametrize("option", ["--genome mm10", "--threads 0", "--workers 0", "--device tpu"])
def test_bad_options_are_usage_errors(covmodel, option):
    assert covmodel(f"run counts.tsv -o out {option}").exit == 2


def test_simulate_is_repeatable_and_never_overwrites(covmodel):
    for out, seed in (("a", 3), ("b", 3), ("c", 4)):
        assert covmodel(f"simulate -o {out} --samples 4 --targets 90 --seed {seed}").exit == 0
    assert sorted(os.listdir("a")) == sorted(SIMULATION_FILES)
    assert pd.read_csv("a/counts.tsv.gz", sep="\t").shape == (90, 8)
    assert "not empty" in covmodel("simulate -o a --samples 5 --targets 90").exit
    a, b, c = (Path(out, "counts.tsv.gz").read_bytes() for out in "abc")
    assert a == b != c


def test_a_full_disk_is_one_message_and_leaves_nothing(covmodel, monkeypatch):
    def fill_disk(*args, **kwargs):
        raise OSError(errno.ENOSPC, "No space left on device", "targets.tsv")

    monkeypatch.setattr(pd.DataFrame, "to_csv", fill_disk)
    assert covmodel("simulate -o out --samples 4 --targets 90").exit == "error: targets.tsv: No space left on device"
    assert os.listdir() == []


def test_a_taken_destination_is_refused_before_any_work(covmodel, monkeypatch):
    monkeypatch.delattr(pipeline, "connect")
    Path("out").mkdir()
    Path("out/run.json").touch()
    assert "--overwrite" in covmodel("run counts.tsv -o out").exit
    assert "delete the input" in covmodel("run counts.tsv --samples out/samples.tsv -o out --overwrite").exit


def test_plain_progress_skips_quick_stages_and_repeats(capsys):
    progress = PlainProgress(clock=iter([0, 1, 4, 5, 9, 10]).__next__)
    for step in [("read", 1.0), ("fit", 0.2), ("fit", 0.25), ("fit", 0.29), ("fit", 0.5)]:
        progress(*step)
    assert capsys.readouterr().err == "[4 s] fit: 20%\n[10 s] fit: 50%\n"


def test_summary_counts_and_keeps_names_as_they_are():
    result = SimpleNamespace(
        calls=pd.DataFrame({"type": ["DEL", "DEL", "DUP", "DUP"], "filter": ["PASS", "PASS", "PASS", "weak"]}),
        samples=pd.DataFrame({"sample": ["[/bold]:smile:", *"abcdefgh"], "status": ["empty"] * 7 + ["PASS"] * 2}),
        targets=pd.DataFrame({"status": ["PASS", "no_reads"]}),
        notes=["EM did not converge."],
        run={"factors": 3},
    )
    text = summarize(result, Path("[red]out"))
    for part in ("2 of 9 PASS", "[/bold]:smile:: empty", "and 2 more", "1 of 2 PASS", "not converge", "[red]out"):
        assert part in text
    assert "3 PASS (2 DEL, 1 DUP), 1 filtered" in text


def test_run_writes_results_and_can_replace_them(covmodel):
    write_simulation(simulate(12, 300), Path("in"))
    command = "run in/counts.tsv.gz -o new/out --targets in/targets.tsv --samples in/samples.tsv --genome hg19"
    assert covmodel(command).exit == 0
    again = covmodel(f"{command} --overwrite --threads 1")
    assert again.exit == 0  # fails if a run writes a file that RESULT_NAMES lacks
    assert "new/out" in again.out
    assert sorted(os.listdir()) == ["in", "new"] and os.listdir("new") == ["out"]
    run = json.loads(Path("new/out/run.json").read_text())
    assert run["options"].items() >= {"genome": "GRCh37", "threads": 1, "counts": ["in/counts.tsv.gz"]}.items()
    assert "read" in run["seconds"]


def test_demo_finds_the_planted_events(covmodel):
    done = covmodel("demo")
    found, planted, others = map(int, re.search(r"Found (\d+) of (\d+) .*: (\d+)\.", done.out).groups())
    assert planted > 60 and found >= 0.85 * planted and others <= 0.1 * planted
    assert done.exit == 0 and os.listdir() == []


def test_bad_input_is_one_message_and_leaves_nothing(tmp_path):
    (tmp_path / "counts.tsv").write_text("contig\tstart\tend\ta\tb\tc\n1\t1\t99\t5\t6\t7\n1\t101\t199\t5\t-6\t7\n")
    done = subprocess.run([*COVMODEL, "run", "counts.tsv", "-o", "out"], cwd=tmp_path, capture_output=True, text=True)
    errors = [line for line in done.stderr.splitlines() if not line.startswith("[")]  # progress, on a slow machine
    assert done.returncode == 1 and len(errors) == 1
    assert errors[0].startswith("error: counts.tsv") and "line 3" in errors[0]
    assert os.listdir(tmp_path) == ["counts.tsv"]


# The process signals itself at its first report of progress, when its temporary files exist.
INTERRUPTED = """
import os, signal, sys
from covmodel.cli import main
from covmodel.cli import progress
number = int(sys.argv.pop(1))
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it ignored
once = [number]
progress.PlainProgress.__call__ = lambda *_: once and os.kill(os.getpid(), once.pop())
main()
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("command", ["simulate --samples 5 --targets 99", "run in/counts.tsv.gz"])
def test_an_interruption_leaves_nothing(tmp_path, command, number):
    write_simulation(simulate(12, 300), tmp_path / "in")
    arguments = [sys.executable, "-c", INTERRUPTED, str(number.value), *command.split(), "-o", "out"]
    done = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr.strip()) == (128 + number, "")
    assert os.listdir(tmp_path) == ["in"]
