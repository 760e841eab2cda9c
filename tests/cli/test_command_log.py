"""OUT/run.log holds the whole command, and --verbose shows it."""

import logging
import warnings
from pathlib import Path
from threading import Thread

import numpy as np
import pytest

from covmodel.cli import pipeline
from covmodel.simulate.cohort import simulate
from covmodel.simulate.files import write_simulation
from covmodel.version import __version__
from tests.support.commands import command, try_command


@pytest.fixture(autouse=True)
def counts(empty_folder):
    write_simulation(simulate(12, 300), Path("my data"))


def test_the_log_follows_the_command_from_its_start():
    outcome = try_command("run 'my data/counts.tsv.gz' -o out --threads 1")
    log = Path("out/run.log").read_text()
    assert log.splitlines()[0].endswith("Command: covmodel run 'my data/counts.tsv.gz' -o out --threads 1")
    stages = [
        f"covmodel {__version__}",
        f"numpy {np.__version__}",
        "Read counts from",
        "Sweep 1",
        "PASS calls",
        "to out",
    ]
    places = [log.index(stage) for stage in stages]
    assert places == sorted(places)
    assert "Sweep" not in outcome.stderr


def test_verbose_shows_the_log_and_leaves_logging_as_it_was():
    logger = logging.getLogger("covmodel")
    handlers = list(logger.handlers)
    outcome = try_command("run 'my data/counts.tsv.gz' -o out -v")
    assert outcome.status == 0
    for line in Path("out/run.log").read_text().splitlines():
        untimed = line.split(maxsplit=2)[-1]
        assert untimed in outcome.stderr
    assert "Sweep" not in outcome.stdout
    assert logger.handlers == handlers
    assert logger.level == logging.NOTSET


def test_verbose_shows_how_far_a_failed_run_came():
    outcome = try_command("run absent.tsv -o out --verbose")
    assert outcome.status == 1
    assert "Command: covmodel run absent.tsv" in outcome.stderr


def test_a_second_command_has_a_log_of_its_own():
    command("run 'my data/counts.tsv.gz' -o first")
    command("call 'my data/counts.tsv.gz' --model first/model -o second")
    log = Path("second/run.log").read_text()
    assert log.count("Command:") == 1
    assert "Opened first/model" in log


def test_a_warning_from_any_thread_is_logged_and_still_shown(monkeypatch):
    def warn_in_a_thread(options):
        thread = Thread(target=warnings.warn, args=["Something is odd.", RuntimeWarning])
        thread.start()
        thread.join()

    monkeypatch.setattr(pipeline, "_check_checkpoint", warn_in_a_thread)
    with pytest.warns(RuntimeWarning, match="Something is odd"):
        command("run 'my data/counts.tsv.gz' -o out")
    assert "WARNING RuntimeWarning: Something is odd." in Path("out/run.log").read_text()
