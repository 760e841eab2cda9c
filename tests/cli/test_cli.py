"""What all commands share: a quick start, exit statuses, one message for a fault, and no files left behind."""

import errno
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from covmodel.cli import pipeline
from covmodel.cli.run import parse_genome
from covmodel.io.lock import sole_writer
from covmodel.simulate.cohort import simulate
from covmodel.simulate.files import SIMULATION_FILES, write_simulation
from covmodel.version import __version__
from tests.support.commands import command, refusal, try_command


def test_help_loads_no_numerics():
    arguments = [sys.executable, "-X", "importtime", "-m", "covmodel", "run", "--help"]
    done = subprocess.run(arguments, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "pandas", "numba", "dask"}


def test_version():
    assert command("--version") == f"covmodel {__version__}\n"


@pytest.mark.parametrize(
    ("text", "genome"),
    [("grch37", "GRCh37"), ("HG19", "GRCh37"), ("b37", "GRCh37"), ("hg38", "GRCh38"), ("t2t", "CHM13")],
)
def test_genome_aliases(text, genome):
    assert parse_genome(text) == genome


@pytest.mark.parametrize(
    "line",
    [
        "run counts.tsv -o out --genome mm10",
        "run counts.tsv -o out --threads 0",
        "run counts.tsv -o out --workers 0",
        "run counts.tsv -o out --device tpu",
        "run counts.tsv -o out --model model",
        "call counts.tsv -o out",
        "call counts.tsv -o out --model model --half-life 9",
        "update counts.tsv -o out --model model --genome hg19",
    ],
)
def test_bad_options_are_usage_errors(line):
    assert try_command(line).status == 2


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("simulate -o out --samples 4", "Give either --targets"),
        ("simulate -o out --samples 4 --targets 90 --model model", "Give either --targets"),
        ("simulate -o out --samples 4 --tiled --model model", "Give either --targets"),
        ("genotype out 1-2", "'1-2' is not an interval"),
        ("validate counts.tsv --model model --replicates S1,S1", "two or more names"),
        ("plot out X --sample S1 -o x.gif", "not the name of a picture"),
    ],
)
def test_options_that_make_no_sense_are_refused(line, message):
    assert message in refusal(line)
    assert os.listdir() == []


def test_simulate_is_repeatable_and_never_overwrites():
    command("simulate -o first --samples 4 --targets 90 --seed 3")
    command("simulate -o same --samples 4 --targets 90 --seed 3")
    command("simulate -o other --samples 4 --targets 90 --seed 4")
    assert sorted(os.listdir("first")) == sorted(SIMULATION_FILES)
    assert pd.read_csv("first/counts.tsv.gz", sep="\t").shape == (90, 8)
    assert "not empty" in refusal("simulate -o first --samples 5 --targets 90")
    counts = Path("first/counts.tsv.gz").read_bytes()
    assert counts == Path("same/counts.tsv.gz").read_bytes()
    assert counts != Path("other/counts.tsv.gz").read_bytes()


def test_a_full_disk_is_one_message_and_leaves_nothing(monkeypatch):
    def fill_disk(simulation, folder, *settings):
        (folder / "counts.tsv.gz").touch()
        raise OSError(errno.ENOSPC, "No space left on device", "targets.tsv")

    monkeypatch.setattr("covmodel.simulate.files.write_simulation", fill_disk)
    assert refusal("simulate -o out --samples 4 --targets 90") == "error: targets.tsv: No space left on device"
    assert os.listdir() == []


def test_a_taken_destination_is_refused_before_any_work(monkeypatch):
    monkeypatch.delattr(pipeline.ClusterOptions, "connect")
    Path("out").mkdir()
    Path("out/run.json").touch()
    assert "--overwrite" in refusal("run counts.tsv -o out")
    assert "delete the input" in refusal("run counts.tsv --samples out/samples.tsv -o out --overwrite")
    Path("out/counted.tsv.gz").touch()
    Path("list.txt").write_text("out/counted.tsv.gz\n")
    assert "delete the input" in refusal("run list.txt -o out --overwrite")
    assert "delete the input" in refusal("run counts.tsv --regions out/counted.tsv.gz -o out --overwrite")


def test_a_second_run_leaves_the_first_ones_work_alone():
    checkpoint = Path("out.checkpoint/checkpoint.npz")
    checkpoint.parent.mkdir()
    checkpoint.touch()
    with sole_writer(Path("out")):
        for option in ("", "--resume", "--overwrite"):
            assert "Another covmodel job" in refusal(f"run counts.tsv -o out {option}")
    assert checkpoint.exists()
    assert os.listdir() == ["out.checkpoint"]


def test_run_writes_results_and_can_replace_them():
    write_simulation(simulate(12, 300), Path("in"))
    line = "run in/counts.tsv.gz -o new/out --targets in/targets.tsv --samples in/samples.tsv --genome hg19"
    command(line)
    printed = command(f"{line} --overwrite --threads 1")  # refused if a run writes a file that run.json does not list
    assert "new/out" in printed
    assert sorted(os.listdir()) == ["in", "new"]
    assert os.listdir("new") == ["out"]
    run = json.loads(Path("new/out/run.json").read_text())
    assert run["options"].items() >= {"genome": "GRCh37", "threads": 1, "counts": ["in/counts.tsv.gz"]}.items()
    assert "read" in run["seconds"]


def test_demo_finds_the_planted_events():
    figures = re.search(r"Found (\d+) of (\d+) .*: (\d+)\.", command("demo"))
    n_found, n_planted, n_others = map(int, figures.groups())
    assert n_planted > 60
    assert n_found >= 0.85 * n_planted
    assert n_others <= 0.1 * n_planted
    assert os.listdir() == []


def test_bad_input_is_one_message_and_leaves_nothing():
    Path("counts.tsv").write_text("contig\tstart\tend\ta\tb\tc\n1\t1\t99\t5\t6\t7\n1\t101\t199\t5\t-6\t7\n")
    arguments = [sys.executable, "-m", "covmodel", "run", "counts.tsv", "-o", "out"]
    done = subprocess.run(arguments, capture_output=True, text=True)
    (error,) = [line for line in done.stderr.splitlines() if not line.startswith("[")]  # progress, on a slow machine
    assert done.returncode == 1
    assert error.startswith("error: counts.tsv")
    assert "line 3" in error
    assert os.listdir() == ["counts.tsv"]


# The process signals itself at its first report of progress, when its temporary files exist.
INTERRUPTED = """
import os, signal, sys
from covmodel.cli import main, progress

unsent = [int(sys.argv[1])]

def send_signal(*_):
    if unsent:
        os.kill(os.getpid(), unsent.pop())

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it ignored
progress.PlainProgress.__call__ = send_signal
main(sys.argv[2:])
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("line", ["simulate --samples 5 --targets 99", "run in/counts.tsv.gz"])
def test_an_interruption_leaves_nothing(line, number):
    write_simulation(simulate(12, 300), Path("in"))
    arguments = [sys.executable, "-c", INTERRUPTED, str(number.value), *line.split(), "-o", "out"]
    done = subprocess.run(arguments, capture_output=True, text=True)
    assert done.returncode == 128 + number
    assert done.stderr.strip() == ""
    assert os.listdir() == ["in"]
