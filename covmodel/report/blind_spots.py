"""The blind spots as the page holds them: one bit for each sample and each target, or else each gene."""

from typing import Any

import numpy as np

from covmodel.calls.blind_spots import CALLABLE_PERCENT
from covmodel.core.arrays import stretches
from covmodel.data.evidence import EvidenceStore
from covmodel.data.findings import Findings
from covmodel.report.limits import Limits


def blind_spot_content(findings: Findings, limits: Limits) -> tuple[dict[str, Any] | None, list[str]]:
    """Return the blind spots in as much detail as the limits allow, and sentences on what that leaves out."""
    evidence = findings.evidence
    n_targets, n_samples = evidence.array("power").shape
    max_rows = min(limits.rows, limits.blind_bits // n_samples)
    if n_targets <= max_rows:
        return {"by": "target", "bits": _blind_bits(evidence, np.ones(n_targets, bool))}, []
    opens_gene_t = findings.genes.opens_t
    if opens_gene_t.sum() <= max_rows:
        omission = (
            "Blind spots are shown by gene, without the targets that they cover. blind_spots.tsv has their extents."
        )
        return {"by": "gene", "bits": _blind_bits(evidence, opens_gene_t)}, [omission]
    return None, ["Blind spots are shown only as a share of each sample. blind_spots.tsv lists them all."]


def _blind_bits(evidence: EvidenceStore, opens_t: np.ndarray) -> np.ndarray:
    """Return a bit for each stretch of targets and each sample, which is set if any target has too little power.

    `opens_t` marks the first target of each stretch. The page itself takes a failed sample for blind everywhere.
    """
    power = evidence.array("power")
    n_targets, n_samples = power.shape
    stretch_t = np.cumsum(opens_t) - 1
    all_bits = np.zeros((stretch_t[-1] + 1, (n_samples + 7) // 8), np.uint8)
    for low in range(0, n_targets, power.chunk_rows):
        rows = np.arange(low, min(low + power.chunk_rows, n_targets))
        # As an unsigned byte, NO_COPY lies above any power, so it is no blind spot.
        percent_ts = evidence.read_power(rows).astype(np.int8, copy=False).view(np.uint8)
        bits = np.packbits(percent_ts < CALLABLE_PERCENT, axis=1, bitorder="little")
        starts, _ = stretches(opens_t[rows])
        if len(starts) < len(rows):
            bits = np.bitwise_or.reduceat(bits, starts)
        # The first stretch may have begun in the chunk before.
        all_bits[stretch_t[low] : stretch_t[low] + len(starts)] |= bits
    return all_bits
