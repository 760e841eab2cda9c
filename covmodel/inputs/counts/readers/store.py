"""A store that covmodel saved. Its counts stay where they are."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from covmodel.data.cohort_store import open_store
from covmodel.inputs.counts.matrix import Matrix, ReadJob
from covmodel.inputs.targets import Source, with_column
from covmodel.io.named_path import name_of
from covmodel.io.text import FilePath


def read_store(path: FilePath, job: ReadJob) -> Matrix:
    """Open a store. It stands for the files that it was made from, and its seal is its checksum."""
    saved = open_store(path)
    source = Source(name_of(path), unit="target")
    rows = np.arange(len(saved.targets))
    targets = with_column(saved.targets, "line", rows + 1).combine_chunks()
    targets = with_column(targets, "contig", targets["contig"].cast(pa.string()).dictionary_encode())
    targets = with_column(targets, "name", targets["name"].cast(pa.string()))
    return Matrix(
        source=source,
        targets=targets,
        samples=saved.samples["sample"].to_pylist(),
        counts=saved.counts,
        rows=rows,
        provenance=replace(saved.provenance, checksums={source.name: saved.seal}),
        digest=saved.digest,
        sex=saved.samples["declared_sex"].to_pylist(),
    )
