"""Find the input files that a folder or a list file stands for."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from covmodel.core import limits
from covmodel.errors import InputError
from covmodel.io.text import GZIP_MAGIC, FilePath

# What lies beside counts without being counts. Anything else is read, so that no sample is passed over in silence.
_SIDECARS = re.compile(
    # Hidden files, editors' locks and backups, and notes
    r"^(\.|~\$|readme|md5sum|sha\d+sum|thumbs\.db$|desktop\.ini$)|~$"
    # Indexes, checksums, reports, pedigrees and targets
    r"|\.(bai|crai|csi|tbi|gzi|fai|idx|dict|md5|sha\d+|log|json|html|pdf|png|ped|fam|interval_list|summary)$"
    # The other outputs of mosdepth
    r"|\.mosdepth\.[a-z.]+\.txt$|\.(per-base|quantized|thresholds)\.(bed\.gz|d4)$"
    # The other outputs of GATK DepthOfCoverage
    r"|\.sample_(summary|statistics|interval_statistics|gene_summary|gene_statistics|cumulative_coverage_[a-z]+)$",
    re.IGNORECASE,
)
_LIKE_A_PATH = re.compile(r"[^\t,;|]*(/[^\t,;|]*|\.[a-z]\w*)", re.IGNORECASE)  # one field, with a slash or a suffix
SNIFFED_BYTES = 8192  # read to tell a list from a table. By judgement: twice the longest path that Linux allows.


def is_alignment(path: Path) -> bool:
    """Tell whether a file is named as a BAM or CRAM file."""
    return path.suffix.lower() in (".bam", ".cram")


def is_variant_file(path: FilePath) -> bool:
    """Tell whether a file is named as a VCF or BCF file."""
    return re.search(r"\.(g?vcf(\.b?gz)?|bcf)$", os.fspath(path), re.IGNORECASE) is not None


def expand_variants(paths: FilePath | Iterable[FilePath]) -> list[Path]:
    """Return the VCF and BCF files that some files, folders and lists of files stand for, each once."""
    expanded = []
    for given in map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths):
        found = sorted(filter(is_variant_file, given.iterdir())) if given.is_dir() else expand_inputs(given)
        if not found:
            raise InputError(f"{given}: the folder holds no VCF or BCF files.")
        expanded += found
    return list(dict.fromkeys(expanded))


def expand_results(paths: Iterable[Path]) -> list[Path]:
    """Return the result folders that some folders and lists of folders stand for."""
    return [folder for given in paths for folder in (_paths_in_list(given) if _is_list(given) else [given])]


def is_store(path: FilePath) -> bool:
    """Tell whether a path is meant as a store, be it whole or not."""
    folder = Path(path)
    if not folder.is_dir():
        return False
    return folder.suffix == ".zarr" or (folder / "zarr.json").exists() or (folder / "counts/zarr.json").exists()


def expand_inputs(paths: FilePath | Iterable[FilePath], ignore: Iterable[FilePath] = ()) -> list[Path]:
    """Return the files and stores that some paths stand for, in the order given, and by name within a folder.

    A folder stands for its BAM and CRAM files if it has any, and else for its stores and all its files but indexes,
    other sidecars and those in `ignore`. A list file names files, stores or folders, one on each line.
    """
    if isinstance(paths, str | os.PathLike):
        paths = [paths]
    ignored = {Path(path).resolve() for path in ignore}
    expanded: list[Path] = []
    for given in map(Path, paths):
        named = _paths_in_list(given) if _is_list(given) else [given]
        for path in named:
            if path.is_dir() and not is_store(path):
                expanded.extend(_inputs_in_folder(path, ignored))
            else:
                expanded.append(path)
            _check_count(len(expanded), given)
    return expanded


def typed_lines(path: Path) -> list[tuple[int, str]]:
    """Return the line number and the text of each entry, in a file that has one entry on each line."""
    try:
        return list(_entries(path.read_text("utf-8-sig")))
    except UnicodeDecodeError:
        raise InputError(f"{path}: this is not UTF-8 text. Save it as plain text in UTF-8.") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be opened ({error.strerror}). Give a readable file.") from None


def _entries(text: str) -> Iterator[tuple[int, str]]:
    """Yield each line that is no comment, without the delimiters and quotes that a spreadsheet adds."""
    for line, typed in enumerate(text.splitlines(), 1):
        entry = typed.strip().rstrip(",;\t").strip()
        entry = re.sub(r'^"(.*)"$', r"\1", entry)
        if entry and not entry.startswith("#"):
            yield line, entry


def _is_list(path: Path) -> bool:
    """Tell whether a file lists other files. Every count format has several fields on a line, or is binary."""
    if not path.is_file() or not os.access(path, os.R_OK):  # a pipe can be read only once
        return False
    with path.open("rb") as file:
        head = file.read(SNIFFED_BYTES)
    if b"\0" in head or head.startswith(GZIP_MAGIC):
        return False
    if len(head) == SNIFFED_BYTES:
        head = head.rpartition(b"\n")[0]  # the last line may be cut short
    has_entries = False
    for _, entry in _entries(head.decode("utf-8-sig", "replace")):
        if not _LIKE_A_PATH.fullmatch(entry) and not os.path.exists(path.parent / entry):
            return False
        has_entries = True
    return has_entries


def _paths_in_list(list_file: Path) -> list[Path]:
    entries = typed_lines(list_file)
    _check_count(len(entries), list_file)
    return [_find_entry(entry, list_file, line) for line, entry in entries]


def _find_entry(entry: str, list_file: Path, line: int) -> Path:
    """Return the file that a list names, which lies beside the list or in the current folder."""
    given = Path(os.path.expanduser(entry))
    found = [place for place in (list_file.parent / given, given) if os.path.exists(place)]
    if not found:
        raise InputError(f"{list_file}, line {line}: there is no file {entry!r}. Correct the list, or remove the line.")
    if len(found) > 1 and not found[0].samefile(found[1]):
        raise InputError(
            f"{list_file}, line {line}: {entry!r} is both beside the list and in the current folder. "
            "Give its full path."
        )
    return found[0]


def _inputs_in_folder(folder: Path, ignored: set[Path]) -> list[Path]:
    try:
        names = sorted(os.listdir(folder))
    except OSError as error:
        raise InputError(f"{folder}: cannot be opened ({error.strerror}). Give a readable folder.") from None
    paths = [folder / name for name in names if not _SIDECARS.search(name)]
    paths = [path for path in paths if not path.is_dir() or is_store(path)]
    alignments = [path for path in paths if is_alignment(path)]
    if alignments:
        paths = alignments
    if ignored:
        paths = [path for path in paths if path.resolve() not in ignored]
    if not paths:
        raise InputError(f"{folder}: the folder holds no input files. Name the folders that do, or list the files.")
    return paths


def _check_count(n_files: int, where: Path) -> None:
    if n_files > limits.MAX_SAMPLES:
        raise InputError(f"{where}: the cohort is past the limit of {limits.MAX_SAMPLES:,} samples. Split it.")
