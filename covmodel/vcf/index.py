"""The index of a VCF's records."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from covmodel.io.tabix import write_index
from covmodel.vcf.contigs import contig_name


@dataclass(frozen=True)
class RecordPlaces:
    """Where a VCF's records lie in the genome."""

    contigs: list[str]  # those that have records, in order
    contig_j: np.ndarray
    pos_j: np.ndarray
    end_j: np.ndarray

    @classmethod
    def of(cls, records: pd.DataFrame) -> Self:
        """Return the places of the records that `find_records` gives."""
        contig_j, contigs = pd.factorize(records["contig"])
        return cls(
            contigs=contigs.tolist(),
            contig_j=contig_j,
            pos_j=records["pos"].to_numpy(np.int64),
            end_j=records["end"].to_numpy(np.int64),
        )

    def write_index(self, vcf: Path, address_j: np.ndarray) -> None:
        """Index the finished file, given the address of each record's line and then that of the end."""
        names = [contig_name(contig) for contig in self.contigs]
        write_index(vcf, names, self.contig_j, self.pos_j, self.end_j, address_j)
