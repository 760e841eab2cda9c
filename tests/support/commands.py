"""Runs the command line inside the test's process, which saves the seconds that a new one takes to start."""

import gc
import io
import os
import shlex
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from unittest import mock

import pytest

from covmodel.cli import main


@dataclass(frozen=True)
class Outcome:
    """What a shell would see of a command."""

    status: int
    stdout: str
    stderr: str


def try_command(line):
    """Run `covmodel` with the arguments in `line`, and return its outcome. The process keeps its own settings."""
    stdout = io.TextIOWrapper(io.BytesIO(), encoding="utf-8", write_through=True)
    stderr = io.StringIO()
    with (
        mock.patch.dict(os.environ),
        mock.patch("signal.signal"),
        mock.patch.object(gc, "set_threshold"),
        redirect_stdout(stdout),
        redirect_stderr(stderr),
        pytest.raises(SystemExit) as stop,
    ):
        main(shlex.split(line))
    status = stop.value.code
    if isinstance(status, str):  # Python prints such a status, and exits with 1
        stderr.write(f"{status}\n")
        status = 1
    return Outcome(status=status, stdout=stdout.buffer.getvalue().decode(), stderr=stderr.getvalue())


def command(line):
    """Run a command that must succeed, and return what it prints."""
    outcome = try_command(line)
    assert outcome.status == 0, outcome.stderr
    return outcome.stdout


def refusal(line):
    """Run a command that must refuse its input, and return its message."""
    outcome = try_command(line)
    assert outcome.status == 1, outcome
    return outcome.stderr.splitlines()[-1]  # progress may come first, on a slow machine
