"""A run's log holds that run's messages, and leaves the caller's logging as it was."""

import logging
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

from covmodel import Result
from covmodel.core.log import RunLog, get_logger, warn_at_once
from tests.support.cohorts import Truth


def test_a_saved_result_has_its_log_and_the_callers_handlers_get_only_warnings(tmp_path, caplog):
    truth = Truth(n_samples=10)
    counts = truth.counts()
    counts[:, 3] = 0
    truth.run(counts).save(tmp_path / "out")
    log = (tmp_path / "out" / "run.log").read_text()
    assert "Sweep 8, on 800 targets" in log
    assert "Sample 's3' has the status empty." in log
    assert Result.load(tmp_path / "out").log == log
    assert {record.levelno for record in caplog.records} == {logging.WARNING}


def test_the_caller_can_ask_for_every_message(caplog):
    with caplog.at_level(logging.INFO, logger="covmodel"):
        get_logger("covmodel.example").info("Read %d files.", 3)
    assert caplog.messages == ["Read 3 files."]


def test_an_urgent_warning_is_printed_only_if_no_handler_shows_it(caplog, capsys, monkeypatch):
    logger = get_logger("covmodel.example")
    warn_at_once(logger, "Logged.")
    with monkeypatch.context() as patch:
        patch.setattr(logging.getLogger(), "handlers", [])
        warn_at_once(logger, "Printed.")
    assert caplog.messages == ["Logged."]
    assert capsys.readouterr().err == "Printed.\n"


def test_runs_in_two_threads_keep_their_logs_apart():
    both_recording = Barrier(2)

    def run(name):
        with RunLog().recording() as log:
            both_recording.wait()
            get_logger("covmodel.example").info("Patient %s", name)
            both_recording.wait()
        return log.text

    with ThreadPoolExecutor(2) as threads:
        first, second = threads.map(run, "AB")
    assert [line[-9:] for line in first.splitlines()] == ["Patient A"]
    assert [line[-9:] for line in second.splitlines()] == ["Patient B"]
