"""Output folders that appear whole or not at all, and never at the cost of a user's files."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from covmodel.errors import CovmodelError

VCF_NAME, MULTIQC_NAME, COUNTED_NAME = "calls.vcf.gz", "covmodel_mqc.json", "counted.tsv.gz"
LOG_NAME = "run.log"
# All that a run may write. Any other name in a folder is the user's, and stops an overwrite.
RESULT_NAMES = frozenset(
    {"run.json", LOG_NAME, COUNTED_NAME}
    | {"model", "evidence", "report.html", VCF_NAME, f"{VCF_NAME}.tbi", f"{VCF_NAME}.csi", MULTIQC_NAME}
    | {
        f"{name}.tsv"
        for name in ("calls", "samples", "targets", "sites", "genotypes", "ploidy", "factors", "blind_spots", "exons")
    }
)


def existing_parent(out: str | Path) -> Path:
    """The nearest folder above `out` that exists: on the same file system, so the place for its temporary files."""
    path = Path(out).resolve()
    return next((parent for parent in path.parents if parent.exists()), path)


def check_destination(out: str | Path, overwrite: bool = False, inputs: Iterable[str | Path] = ()) -> None:
    """Refuse, before any work, an `out` that cannot be written or whose replacement would lose something."""
    path = Path(out).resolve()
    if path.exists():
        if not path.is_dir():
            raise CovmodelError(f"{out} is a file, and the output is a folder. Choose another name.")
        if path == Path.cwd() or os.path.ismount(path):
            what = "the current folder" if path == Path.cwd() else "a mount point"
            raise CovmodelError(f"{out} is {what}, which cannot be replaced. Name a new folder inside it.")
        if names := {entry.name for entry in path.iterdir()}:
            _check_replaceable(Path(out), names, overwrite, inputs)
    parent = existing_parent(out)
    try:
        # Permission bits do not tell of read-only mounts or quotas, so try it.
        TemporaryDirectory(dir=parent, prefix=".covmodel-").cleanup()
    except OSError as error:
        raise CovmodelError(
            f"Cannot create {out} in {parent}: {error.strerror}. Choose a place that you can write to."
        ) from None


def require_new_folder(out: Path) -> None:
    if out.is_dir() and any(out.iterdir()):
        raise CovmodelError(f"{out} is not empty. Choose a new or empty folder.")
    check_destination(out)


def _check_replaceable(out: Path, names: set[str], overwrite: bool, inputs: Iterable[str | Path]) -> None:
    if "run.json" not in names:
        raise CovmodelError(f"{out} is not empty, and is not a covmodel result. Choose a new or empty folder.")
    if not overwrite:
        raise CovmodelError(
            f"{out} holds earlier results. Choose another folder, or replace them with `covmodel run --overwrite` "
            "(in Python, overwrite=True)."
        )
    for path in inputs:
        if Path(path).resolve().is_relative_to(out.resolve()):
            raise CovmodelError(f"Overwriting {out} would delete the input {path}. Move it, or choose another folder.")
    if foreign := sorted(names - RESULT_NAMES):
        listed = ", ".join(foreign[:3]) + (f" and {len(foreign) - 3} more" if len(foreign) > 3 else "")
        raise CovmodelError(
            f"Overwriting {out} would delete files that covmodel did not write: {listed}. "
            "Move them, or choose another folder."
        )


@contextmanager
def whole_folder(out: str | Path, overwrite: bool = False) -> Iterator[Path]:
    """Yield an empty folder that is renamed to `out` if the block succeeds, and removed if not."""
    check_destination(out, overwrite)
    path = Path(out).resolve()
    with TemporaryDirectory(dir=existing_parent(path), prefix=".covmodel-") as private:
        # A temporary folder is private to its owner. One made inside it follows the umask.
        staging, earlier = Path(private, "new"), Path(private, "earlier")
        staging.mkdir()
        yield staging
        check_destination(out, overwrite)  # another job may have got there first
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            if overwrite and path.exists():
                path.rename(earlier)
            staging.rename(path)  # replaces an empty folder, and fails on any other
        finally:
            if earlier.exists() and not path.exists():
                earlier.rename(path)
