"""Use htslib, through pysam, for what covmodel does not decode itself: CRAM files."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import pysam

from covmodel.counting.bgzf import DamagedFileError, SamHeader

# The fields that htslib is to decode, by its own bits. Without SEQ and TLEN, it does not look for the reference.
_REQUIRED_FIELDS = {
    "FLAG": 0x2,
    "RNAME": 0x4,
    "POS": 0x8,
    "MAPQ": 0x10,
    "CIGAR": 0x20,
    "QUAL": 0x400,  # tells whether the bases are stored
    "RG": 0x1000,
}
# A program that reads a CRAM from its standard input, and writes an uncompressed BAM to its standard output.
_CRAM_TO_BAM = f"""
import os, pysam, sys
fields = "--input-fmt-option=required_fields={sum(_REQUIRED_FIELDS.values())}"
out = f"/dev/fd/{{os.dup(1)}}"
try:
    pysam.view("-u", "--no-PG", fields, "-o", out, "-", catch_stdout=False)
except pysam.SamtoolsError:
    sys.exit(1)
"""
MAX_COMPLAINT_BYTES = 10_000  # read of htslib's messages. By judgement: only the first line is shown.


@contextmanager
def quiet_htslib() -> Iterator[None]:
    """Silence htslib during the block. It would repeat our own messages, and ask for an index that is not needed."""
    level = pysam.set_verbosity(0)
    try:
        yield
    finally:
        pysam.set_verbosity(level)


def read_cram_header(location: Path) -> SamHeader:
    """Return the header of a CRAM file."""
    try:
        with quiet_htslib(), pysam.AlignmentFile(str(location), check_sq=False) as cram:
            lengths = dict(zip(cram.references, cram.lengths, strict=True))
            return SamHeader(text=str(cram.header), lengths=lengths)
    except (OSError, ValueError):
        raise DamagedFileError("its header cannot be read") from None


@contextmanager
def cram_as_bam(cram: IO[bytes]) -> Iterator[IO[bytes]]:
    """Yield a stream of a CRAM file's reads as BAM, with only the fields that counting needs.

    A process of its own keeps htslib's crashes, its hold on the GIL and its settings apart from ours.
    """
    nowhere = os.path.join(os.devnull, "%s")  # should htslib want a reference after all, it asks no server
    with (
        TemporaryFile() as complaints,
        subprocess.Popen(
            [sys.executable, "-P", "-c", _CRAM_TO_BAM],
            stdin=cram,
            stdout=subprocess.PIPE,
            stderr=complaints,
            env=os.environ | {"REF_PATH": nowhere, "REF_CACHE": nowhere},
        ) as process,
    ):
        assert process.stdout
        try:
            yield process.stdout
        except DamagedFileError:
            # If htslib failed too, then its complaint, below, is nearer to the cause.
            process.stdout.close()
            if process.wait() == 0:
                raise
        except BaseException:
            process.kill()
            raise

        status = process.wait()
        if status != 0:
            complaints.seek(0)
            lines = complaints.read(MAX_COMPLAINT_BYTES).decode(errors="replace").splitlines()
            raise DamagedFileError(lines[0] if lines else f"htslib ended with status {status}")
