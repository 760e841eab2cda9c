"""Opens a reference genome."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pysam

from covmodel.errors import InputError
from covmodel.io.htslib import quiet_htslib


@contextmanager
def open_fasta(location: Path) -> Iterator[pysam.FastaFile]:
    """Open a FASTA file by its absolute path, which htslib never takes for a URL. A missing index is made beside it."""
    try:
        with quiet_htslib(), pysam.FastaFile(str(location)) as fasta:
            yield fasta
    except (OSError, ValueError) as error:
        if isinstance(error, InputError):
            raise
        cause = "it cannot be read as an indexed FASTA file" if location.exists() else "there is no such file"
        raise InputError(
            f"{location}: {cause}. Give a whole FASTA file, plain or bgzipped, and index it with `samtools faidx`."
        ) from None
