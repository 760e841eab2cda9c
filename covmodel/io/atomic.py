"""Output folders that appear whole or not at all, and never at the cost of a user's files."""

import hashlib
import json
import os
import re
import stat
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from covmodel.core.access import copy_access
from covmodel.errors import CovmodelError
from covmodel.io.checksums import CHUNK, checksum, entries

RUN_NAME = "run.json"  # a folder that holds it is taken for a result
LOG_NAME = "run.log"
VCF_NAME = "calls.vcf.gz"
MULTIQC_NAME = "covmodel_mqc.json"
COUNTED_NAME = "counted.tsv.gz"
EVIDENCE_ARRAYS = [f"evidence/{name}" for name in ("counts", "log_expected", "log_dispersion", "power")]
RESULT_FOLDER = re.compile(
    "|".join(["model", "evidence", *EVIDENCE_ARRAYS, "evidence/alleles", r"evidence/genotypes_\d+"])
)
# A result lists its files in run.json. One of format 1 does not, and has these.
FORMAT_1_FILES = (
    VCF_NAME,
    f"{VCF_NAME}.tbi",
    f"{VCF_NAME}.csi",
    MULTIQC_NAME,
    "blind_spots.tsv",
    "calls.tsv",
    "exons.tsv",
    "factors.tsv",
    "genotypes.tsv",
    "ploidy.tsv",
    "report.html",
    "samples.tsv",
    "sites.tsv",
    "targets.tsv",
    "model/arrays.npz",
    "model/model.json",
    "evidence/baseline.npz",
    "evidence/zarr.json",
    *(f"{array}/zarr.json" for array in EVIDENCE_ARRAYS),
)
PRIVATE_PREFIX = ".covmodel-"  # of the hidden folder in which an output is written
FOREIGN_NAMES_SHOWN = 3  # by judgement: enough to know the files by, in a message of one line


def existing_parent(out: str | Path) -> Path:
    """Return the nearest folder above `out` that exists.

    It is on the file system that `out` will be on, and so the place for its temporary files.
    """
    path = Path(out).resolve()
    for parent in path.parents:
        if parent.exists():
            return parent
    return path


def check_destination(out: str | Path, overwrite: bool = False, inputs: Iterable[str | Path] = ()) -> None:
    """Refuse, before any work, an output folder that cannot be written or whose replacement would lose something.

    Parameters
    ----------
    out
        The folder to be written.
    overwrite
        Whether it may replace an earlier result.
    inputs
        The files that the run reads. A result that holds one of them is not replaced.

    Raises
    ------
    CovmodelError
        If `out` cannot be used. The message says why.
    """
    path = Path(out).resolve()
    if path.exists():
        if not path.is_dir():
            raise CovmodelError(f"{out} is a file, and the output is a folder. Choose another name.")
        if path == Path.cwd() or os.path.ismount(path):
            what = "the current folder" if path == Path.cwd() else "a mount point"
            raise CovmodelError(f"{out} is {what}, which cannot be replaced. Name a new folder inside it.")
        if not os.access(path, os.W_OK):
            raise CovmodelError(f"{out} is write-protected. Choose a place that you can write to.")
        if any(path.iterdir()):
            _check_replaceable(Path(out), overwrite, inputs)
    parent = existing_parent(out)
    try:
        # Permission bits do not tell of read-only mounts or quotas, so try it.
        TemporaryDirectory(dir=parent, prefix=PRIVATE_PREFIX).cleanup()
    except OSError as error:
        raise CovmodelError(
            f"Cannot create {out} in {parent}: {error.strerror}. Choose a place that you can write to."
        ) from None


def require_new_folder(out: Path) -> None:
    """Refuse an output folder that holds anything, or that cannot be written."""
    if out.is_dir() and any(out.iterdir()):
        raise CovmodelError(f"{out} is not empty. Choose a new or empty folder.")
    check_destination(out)


def _check_replaceable(out: Path, overwrite: bool, inputs: Iterable[str | Path]) -> None:
    """Refuse to replace a folder, unless it is only a result and the user asked for that."""
    if not (out / RUN_NAME).is_file():
        raise CovmodelError(f"{out} is not empty, and is not a covmodel result. Choose a new or empty folder.")
    if not overwrite:
        raise CovmodelError(
            f"{out} holds earlier results. Choose another folder, or replace them with `covmodel run --overwrite` "
            "(in Python, overwrite=True)."
        )
    folder = out.resolve()
    for path in inputs:
        if Path(path).resolve().is_relative_to(folder):
            raise CovmodelError(f"Overwriting {out} would delete the input {path}. Move it, or choose another folder.")
    try:
        run = json.loads((out / RUN_NAME).read_bytes())
        foreign = _foreign_names(out, run)
    except (ValueError, KeyError, TypeError, AttributeError):
        raise CovmodelError(
            f"{out} is not a covmodel result, or its run.json is damaged, so its files may be yours. "
            "Delete it yourself, or choose another folder."
        ) from None
    if foreign:
        listed = ", ".join(foreign[:FOREIGN_NAMES_SHOWN])
        if len(foreign) > FOREIGN_NAMES_SHOWN:
            listed += f" and {len(foreign) - FOREIGN_NAMES_SHOWN} more"
        raise CovmodelError(
            f"Overwriting {out} would delete files that were changed, or that covmodel did not write: {listed}. "
            "Move or delete them, or choose another folder."
        )


def _foreign_names(out: Path, run: dict[str, Any]) -> list[str]:
    """List what a result's folder holds, at any depth, that is not as covmodel wrote it."""
    checksums = run["files"] if "files" in run else dict.fromkeys(FORMAT_1_FILES)
    if not run.keys() >= {"version", "model", "sweeps"}:
        raise ValueError("Another program wrote this run.json.")

    def is_own(name: str, path: Path) -> bool:
        if path.is_symlink():
            return False
        if path.is_dir():
            return bool(RESULT_FOLDER.fullmatch(name))
        if name == COUNTED_NAME:
            return _was_counted(path, run["inputs"])
        if name in checksums:
            return checksums[name] is None or checksums[name] == checksum(path)
        return name == RUN_NAME or bool(CHUNK.fullmatch(name))

    return [name for name, path in entries(out).items() if not is_own(name, path)]


def _was_counted(matrix: Path, inputs: dict[str, str]) -> bool:
    """Tell whether a run counted this matrix. It read it in its work folder, and moved it into the saved result."""
    counted = [sha256 for name, sha256 in inputs.items() if name.endswith(f".counting/{COUNTED_NAME}")]
    with open(matrix, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() in counted


@contextmanager
def whole_folder(out: str | Path, overwrite: bool = False, inputs: Collection[str | Path] = ()) -> Iterator[Path]:
    """Yield an empty folder that is renamed to `out` if the block succeeds, and removed if not.

    Until then only its owner can reach it. If it replaces a folder, it is open to the same people as that was.
    """
    check_destination(out, overwrite, inputs)
    path = Path(out).resolve()
    with TemporaryDirectory(dir=existing_parent(path), prefix=PRIVATE_PREFIX) as private:
        # A temporary folder is private to its owner. One made inside it follows the umask.
        staging = Path(private, "new")
        staging.mkdir()
        if path.exists():
            _hand_down_access(path, staging)
        yield staging

        check_destination(out, overwrite, inputs)  # another job may have got there first
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.exists():
            copy_access(path, staging)
        earlier = Path(private, "earlier")
        try:
            if overwrite and path.exists():
                path.rename(earlier)
            staging.rename(path)  # replaces an empty folder, and fails on any other
        finally:
            if earlier.exists() and not path.exists():
                earlier.rename(path)


def _hand_down_access(earlier: Path, staging: Path) -> None:
    """See to it that the files written in `staging` get the group, and any default access list, of `earlier`."""
    usual_group = staging.stat().st_gid
    copy_access(earlier, staging)
    if staging.stat().st_gid != usual_group:
        staging.chmod(staging.stat().st_mode | stat.S_ISGID)
