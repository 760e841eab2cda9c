"""Contig names, whichever way a file spells them."""

LAST_CONTIGS = ("X", "Y", "MT")  # in genome order, after the numbered ones


def canonical_contig(name: str) -> str:
    """Return the one spelling by which contigs are matched: `chr1` is `1`, `chrx` is `X`, and `chrM` is `MT`."""
    bare = name.strip().upper().removeprefix("CHR")
    return "MT" if bare == "M" else bare


def contig_rank(name: str) -> tuple[int, int, str]:
    """Return the key that sorts contigs in genome order: numbered ones, then X, Y and MT, then all others by name."""
    bare = canonical_contig(name)
    if bare.isdecimal():
        return 0, int(bare), ""
    if bare in LAST_CONTIGS:
        return 1, LAST_CONTIGS.index(bare), ""
    return 2, 0, bare
