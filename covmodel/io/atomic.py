"""Output folders that appear whole or not at all, and never at the cost of a user's files."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from covmodel.errors import CovmodelError

RUN_NAME = "run.json"  # a folder that holds it is taken for a result
LOG_NAME = "run.log"
VCF_NAME = "calls.vcf.gz"
MULTIQC_NAME = "covmodel_mqc.json"
COUNTED_NAME = "counted.tsv.gz"
# All that a run may write. Any other name in a folder is the user's, and stops an overwrite.
RESULT_NAMES = frozenset(
    {
        RUN_NAME,
        LOG_NAME,
        VCF_NAME,
        f"{VCF_NAME}.tbi",
        f"{VCF_NAME}.csi",
        MULTIQC_NAME,
        COUNTED_NAME,
        "blind_spots.tsv",
        "calls.tsv",
        "evidence",
        "exons.tsv",
        "factors.tsv",
        "genotypes.tsv",
        "model",
        "no_calls.tsv",
        "ploidy.tsv",
        "report.html",
        "samples.tsv",
        "sites.tsv",
        "targets.tsv",
    }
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
        names = {entry.name for entry in path.iterdir()}
        if names:
            _check_replaceable(Path(out), names, overwrite, inputs)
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


def _check_replaceable(out: Path, names: set[str], overwrite: bool, inputs: Iterable[str | Path]) -> None:
    """Refuse to replace a folder with these `names` in it, unless it is only a result and the user asked for that."""
    if RUN_NAME not in names:
        raise CovmodelError(f"{out} is not empty, and is not a covmodel result. Choose a new or empty folder.")
    if not overwrite:
        raise CovmodelError(
            f"{out} holds earlier results. Choose another folder, or replace them with `covmodel run --overwrite` "
            "(in Python, overwrite=True)."
        )
    for path in inputs:
        if Path(path).resolve().is_relative_to(out.resolve()):
            raise CovmodelError(f"Overwriting {out} would delete the input {path}. Move it, or choose another folder.")
    foreign = sorted(names - RESULT_NAMES)
    if foreign:
        listed = ", ".join(foreign[:FOREIGN_NAMES_SHOWN])
        if len(foreign) > FOREIGN_NAMES_SHOWN:
            listed += f" and {len(foreign) - FOREIGN_NAMES_SHOWN} more"
        raise CovmodelError(
            f"Overwriting {out} would delete files that covmodel did not write: {listed}. "
            "Move them, or choose another folder."
        )


@contextmanager
def whole_folder(out: str | Path, overwrite: bool = False) -> Iterator[Path]:
    """Yield an empty folder that is renamed to `out` if the block succeeds, and removed if not."""
    check_destination(out, overwrite)
    path = Path(out).resolve()
    with TemporaryDirectory(dir=existing_parent(path), prefix=PRIVATE_PREFIX) as private:
        # A temporary folder is private to its owner. One made inside it follows the umask.
        staging = Path(private, "new")
        staging.mkdir()
        yield staging

        check_destination(out, overwrite)  # another job may have got there first
        path.parent.mkdir(parents=True, exist_ok=True)
        earlier = Path(private, "earlier")
        try:
            if overwrite and path.exists():
                path.rename(earlier)
            staging.rename(path)  # replaces an empty folder, and fails on any other
        finally:
            if earlier.exists() and not path.exists():
                earlier.rename(path)
