"""The centromeres of the human builds, with the satellite DNA beside them.

People differ there in the length of arrays of repeats, and reads do not map to one place. So depth is no copy number.
"""

import numpy as np

from covmodel.genome.builds import BUILDS, CHROMOSOMES
from covmodel.genome.regions import Coordinates

MEGABASE = 1_000_000

# Starts and ends in megabases. Those of GRCh37 and GRCh38 are UCSC's cytobands of the classes acen, gvar and stalk,
# cut short at the nearest protein-coding gene on each side, since the bands are coarse and hold genes such as PROS1.
# Those of CHM13 are the arrays of satellites around each centromere, and Yq12, rounded inwards.
# fmt: off
SATELLITES = {
    "GRCh37": (
        ("1", 121.5, 142.6), ("2", 90.6, 95.5), ("3", 89.6, 93.5), ("4", 49.1, 52.7), ("5", 46.1, 49.6),
        ("6", 58.7, 62.2), ("7", 58.0, 61.7), ("8", 43.3, 48.1), ("9", 47.4, 65.4), ("10", 38.8, 42.3),
        ("11", 51.6, 55.0), ("12", 34.2, 38.2), ("13", 0.0, 19.5), ("14", 0.0, 19.1), ("15", 0.0, 20.1),
        ("16", 34.6, 46.6), ("17", 22.2, 25.6), ("18", 15.4, 18.5), ("19", 24.4, 29.6), ("20", 26.1, 29.4),
        ("21", 11.1, 14.3), ("22", 0.0, 16.1), ("X", 58.1, 62.5), ("Y", 11.6, 13.4), ("Y", 28.8, 59.0),
    ),
    "GRCh38": (
        ("1", 121.7, 143.2), ("2", 91.8, 94.8), ("3", 89.5, 93.8), ("4", 49.1, 51.8), ("5", 46.1, 50.3),
        ("6", 58.5, 61.5), ("7", 58.1, 62.1), ("8", 43.4, 47.2), ("9", 42.2, 60.9), ("10", 38.5, 41.6),
        ("11", 51.0, 54.5), ("12", 34.1, 37.8), ("13", 0.0, 18.9), ("14", 0.0, 18.2), ("15", 0.0, 19.9),
        ("16", 35.3, 46.5), ("17", 22.7, 27.2), ("18", 15.4, 20.9), ("19", 24.2, 29.1), ("20", 26.1, 30.4),
        ("21", 10.7, 13.0), ("22", 0.0, 15.5), ("X", 58.1, 63.3), ("Y", 10.3, 10.6), ("Y", 26.6, 56.8),
    ),
    "CHM13": (
        ("1", 121.7, 142.2), ("2", 92.4, 94.6), ("3", 90.9, 96.4), ("4", 49.8, 55.3), ("5", 46.9, 50.9),
        ("6", 58.3, 61.0), ("7", 60.5, 63.7), ("8", 44.3, 46.3), ("9", 45.0, 76.6), ("10", 39.7, 41.9),
        ("11", 51.1, 54.4), ("12", 34.6, 37.2), ("13", 0.0, 17.5), ("14", 0.0, 12.7), ("15", 0.0, 17.6),
        ("16", 35.9, 52.2), ("17", 23.5, 27.5), ("18", 15.7, 21.1), ("19", 24.6, 29.7), ("20", 26.4, 32.9),
        ("21", 0.0, 11.3), ("22", 0.0, 15.7), ("X", 57.9, 60.9), ("Y", 10.6, 10.8), ("Y", 27.5, 62.0),
    ),
}
# fmt: on

# All are by judgement. Targets are a genome's bins if they hold this share of what they span, and more than any gene.
MIN_BINNED_SHARE = 0.5
MIN_BINNED_BASES = 5 * MEGABASE
# Capture designs keep clear of satellites, which are 6% of a genome. With more of their targets there than this,
# the coordinates are made up, or of another species.
MAX_CAPTURED_SHARE = 0.001


def in_centromeres(places: Coordinates, build: str) -> np.ndarray:
    """Tell for each target whether its middle lies in the satellites of this build."""
    inside_t = np.zeros(len(places.start_t), bool)
    for contig, start, end in SATELLITES[build]:
        rows = places.rows_on(contig)
        middle_t = (places.start_t[rows] + places.end_t[rows]) // 2
        inside_t[rows] |= (middle_t > start * MEGABASE) & (middle_t <= end * MEGABASE)
    return inside_t


def find_centromeres(places: Coordinates, builds: list[str], has_reads_t: np.ndarray) -> np.ndarray:
    """Tell for each target whether it lies in a centromere, where no user has said what the build is.

    `builds` are those that the data leave open. A genome's bins count if any of them has a centromere there, and
    captured targets only if all do, so that no gene is lost. Coordinates that seem to be made up have no centromeres.
    """
    nowhere_t = np.zeros(len(places.start_t), bool)
    builds = [name for name in places.fitting_builds() if name in builds]
    if not builds:
        return nowhere_t
    inside_jt = [in_centromeres(places, name) for name in builds]
    if not _are_bins(places):
        inside_t = np.all(inside_jt, axis=0)
        return inside_t if inside_t.mean() <= MAX_CAPTURED_SHARE else nowhere_t

    ending_jt = [each_t for name, each_t in zip(builds, inside_jt, strict=True) if _reach_an_end(places, name)]
    if ending_jt:
        return np.any(ending_jt, axis=0)
    inside_t = np.any(inside_jt, axis=0)
    # Real satellites have gaps of the assembly, or repeats that no read maps to. Those bins are empty or left out.
    follows_hole_t = np.r_[False, places.start_t[1:] > places.end_t[:-1] + 1]
    return inside_t if (inside_t & (follows_hole_t | ~has_reads_t)).any() else nowhere_t


def _are_bins(places: Coordinates) -> bool:
    """Tell whether the targets tile a genome, or a large part of one."""
    held = (places.end_t - places.start_t + 1).sum()
    contigs = [places.rows_on(name) for name in places.names]
    spanned = sum(places.end_t[rows][-1] - places.start_t[rows][0] + 1 for rows in contigs)
    return bool(held >= max(MIN_BINNED_BASES, MIN_BINNED_SHARE * spanned))


def _reach_an_end(places: Coordinates, build: str) -> bool:
    """Tell whether some chromosome's last target ends at its very last base in this build."""
    lengths = zip(CHROMOSOMES, BUILDS[build].lengths, strict=True)
    return any(length in places.end_t[places.rows_on(name)][-1:] for name, length in lengths)
