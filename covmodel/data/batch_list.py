"""The batches of a merged result, as its run.json lists them. They are sought again each time that it is opened."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from covmodel.data.evidence import EvidenceStore
from covmodel.data.merged_evidence import Batch
from covmodel.errors import InputError
from covmodel.io.atomic import RUN_NAME


def run_checksum(folder: Path) -> str:
    """Return the SHA-256 of a result's run.json, which tells it from any result that may take its place."""
    return hashlib.sha256((folder / RUN_NAME).read_bytes()).hexdigest()


def describe_batches(batches: Iterable[Batch], out: Path) -> list[dict[str, Any]]:
    """Return the entries of run.json for a result that is saved as `out`."""
    return [
        {
            "name": batch.name,
            "path": str(batch.folder),
            "relative_path": os.path.relpath(batch.folder, out.resolve()),
            "checksum": batch.checksum,
            "called_at": batch.called_at,
            "samples": batch.n_samples,
            "kit": batch.kit + 1,
        }
        for batch in batches
    ]


def find_batches(entries: list[dict[str, Any]], out: Path) -> tuple[Batch, ...]:
    """Return the batches of the merged result `out`, or refuse it if one is gone or has been replaced."""
    return tuple(_find_batch(entry, out) for entry in entries)


def _find_batch(entry: dict[str, Any], out: Path) -> Batch:
    # The first place holds if the batches were moved together with the result, and the second if that moved alone.
    places = [(out.resolve() / entry["relative_path"]).resolve(), Path(entry["path"])]
    results = [place for place in places if (place / RUN_NAME).is_file()]
    folder = next((place for place in results if run_checksum(place) == entry["checksum"]), None)
    if folder is None:
        fault = f"{results[0]} now holds another result" if results else f"{entry['path']} is gone"
        raise _lacking(entry, out, fault)
    try:
        store = EvidenceStore.open(folder / "evidence")
    except OSError:
        raise _lacking(entry, out, f"{folder / 'evidence'} is gone or cannot be read") from None
    return Batch(
        name=entry["name"],
        folder=folder,
        checksum=entry["checksum"],
        called_at=entry["called_at"],
        n_samples=entry["samples"],
        kit=entry["kit"] - 1,
        store=store,
    )


def _lacking(entry: dict[str, Any], out: Path, fault: str) -> InputError:
    return InputError(
        f"{out} was merged from the batch {entry['name']!r}, and reads that batch's evidence. But {fault}. "
        "Put the batch back or leave a link to it there, or else merge the batches again."
    )
