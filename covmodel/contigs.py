"""Contig names, whichever way a file spells them."""


def canonical_contig(name: str) -> str:
    """One spelling for matching: `chr1` is `1`, `chrx` is `X`, and `chrM` is `MT`."""
    bare = name.strip().upper().removeprefix("CHR")
    return "MT" if bare == "M" else bare


def contig_rank(name: str) -> tuple[int, int, str]:
    """Sort key: numbered contigs, then X, Y and MT, then all others by name."""
    bare = canonical_contig(name)
    if bare.isdecimal():
        return 0, int(bare), ""
    if bare in ("X", "Y", "MT"):
        return 1, ("X", "Y", "MT").index(bare), ""
    return 2, 0, bare
