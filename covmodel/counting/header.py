"""What the two ends of a BAM or CRAM file tell: its sample, its contigs, and whether it is whole."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pysam

from covmodel.counting.bgzf import MAGIC, BamHeader, Damage, inflate, split_header
from covmodel.errors import InputError
from covmodel.genome.contigs import canonical_contig

END_BYTES = 38
BAM_END = b"BC\x02\x00\x1b\x00\x03" + bytes(9)  # an empty block
CRAM_END = b"\xe0EOF"  # an empty container's mock position


@dataclass(frozen=True)
class Contig:
    name: str
    length: int
    md5: str | None = None


@dataclass(frozen=True)
class AlignmentFile:
    path: Path  # as the user gave it
    location: Path  # absolute, so that workers find it and htslib never takes it for a URL
    stamp: tuple[int, int, int]
    sample: str | None
    is_cram: bool
    has_read_groups: bool


def file_stamp(path: Path) -> tuple[int, int, int]:
    """Changes with the content. No program can set the last one back, as `cp -p` does the second."""
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def damaged(path: Path, cause: object) -> InputError:
    return InputError(f"{path}: it is truncated or damaged ({cause}). Copy it again from its source.")


@contextmanager
def quiet_htslib() -> Iterator[None]:
    """It would print complaints beside ours, and of an index that is not needed."""
    level = pysam.set_verbosity(0)
    try:
        yield
    finally:
        pysam.set_verbosity(level)


def read_header(path: Path) -> tuple[AlignmentFile, dict[str, Contig]]:
    """The file, and its contigs by their canonical names."""
    location = path.resolve()
    try:
        stamp = file_stamp(location)
        if not location.is_file():
            raise InputError(f"{path}: it is not a plain file. Save the reads as a BAM or CRAM file first.")
        with location.open("rb") as file:
            magic = file.peek(4)[:4]
            is_cram = magic == b"CRAM"
            header = _cram_header(location) if is_cram else split_header(inflate(file)) if magic == MAGIC else None
            if header is None:
                raise InputError(f"{path}: it is not a BAM or CRAM file. Give aligned reads.")
            file.seek(-min(END_BYTES, stamp[0]), os.SEEK_END)
            if (CRAM_END if is_cram else BAM_END) not in file.read():
                raise Damage("it has no end-of-file marker")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check its name and permissions.") from None
    except Damage as error:
        raise damaged(path, error) from None
    text, lengths, _ = header
    if not lengths:
        raise InputError(f"{path}: its header lists no contigs, so its reads are not aligned. Align them first.")
    groups = _lines(text, "@RG")
    samples = sorted({group.get("SM", "").strip() for group in groups} - {""})
    if len(samples) > 1:
        raise InputError(
            f"{path}: its read groups name {len(samples)} samples, such as {samples[0]!r} and {samples[1]!r}. "
            "Make a file for each with `samtools split`, or correct the names with `samtools reheader`."
        )
    # Only a CRAM is bound to the very bases that it was made with.
    md5s = {line.get("SN"): line.get("M5", "").lower() for line in _lines(text, "@SQ")} if is_cram else {}
    contigs: dict[str, Contig] = {}
    for name, length in lengths.items():
        if (twin := contigs.setdefault(canonical_contig(name), Contig(name, length, md5s.get(name)))).name != name:
            raise InputError(f"{path}: it has both the contigs {twin.name} and {name}. Align it to one genome.")
    return AlignmentFile(path, location, stamp, next(iter(samples), None), is_cram, bool(groups)), contigs


def _cram_header(location: Path) -> BamHeader:
    try:
        with quiet_htslib(), pysam.AlignmentFile(str(location), check_sq=False) as cram:
            return BamHeader(str(cram.header), dict(zip(cram.references, cram.lengths, strict=True)), bytearray())
    except (OSError, ValueError):
        raise Damage("its header cannot be read") from None


def _lines(header: str, kind: str) -> list[dict[str, str]]:
    """pysam's own parser refuses a whole header for a flaw in a line that does not matter here."""
    return [
        {field[:2]: field[3:] for field in line.split("\t")[1:]} for line in header.splitlines() if line[:3] == kind
    ]


def require_same_build(contigs: dict[str, Contig], source: object, others: dict[str, Contig], other: object) -> None:
    for key, contig in contigs.items():
        # hg19 and b37 are one build, but for their mitochondria.
        if key != "MT" and key in others and contig.length != others[key].length:
            raise InputError(
                f"{source}: {contig.name} has {contig.length:,} bases, but {others[key].length:,} in {other}, "
                "so their genome builds differ. Use files of one build."
            )
