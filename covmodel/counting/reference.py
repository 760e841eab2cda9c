"""What the reference genome adds: GC, gaps, and a check that it is the reads' own."""

import hashlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from covmodel.blocks.pool import Pool
from covmodel.counting.header import Contig, Contigs, contig_keys, require_same_build
from covmodel.counting.plan import Plan, Windows, positions
from covmodel.errors import InputError
from covmodel.io.fasta import open_fasta

HASHED_BASES = 2**22  # at a time. By judgement: a few MB, in place of a whole chromosome.
GC_DECIMALS = 4  # by judgement: one base in a window of up to 10,000

# For `bytes.translate`: G and C become 1, A and T become 0, and all else is deleted.
_BASES = b"GCgcATat"
_GC_AS_ONE = bytes.maketrans(_BASES, bytes([1, 1, 1, 1, 0, 0, 0, 0]))
_NOT_BASES = bytes(code for code in range(256) if code not in _BASES)


class Reference:
    """An indexed FASTA file, whose contigs are read side by side on a pool's workers."""

    def __init__(self, path: str | Path, pool: Pool) -> None:
        self.path = path
        self._location = Path(path).resolve()
        self._pool = pool
        self._md5_by_key: dict[str, str] = {}  # filled as CRAM files need them
        self._contigs: Contigs = {}
        with open_fasta(self._location) as fasta:
            lengths = dict(zip(fasta.references, fasta.lengths, strict=True))
        self._names = set(lengths)
        for key, (name, length) in zip(contig_keys(lengths), lengths.items(), strict=True):
            self._contigs.setdefault(key, Contig(name=name, length=length))

    def require_match(self, contigs: Contigs, bam: Path) -> None:
        """Refuse a file that was aligned to another genome, given those of its contigs that hold targets."""
        require_same_build(contigs, bam, self._contigs, self.path)
        # A reference may do without a decoy or the like, but not without an autosome.
        lacking = [key for key in contigs if key not in self._contigs]
        if len(lacking) == len(contigs) or any(key.isdecimal() for key in lacking):
            raise InputError(
                f"{bam}: the reference {self.path} lacks its contig {contigs[lacking[0]].name}. "
                "Give the reference that the reads were aligned to."
            )

        with_checksum = [key for key, contig in contigs.items() if contig.md5 and key in self._contigs]
        self._compute_checksums(with_checksum)
        for key in with_checksum:
            if contigs[key].md5 != self._md5_by_key[key]:
                raise InputError(
                    f"{bam}: it was not made with the reference {self.path}: the checksums of {contigs[key].name} "
                    "differ. Give the reference that it was made with, or none."
                )

    def location_for(self, contigs: Contigs) -> Path | None:
        """Return where the reference lies, if it has all of a CRAM file's contigs under the same names.

        htslib would look for any other on the network.
        """
        names = {name for contig in contigs.values() for name in (contig.name, contig.namesake) if name}
        return self._location if names <= self._names else None

    def with_gc(self, plan: Plan) -> Plan:
        """Return the plan with a column `gc`, which is NaN for a window in a gap or on a contig that is not here."""
        gc_t = self._gc(plan.windows).round(GC_DECIMALS)
        return replace(plan, targets=plan.targets.assign(gc=gc_t))

    def without_gaps(self, plan: Plan) -> Plan:
        """Return a plan that `with_gc` made, without the bins that lie wholly in gaps."""
        has_contig_t = np.isin(plan.windows.contigs, list(self._contigs))[plan.windows.contig_t]
        is_gap_t = has_contig_t & plan.targets["gc"].isna().to_numpy()
        if is_gap_t.all():
            raise InputError(f"{self.path}: every bin lies in a gap. Check it and the targets.")
        return plan.take(~is_gap_t)

    def _compute_checksums(self, keys: list[str]) -> None:
        new_keys = [key for key in keys if key not in self._md5_by_key]
        futures = self._pool.map(_contig_md5, [self._contigs[key] for key in new_keys], location=self._location)
        self._md5_by_key.update(zip(new_keys, self._pool.gather(futures), strict=True))

    def _gc(self, windows: Windows) -> np.ndarray:
        contigs = [self._contigs.get(key) for key in windows.contigs]
        borders = np.searchsorted(windows.contig_t, np.arange(1, len(contigs)))
        starts_by_contig = np.split(positions(windows.first_t), borders)
        ends_by_contig = np.split(positions(windows.last_t), borders)
        futures = self._pool.map(_contig_gc, contigs, starts_by_contig, ends_by_contig, location=self._location)
        return np.concatenate(self._pool.gather(futures))


def _contig_md5(contig: Contig, location: Path) -> str:
    """Return a contig's checksum as a SAM header gives it: that of its bases in upper case."""
    digest = hashlib.md5(usedforsecurity=False)
    with open_fasta(location) as fasta:
        for start in range(0, contig.length, HASHED_BASES):
            bases = fasta.fetch(contig.name, start, start + HASHED_BASES)
            digest.update(bases.upper().encode())
    return digest.hexdigest()


def _contig_gc(contig: Contig | None, start_t: np.ndarray, end_t: np.ndarray, location: Path) -> np.ndarray:
    """Return the share of G and C among each window's A, C, G and T, or NaN if it has none or there is no contig."""
    gc_t = np.full(len(start_t), np.nan)
    if contig is None:
        return gc_t
    with open_fasta(location) as fasta:
        for row, (start, end) in enumerate(zip(start_t.tolist(), end_t.tolist(), strict=True)):
            bases = fasta.fetch(contig.name, start - 1, end).encode()
            is_gc = bases.translate(_GC_AS_ONE, _NOT_BASES)
            if is_gc:
                gc_t[row] = np.count_nonzero(np.frombuffer(is_gc, np.uint8)) / len(is_gc)
    return gc_t
