"""What the two ends of a BAM or CRAM file tell: its sample, its contigs, and whether it is whole."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from covmodel.counting.bgzf import BGZF_MAGIC, SIZE_FIELD, BamStart, DamagedFileError, SamHeader
from covmodel.errors import InputError
from covmodel.genome.contigs import canonical_contig, renamed_numbers

# These come from the specifications of the two formats.
CRAM_MAGIC = b"CRAM"
BAM_END = SIZE_FIELD + b"\x1b\x00\x03" + bytes(9)  # the end of an empty block
CRAM_END = b"\xe0EOF"  # the mock position of an empty container
END_MARKER_BYTES = 38  # the longer of the two end-of-file markers, which is CRAM's


@dataclass(frozen=True)
class Contig:
    """A contig of a file's genome, spelt as in that file."""

    name: str
    length: int
    md5: str | None = None  # of its bases, if the file is bound to them
    namesake: str | None = None  # another contig of the file that has the same canonical name


Contigs = dict[str, Contig]  # by canonical name, in the file's order


class FileStamp(NamedTuple):
    """What changes whenever a file's content does."""

    size: int
    modified_ns: int
    changed_ns: int  # no program can set this back, as `cp -p` does the time of modification


@dataclass(frozen=True)
class AlignmentFile:
    """A BAM or CRAM file whose header has been read."""

    path: Path  # as the user gave it
    location: Path  # absolute, so that workers find it and htslib never takes it for a URL
    stamp: FileStamp
    index: Path | None  # absolute. It may be stale, damaged or another file's.
    sample: str | None  # that its read groups name
    is_cram: bool
    has_read_groups: bool
    reference: Path | None = None  # absolute, if it can give a CRAM file its bases


def file_stamp(path: Path) -> FileStamp:
    """Return the stamp that a file has at present."""
    status = path.stat()
    return FileStamp(size=status.st_size, modified_ns=status.st_mtime_ns, changed_ns=status.st_ctime_ns)


def damage_error(path: Path, cause: DamagedFileError) -> InputError:
    """Return the error that tells the user of a damaged file."""
    return InputError(f"{path}: it is truncated or damaged ({cause}). Copy it again from its source.")


def read_header(path: Path) -> tuple[AlignmentFile, Contigs]:
    """Check that a file is a whole BAM or CRAM file of one sample, and return its description and its contigs."""
    location = path.resolve()
    try:
        stamp = file_stamp(location)
        if not location.is_file():
            raise InputError(f"{path}: it is not a plain file. Save the reads as a BAM or CRAM file first.")
        is_cram = _starts_with(location, CRAM_MAGIC)
        header = read_sam_header(location, is_cram)
        if header is None:
            raise InputError(f"{path}: it is not a BAM or CRAM file. Give aligned reads.")
        _require_end_marker(location, stamp.size, CRAM_END if is_cram else BAM_END)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check its name and permissions.") from None
    except DamagedFileError as error:
        raise damage_error(path, error) from None
    if not header.lengths:
        raise InputError(f"{path}: its header lists no contigs, so its reads are not aligned. Align them first.")

    read_groups = _header_lines(header, "@RG")
    file = AlignmentFile(
        path=path,
        location=location,
        stamp=stamp,
        index=_find_index(path, is_cram),
        sample=_only_sample(read_groups, path),
        is_cram=is_cram,
        has_read_groups=bool(read_groups),
    )
    return file, _contigs(header, file)


def read_sam_header(location: Path, is_cram: bool) -> SamHeader | None:
    """Return a file's header, or None if it is neither CRAM nor BAM."""
    if is_cram:
        from covmodel.counting.htslib import read_cram_header  # BAM files need not wait for pysam

        return read_cram_header(location)
    if not _starts_with(location, BGZF_MAGIC):
        return None
    with location.open("rb") as file:
        return BamStart(file).read_header()


def read_contig_keys(file: AlignmentFile) -> list[str]:
    """Read the canonical name of each contig of a file, in its order."""
    try:
        header = read_sam_header(file.location, file.is_cram)
        if header is None:
            raise DamagedFileError("it is no longer BAM")
    except DamagedFileError as error:
        raise damage_error(file.path, error) from None
    return contig_keys(header.lengths)


def contig_keys(lengths: dict[str, int]) -> list[str]:
    """Return the canonical name of each contig of a genome, which is given as their lengths by their spellings."""
    keys = [canonical_contig(name) for name in lengths]
    renamed = renamed_numbers(dict(zip(keys, lengths.values(), strict=True)))
    return [renamed.get(key, key) for key in keys]


def require_same_build(contigs: Contigs, source: str | Path, other_contigs: Contigs, other_source: str | Path) -> None:
    """Refuse two files that give a contig different lengths."""
    for key, contig in contigs.items():
        if key == "MT":
            continue  # hg19 and b37 are one build, but for their mitochondria
        other = other_contigs.get(key)
        if other and other.length != contig.length:
            raise InputError(
                f"{source}: {contig.name} has {contig.length:,} bases, but {other.length:,} in {other_source}, "
                "so their genome builds differ. Use files of one build."
            )


def _starts_with(location: Path, magic: bytes) -> bool:
    with location.open("rb") as file:
        return file.read(len(magic)) == magic


def _find_index(path: Path, is_cram: bool) -> Path | None:
    """Return the index that lies beside a file, or beside the file that it is a link to, such as a.bam.bai or a.bai."""
    for file in (path.absolute(), path.resolve()):
        for suffix in (".crai",) if is_cram else (".bai", ".csi"):
            for index in (Path(f"{file}{suffix}"), file.with_suffix(suffix)):
                if os.path.isfile(index):
                    return index
    return None


def _require_end_marker(location: Path, size: int, marker: bytes) -> None:
    with location.open("rb") as file:
        file.seek(-min(END_MARKER_BYTES, size), os.SEEK_END)
        if marker not in file.read():
            raise DamagedFileError("it has no end-of-file marker")


def _header_lines(header: SamHeader, kind: str) -> list[dict[str, str]]:
    """Return the values of each line of one kind, by their tags.

    pysam's own parser refuses a whole header for a flaw in a line that does not matter here.
    """
    found = []
    for line in header.text.splitlines():
        if line.startswith(kind):
            fields = line.split("\t")[1:]  # each is like SM:NA12878
            found.append({field[:2]: field[3:] for field in fields})
    return found


def _only_sample(read_groups: list[dict[str, str]], path: Path) -> str | None:
    """Return the sample that the read groups name, if any. Refuse several."""
    names = {group.get("SM", "").strip() for group in read_groups}
    samples = sorted(names - {""})
    if len(samples) > 1:
        raise InputError(
            f"{path}: its read groups name {len(samples)} samples, such as {samples[0]!r} and {samples[1]!r}. "
            "Make a file for each with `samtools split`, or correct the names with `samtools reheader`."
        )
    return samples[0] if samples else None


def _contigs(header: SamHeader, file: AlignmentFile) -> Contigs:
    md5_by_name = {}
    if file.is_cram:  # only a CRAM is bound to the very bases that it was made with
        md5_by_name = {line.get("SN"): line.get("M5", "").lower() for line in _header_lines(header, "@SQ")}
    contigs: Contigs = {}
    for key, (name, length) in zip(contig_keys(header.lengths), header.lengths.items(), strict=True):
        if key in contigs:
            contigs[key] = replace(contigs[key], namesake=name)
        else:
            contigs[key] = Contig(name=name, length=length, md5=md5_by_name.get(name))
    return contigs
