"""A Dask preload that holds one worker between opening a file and writing to it, so that a trial can strike there.

The first worker to open a file whose mode and path match COVMODEL_TRIAL_FILE writes `held` in the folder
COVMODEL_TRIAL, and waits for `released`. It then writes `resumed`, and goes on as if nothing had happened.
"""

import builtins
import json
import os
import time
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path

FOLDER = Path(os.environ["COVMODEL_TRIAL"])
PATTERN = os.environ["COVMODEL_TRIAL_FILE"]


def dask_setup(worker):
    plain_open = builtins.open

    def open_and_hold(path, mode="r", *arguments, **options):
        file = plain_open(path, mode, *arguments, **options)
        if fnmatch(f"{mode} {path}", PATTERN):
            with suppress(FileExistsError):
                (FOLDER / "claimed").mkdir()
                hold(worker)
        return file

    builtins.open = open_and_hold


def hold(worker):
    held = {"ip": worker.ip, "job": os.environ.get("SLURM_JOB_ID")}
    (FOLDER / "claimed" / "held").write_text(json.dumps(held))
    (FOLDER / "claimed" / "held").rename(FOLDER / "held")
    while not (FOLDER / "released").exists():
        time.sleep(0.02)
    (FOLDER / "resumed").touch()
