"""The blind spots as the page holds them: one bit for each sample and each target, or else each gene."""

from dataclasses import dataclass

import numpy as np

from covmodel.blocks.pool import Future, Pool
from covmodel.calls.blind_spots import read_bits
from covmodel.core.arrays import Sized, stretches
from covmodel.data.evidence import EvidenceStore
from covmodel.data.findings import Findings
from covmodel.report.cells import rows_of_tasks
from covmodel.report.limits import Limits


@dataclass(frozen=True)
class _Bits(Sized):
    """The bits of some adjacent stretches of targets. The first and the last may reach into other parts."""

    first_stretch: int
    bits: np.ndarray


def blind_spot_content(findings: Findings, limits: Limits, pool: Pool) -> tuple[Future | None, list[str]]:
    """Return the future of the blind spots in as much detail as the limits allow, and what that leaves out."""
    evidence = findings.evidence
    n_targets = len(findings.targets)
    max_rows = min(limits.rows, limits.blind_bits // len(findings.samples))
    if n_targets <= max_rows:
        return _start(pool, evidence, "target", np.ones(n_targets, bool)), []
    opens_gene_t = findings.genes.opens_t
    if opens_gene_t.sum() <= max_rows:
        omission = "Blind spots are shown by gene, without their targets. `covmodel blind-spots` gives their extents."
        return _start(pool, evidence, "gene", opens_gene_t), [omission]
    return None, ["Blind spots are shown only as a share of each sample. `covmodel blind-spots` lists them all."]


def _start(pool: Pool, evidence: EvidenceStore, unit: str, opens_t: np.ndarray) -> Future:
    """Start to find the bits of some stretches of targets. `opens_t` marks the first target of each."""
    stretch_t = np.cumsum(opens_t) - 1
    parts = []
    for rows in rows_of_tasks(evidence):
        own = slice(rows.start, rows.stop)
        parts.append(pool.submit(_blind_bits, evidence, rows, opens_t[own], int(stretch_t[rows.start])))
    return pool.submit(_join, unit, *parts)


def _blind_bits(evidence: EvidenceStore, rows: range, opens_t: np.ndarray, first_stretch: int) -> _Bits:
    """Return a bit for each stretch in some rows and each sample, which is set if any target has too little power.

    The page itself takes a failed sample for blind everywhere.
    """
    chunk_rows = evidence.array("power").chunk_rows
    bits = np.concatenate([read_bits(evidence, low // chunk_rows)[0] for low in rows[::chunk_rows]])
    starts, _ = stretches(opens_t)
    if len(starts) < len(bits):
        bits = np.bitwise_or.reduceat(bits, starts)
    return _Bits(first_stretch=first_stretch, bits=bits)


def _join(unit: str, *parts: _Bits) -> dict[str, str | np.ndarray]:
    last = parts[-1]
    bits = np.zeros((last.first_stretch + len(last.bits), last.bits.shape[1]), np.uint8)
    for part in parts:
        bits[part.first_stretch : part.first_stretch + len(part.bits)] |= part.bits
    return {"by": unit, "bits": bits}
