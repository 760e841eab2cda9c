"""Human genome builds: their names, their chromosomes' lengths, and their pseudoautosomal regions (PARs)."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from covmodel.errors import InputError

CHROMOSOMES = (*map(str, range(1, 23)), "X", "Y")
# In running text, "b37" may be part of a checksum, and "T2T" any gapless assembly.
MIN_SEARCHED_NAME_LENGTH = 4


@dataclass(frozen=True)
class Build:
    """One assembly of the human genome."""

    aliases: tuple[str, ...]
    lengths: tuple[int, ...]  # of CHROMOSOMES
    pars: tuple[tuple[str, int, int], ...]  # contig, start and end, 1-based and inclusive

    @property
    def length_by_name(self) -> dict[str, int]:
        """The length of each chromosome, by its canonical name."""
        return dict(zip(CHROMOSOMES, self.lengths, strict=True))

    def holds(self, last_base: Mapping[str, int]) -> bool:
        """Tell whether each chromosome is long enough for the last base that is given for it."""
        return all(last_base.get(name, 0) <= length for name, length in self.length_by_name.items())

    def in_par(self, is_x: np.ndarray, is_y: np.ndarray, middle: np.ndarray) -> np.ndarray:
        """Tell for each target whether its middle lies in a PAR."""
        inside = np.zeros(len(middle), bool)
        for contig, start, end in self.pars:
            on_contig = is_x if contig == "X" else is_y
            inside |= on_contig & (middle >= start) & (middle <= end)
        return inside


# fmt: off
BUILDS = {
    "GRCh37": Build(
        aliases=("hg19", "b37"),
        lengths=(
            249250621, 243199373, 198022430, 191154276, 180915260, 171115067, 159138663, 146364022,
            141213431, 135534747, 135006516, 133851895, 115169878, 107349540, 102531392, 90354753,
            81195210, 78077248, 59128983, 63025520, 48129895, 51304566, 155270560, 59373566,
        ),
        pars=(("X", 60001, 2699520), ("X", 154931044, 155260560), ("Y", 10001, 2649520), ("Y", 59034050, 59363566)),
    ),
    "GRCh38": Build(
        aliases=("hg38",),
        lengths=(
            248956422, 242193529, 198295559, 190214555, 181538259, 170805979, 159345973, 145138636,
            138394717, 133797422, 135086622, 133275309, 114364328, 107043718, 101991189, 90338345,
            83257441, 80373285, 58617616, 64444167, 46709983, 50818468, 156040895, 57227415,
        ),
        pars=(("X", 10001, 2781479), ("X", 155701383, 156030895), ("Y", 10001, 2781479), ("Y", 56887903, 57217415)),
    ),
    "CHM13": Build(
        aliases=("T2T", "T2T-CHM13"),
        lengths=(
            248387328, 242696752, 201105948, 193574945, 182045439, 172126628, 160567428, 146259331,
            150617247, 134758134, 135127769, 133324548, 113566686, 101161492, 99753195, 96330374,
            84276897, 80542538, 61707364, 66210255, 45090682, 51324926, 154259566, 62460029,
        ),
        pars=(("X", 1, 2394410), ("X", 153925835, 154259566), ("Y", 1, 2458320), ("Y", 62122810, 62460029)),
    ),
}
# fmt: on


def canonical_build(name: str) -> str:
    """Return the key in `BUILDS` of the build that a user names, in any letter case or by an alias."""
    for known, build in BUILDS.items():
        if str(name).strip().lower() in (spelling.lower() for spelling in (known, *build.aliases)):
            return known
    choices = [f"{known} ({', '.join(build.aliases)})" for known, build in BUILDS.items()]
    raise InputError(f"{name!r} is not a known build. Use {', '.join(choices[:-1])} or {choices[-1]}.")


def build_of_lengths(lengths: Mapping[str, int]) -> str | None:
    """Return the build whose lengths all the chromosomes among some contigs have. They go by canonical name."""
    present = {name: lengths[name] for name in CHROMOSOMES if name in lengths}
    for known, build in BUILDS.items():
        if present and present.items() <= build.length_by_name.items():
            return known
    return None


def builds_named_in(text: str) -> list[str]:
    """Return the builds that some text names, such as the header of an annotation."""
    named = []
    for known, build in BUILDS.items():
        spellings = [name for name in (known, *build.aliases) if len(name) >= MIN_SEARCHED_NAME_LENGTH]
        if re.search("|".join(spellings), text, re.IGNORECASE):
            named.append(known)
    return named


def build_named_in(header: list[str]) -> str | None:
    """Return the last build in the first line that names any, since a lifted file names its source first."""
    for line in header:
        words = re.findall(r"[A-Za-z0-9]+", line) if builds_named_in(line) else []
        named = [build for word in words for build in builds_named_in(word)]
        if named:
            return named[-1]
    return None
