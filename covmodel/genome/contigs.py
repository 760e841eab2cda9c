"""Contig names, whichever way a file spells them."""

from collections.abc import Collection, Mapping
from functools import lru_cache

from covmodel.genome.accessions import chromosome_of
from covmodel.genome.builds import BUILDS

LAST_CONTIGS = ("X", "Y", "MT")  # in genome order, after the numbered ones
HUMAN_AUTOSOMES = 22
# Some tools number all human chromosomes. The mitochondrion is 25 in most, and 26 in PLINK.
NAME_BY_NUMBER = {"23": "X", "24": "Y", "25": "MT", "26": "MT"}
MAX_MITOCHONDRIAL_BASES = 16_571  # hg19's, which is the longest
# By judgement: a human design with all autosomes reaches past this on one of them, and a fish's chromosomes do not.
MIN_HUMAN_REACH = 100_000_000
MAX_CACHED_CONTIGS = 4096  # by judgement: room for the contigs of GRCh38, which each file of a cohort names again


@lru_cache(maxsize=MAX_CACHED_CONTIGS)
def canonical_contig(name: str) -> str:
    """Return the one spelling by which contigs are matched: `chr1` is `1`, `NC_000023.11` is `X`, and `chrM` is `MT`.

    A name alone cannot tell whether `23` is X. `renamed_numbers` and `contig_among` do that.
    """
    bare = name.strip().upper().removeprefix("CHR")
    if bare.isdecimal():
        return bare.lstrip("0") or "0"
    if bare == "M":
        return "MT"
    return chromosome_of(bare) or bare


def renamed_numbers(last_base: Mapping[str, int]) -> dict[str, str]:
    """Return the chromosome that each contig past 22 stands for, or nothing if they may be another species' autosomes.

    `last_base` has the length of each of a file's contigs, or the last base that it mentions, by canonical name.
    The contigs' genome order is the same under their new names.
    """
    numbers = _numbers_past_autosomes(last_base)
    if not numbers or "X" in last_base or not set(numbers) <= set(NAME_BY_NUMBER):
        return {}
    renamed = {number: NAME_BY_NUMBER[number] for number in numbers}
    named = {renamed.get(name, name): base for name, base in last_base.items()}
    if len(named) < len(last_base) or ("MT" in renamed.values() and "Y" in last_base):
        return {}
    if "MT" in renamed.values() and named["MT"] > MAX_MITOCHONDRIAL_BASES:
        return {}
    has_all_autosomes = all(str(number) in named for number in range(1, HUMAN_AUTOSOMES + 1))
    if has_all_autosomes and max(named.values()) < MIN_HUMAN_REACH:
        return {}
    return renamed if any(build.holds(named) for build in BUILDS.values()) else {}


def contig_among(name: str, known: Collection[str]) -> str:
    """Return the canonical name that a contig has in another file, whose contigs are `known` by their canonical names.

    So `23` is X unless that file has autosomes past 22. The name that is returned need not be among the known.
    """
    key = canonical_contig(name)
    if key in NAME_BY_NUMBER and not _numbers_past_autosomes(known):
        return NAME_BY_NUMBER[key]
    return key


def spelt_like(key: str, example: str) -> str:
    """Return a chromosome's canonical name with the prefix `chr` if the name of another contig has it."""
    prefix = example[:3]
    return prefix + key if prefix.upper() == "CHR" else key


def _numbers_past_autosomes(keys: Collection[str]) -> list[str]:
    return [key for key in keys if key.isdecimal() and int(key) > HUMAN_AUTOSOMES]


def contig_rank(name: str) -> tuple[int, int, str]:
    """Return the key that sorts contigs in genome order: numbered ones, then X, Y and MT, then all others by name."""
    bare = canonical_contig(name)
    if bare.isdecimal():
        return 0, int(bare), ""
    if bare in LAST_CONTIGS:
        return 1, LAST_CONTIGS.index(bare), ""
    return 2, 0, bare
