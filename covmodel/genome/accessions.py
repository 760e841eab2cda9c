"""The accessions under which RefSeq and GenBank keep the human chromosomes. Their versions tell the build."""

from collections.abc import Iterable

from covmodel.genome.builds import CHROMOSOMES

# From NCBI's assembly reports. Each chromosome's version in GRCh38 is one more.
_GRCH37_VERSIONS = (10, 11, 11, 11, 9, 11, 13, 10, 11, 10, 9, 11, 10, 8, 9, 9, 10, 9, 9, 10, 8, 10, 10, 9)
_MITOCHONDRIA = ("NC_012920", "NC_001807", "J01415", "CP068254")  # several builds share these


def _accessions_of(index: int) -> dict[str, str]:
    """Return the build of each accession of the chromosome that has this index in CHROMOSOMES."""
    version = _GRCH37_VERSIONS[index]
    # GenBank numbers CHM13 backwards, and its Y is another person's.
    chm13_in_genbank = "CP086569.2" if CHROMOSOMES[index] == "Y" else f"CP{68277 - index:06}.2"
    return {
        f"NC_{1 + index:06}.{version}": "GRCh37",
        f"NC_{1 + index:06}.{version + 1}": "GRCh38",
        f"NC_{60925 + index:06}.1": "CHM13",
        f"CM{663 + index:06}.1": "GRCh37",
        f"CM{663 + index:06}.2": "GRCh38",
        chm13_in_genbank: "CHM13",
    }


def _without_version(accession: str) -> str:
    return accession.partition(".")[0]


_BUILD_BY_ACCESSION = {}
_CHROMOSOME_BY_ACCESSION = dict.fromkeys(_MITOCHONDRIA, "MT")
for _index, _chromosome in enumerate(CHROMOSOMES):
    for _accession, _build in _accessions_of(_index).items():
        _BUILD_BY_ACCESSION[_accession] = _build
        _CHROMOSOME_BY_ACCESSION[_without_version(_accession)] = _chromosome


def chromosome_of(accession: str) -> str | None:
    """Return the chromosome that an accession in upper case stands for, with any version or none."""
    return _CHROMOSOME_BY_ACCESSION.get(_without_version(accession))


def refseq_accession(chromosome: str, build: str | None) -> str | None:
    """Return RefSeq's name for a chromosome of a build, or None if either is not known."""
    own = _accessions_of(CHROMOSOMES.index(chromosome)) if chromosome in CHROMOSOMES else {}
    return next((name for name, its_build in own.items() if its_build == build and name.startswith("NC_")), None)


def build_of_accessions(names: Iterable[str]) -> str | None:
    """Return the build that the accessions among some contigs' names belong to, if they tell just one."""
    builds = {_BUILD_BY_ACCESSION.get(name.upper()) for name in names} - {None}
    return builds.pop() if len(builds) == 1 else None
