"""Human genome builds: which ones some targets fit, and where their pseudoautosomal regions (PARs) lie."""

from dataclasses import dataclass

import numpy as np

CHROMOSOMES = (*map(str, range(1, 23)), "X", "Y")


@dataclass(frozen=True)
class Build:
    lengths: tuple[int, ...]  # of CHROMOSOMES
    pars: tuple[tuple[str, int, int], ...]  # 1-based, inclusive

    def holds(self, last_base: dict[str, int]) -> bool:
        return all(last_base.get(name, 0) <= length for name, length in zip(CHROMOSOMES, self.lengths, strict=True))

    def in_par(self, is_x: np.ndarray, is_y: np.ndarray, middle: np.ndarray) -> np.ndarray:
        inside = [(is_x if name == "X" else is_y) & (middle >= low) & (middle <= high) for name, low, high in self.pars]
        return np.logical_or.reduce(inside)


# fmt: off
BUILDS = {
    "GRCh37": Build(
        (249250621, 243199373, 198022430, 191154276, 180915260, 171115067, 159138663, 146364022, 141213431, 135534747,
         135006516, 133851895, 115169878, 107349540, 102531392, 90354753, 81195210, 78077248, 59128983, 63025520,
         48129895, 51304566, 155270560, 59373566),
        (("X", 60001, 2699520), ("X", 154931044, 155260560), ("Y", 10001, 2649520), ("Y", 59034050, 59363566)),
    ),
    "GRCh38": Build(
        (248956422, 242193529, 198295559, 190214555, 181538259, 170805979, 159345973, 145138636, 138394717, 133797422,
         135086622, 133275309, 114364328, 107043718, 101991189, 90338345, 83257441, 80373285, 58617616, 64444167,
         46709983, 50818468, 156040895, 57227415),
        (("X", 10001, 2781479), ("X", 155701383, 156030895), ("Y", 10001, 2781479), ("Y", 56887903, 57217415)),
    ),
    "CHM13": Build(
        (248387328, 242696752, 201105948, 193574945, 182045439, 172126628, 160567428, 146259331, 150617247, 134758134,
         135127769, 133324548, 113566686, 101161492, 99753195, 96330374, 84276897, 80542538, 61707364, 66210255,
         45090682, 51324926, 154259566, 62460029),
        (("X", 1, 2394410), ("X", 153925835, 154259566), ("Y", 1, 2458320), ("Y", 62122810, 62460029)),
    ),
}
# fmt: on
