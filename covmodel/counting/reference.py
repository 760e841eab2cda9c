"""What the reference genome adds: GC, gaps, and a check that it is the reads' own."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pysam

from covmodel.blocks.pool import Pool
from covmodel.counting.header import Contig, quiet_htslib, require_same_build
from covmodel.counting.plan import CONTIG_STRIDE, Windows
from covmodel.errors import InputError
from covmodel.genome.contigs import canonical_contig

PIECE_BASES = 2**22


class Reference:
    def __init__(self, path: str | Path, pool: Pool) -> None:
        self.path, self._location, self._pool = path, Path(path).resolve(), pool
        with quiet_htslib(), _open(self._location) as fasta:
            contigs = map(Contig, fasta.references, fasta.lengths)
            self.contigs = {canonical_contig(contig.name): contig for contig in contigs}
        self._md5s: dict[str, str] = {}

    def require_match(self, contigs: dict[str, Contig], bam: Path) -> None:
        """`contigs` are those of `bam` that hold targets."""
        require_same_build(contigs, bam, self.contigs, self.path)
        lacking = [contig.name for key, contig in contigs.items() if key not in self.contigs]
        if len(lacking) == len(contigs) or any(canonical_contig(name).isdecimal() for name in lacking):
            raise InputError(
                f"{bam}: the reference {self.path} lacks its contig {lacking[0]}. "
                "Give the reference that the reads were aligned to."
            )
        checked = [key for key, contig in contigs.items() if contig.md5 and key in self.contigs]
        new = [key for key in checked if key not in self._md5s]
        digests = self._pool.map(_md5, [self.contigs[key] for key in new], path=self._location)
        self._md5s.update(zip(new, self._pool.gather(digests), strict=True))
        for key in checked:
            if contigs[key].md5 != self._md5s[key]:
                raise InputError(
                    f"{bam}: it was not made with the reference {self.path}: the checksums of {contigs[key].name} "
                    "differ. Give the reference that it was made with, or none."
                )

    def gc(self, windows: Windows) -> np.ndarray:
        """The share of G and C among each window's A, C, G and T. NaN if there are none, or the contig is absent."""
        borders = np.searchsorted(windows.contig_t, np.arange(1, len(windows.contigs)))
        names = [self.contigs[key].name if key in self.contigs else None for key in windows.contigs]
        firsts, lasts = (np.split(places % CONTIG_STRIDE, borders) for places in (windows.first_t, windows.last_t))
        return np.concatenate(self._pool.gather(self._pool.map(_gc, names, firsts, lasts, path=self._location)))


@contextmanager
def _open(path: Path) -> Iterator[pysam.FastaFile]:
    try:
        with pysam.FastaFile(str(path)) as fasta:
            yield fasta
    except (OSError, ValueError):
        cause = "it cannot be read as an indexed FASTA file" if path.exists() else "there is no such file"
        raise InputError(
            f"{path}: {cause}. Give a whole FASTA file, plain or bgzipped, and index it with `samtools faidx`."
        ) from None


def _md5(contig: Contig, path: Path) -> str:
    digest = hashlib.md5(usedforsecurity=False)
    with _open(path) as fasta:
        for low in range(0, contig.length, PIECE_BASES):
            digest.update(fasta.fetch(contig.name, low, low + PIECE_BASES).upper().encode())
    return digest.hexdigest()


def _gc(contig: str | None, first_t: np.ndarray, last_t: np.ndarray, path: Path) -> np.ndarray:
    gc_t = np.full(len(first_t), np.nan)
    strong, weak = b"GCgc", b"ATat"
    others = bytes(set(range(256)).difference(strong, weak))
    as_bits = bytes.maketrans(strong + weak, bytes([1] * 4 + [0] * 4))
    if contig:
        with _open(path) as fasta:
            for row, (first, last) in enumerate(zip(first_t.tolist(), last_t.tolist(), strict=True)):
                if bits := fasta.fetch(contig, first - 1, last).encode().translate(as_bits, others):
                    gc_t[row] = np.count_nonzero(np.frombuffer(bits, np.uint8)) / len(bits)
    return gc_t
