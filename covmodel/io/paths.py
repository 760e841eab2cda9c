"""A folder or a list file stands for many inputs."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from covmodel.core import limits
from covmodel.errors import InputError
from covmodel.io.text import FilePath

# What lies beside counts without being counts. Anything else is read, so that no sample is passed over in silence.
_SIDECARS = re.compile(
    r"^(\.|~\$|readme|md5sum|sha\d+sum|thumbs\.db$|desktop\.ini$)|~$"
    r"|\.(bai|crai|csi|tbi|gzi|fai|idx|dict|md5|sha\d+|log|json|html|pdf|png|ped|fam|interval_list|summary)$"
    r"|\.mosdepth\.[a-z.]+\.txt$|\.(per-base|quantized|thresholds)\.(bed\.gz|d4)$"
    r"|\.sample_(summary|statistics|interval_statistics|gene_summary|gene_statistics|cumulative_coverage_[a-z]+)$",
    re.IGNORECASE,
)
_LIKE_A_PATH = re.compile(r"[^\t,;|]*(/[^\t,;|]*|\.[a-z]\w*)", re.IGNORECASE)
SNIFFED_BYTES = 8192


def is_alignment(path: Path) -> bool:
    return path.suffix.lower() in (".bam", ".cram")


def is_store(path: FilePath) -> bool:
    """Whether the path is meant as a store, be it whole or not."""
    folder = Path(path)
    return folder.is_dir() and (
        folder.suffix == ".zarr" or any((folder / name).exists() for name in ("zarr.json", "counts/zarr.json"))
    )


def expand_inputs(paths: FilePath | Iterable[FilePath], ignore: Iterable[FilePath] = ()) -> list[Path]:
    """Files and stores, in the order given, and by name within a folder.

    A folder stands for its BAM and CRAM files if it has any, and else for its stores and all its files but indexes,
    other sidecars and those in `ignore`. A list file names files, stores or folders, one on each line.
    """
    ignored = {Path(path).resolve() for path in ignore}
    expanded: list[Path] = []
    for given in map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths):
        for path in _listed(given) if _is_list(given) else [given]:
            expanded += _contents(path, ignored) if path.is_dir() and not is_store(path) else [path]
            _check_count(len(expanded), given)
    return expanded


def typed_lines(path: Path) -> list[tuple[int, str]]:
    """The entries of a file that has one on each line, with their lines."""
    try:
        return list(_entries(path.read_text("utf-8-sig")))
    except UnicodeDecodeError:
        raise InputError(f"{path}: this is not UTF-8 text. Save it as plain text in UTF-8.") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be opened ({error.strerror}). Give a readable file.") from None


def _entries(text: str) -> Iterator[tuple[int, str]]:
    for line, typed in enumerate(text.splitlines(), 1):
        entry = typed.strip().rstrip(",;\t").strip()
        entry = re.sub(r'^"(.*)"$', r"\1", entry)
        if entry and not entry.startswith("#"):
            yield line, entry


def _is_list(path: Path) -> bool:
    """Every count format has several cells on a line, or is binary."""
    if not path.is_file() or not os.access(path, os.R_OK):  # a pipe can be read only once
        return False
    with path.open("rb") as file:
        head = file.read(SNIFFED_BYTES)
    if b"\0" in head or head.startswith(b"\x1f\x8b"):
        return False
    whole = head.rpartition(b"\n")[0] if len(head) == SNIFFED_BYTES else head
    found = False
    for _, entry in _entries(whole.decode("utf-8-sig", "replace")):
        if not (found := bool(_LIKE_A_PATH.fullmatch(entry)) or os.path.exists(path.parent / entry)):
            break
    return found


def _listed(path: Path) -> list[Path]:
    entries, paths = typed_lines(path), []
    _check_count(len(entries), path)
    for line, entry in entries:
        given = Path(os.path.expanduser(entry))
        found = [place for place in {path.parent / given: 0, given: 0} if os.path.exists(place)]
        if not found:
            raise InputError(f"{path}, line {line}: there is no file {entry!r}. Correct the list, or remove the line.")
        if len(found) > 1 and not found[0].samefile(found[1]):
            raise InputError(
                f"{path}, line {line}: {entry!r} is both beside the list and in the current folder. Give its full path."
            )
        paths.append(found[0])
    return paths


def _contents(folder: Path, ignored: set[Path]) -> list[Path]:
    try:
        paths = [folder / name for name in sorted(os.listdir(folder)) if not _SIDECARS.search(name)]
    except OSError as error:
        raise InputError(f"{folder}: cannot be opened ({error.strerror}). Give a readable folder.") from None
    paths = [path for path in paths if not path.is_dir() or is_store(path)]
    paths = [path for path in paths if is_alignment(path)] or paths
    if not (paths := [path for path in paths if not ignored or path.resolve() not in ignored]):
        raise InputError(f"{folder}: the folder holds no input files. Name the folders that do, or list the files.")
    return paths


def _check_count(n_files: int, where: Path) -> None:
    if n_files > limits.MAX_SAMPLES:
        raise InputError(f"{where}: the cohort is past the limit of {limits.MAX_SAMPLES:,} samples. Split it.")
