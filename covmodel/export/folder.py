"""An export: a new folder with the formats that were asked for."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from covmodel.data.columns import NO_CALLS, UNTARGETED
from covmodel.data.findings import Findings
from covmodel.errors import InputError
from covmodel.export import association, calls, gene_matrix, parquet, plink, ratios, workbook
from covmodel.export.filters import Filters
from covmodel.export.selection import Selection
from covmodel.io.atomic import require_new_folder, whole_folder
from covmodel.io.tsv import tsv_bytes

# Each format's writers, in the order in which they run.
WRITERS: dict[str, list[Callable[[Selection, Path], None]]] = {
    "xlsx": [workbook.write_workbook],  # first, because it alone can refuse
    "vcf": [calls.write_vcfs],
    "bed": [calls.write_bed],
    "seg": [calls.write_seg],
    "ratios": [ratios.write_matrix],
    "tracks": [ratios.write_tracks],
    "genes": [gene_matrix.write_gene_matrix],
    "parquet": [parquet.write_parquet],
    "plink": [plink.write_plink, association.write_site_genotypes, association.write_gene_burden],
    "regenie": [association.write_regenie],
}
FORMATS_WITH_A_FILE_PER_SAMPLE = {"vcf", "tracks"}


def export(findings: Findings, out: Path, formats: list[str], columns: np.ndarray, filters: Filters) -> None:
    """Write the samples at the positions `columns` in some formats. The folder appears whole or not at all."""
    wanted = {name.lower() for name in formats}
    unknown = wanted - set(WRITERS)
    if unknown or not wanted:
        raise InputError(f"Cannot export {min(unknown, default='')!r}. Choose from {', '.join(WRITERS)}.")
    if not len(columns):
        raise InputError("The list of samples to export is empty. Name some, or give no list to export all.")
    require_new_folder(out)

    selection = Selection(findings=findings, columns=columns, filters=filters)
    with whole_folder(out) as folder:
        for name, writers in WRITERS.items():
            for write in writers if name in wanted else ():
                write(selection, folder)
        # Most formats hold only PASS calls, and would let a no-call pass for normal.
        if len(selection.no_calls):
            (folder / NO_CALLS.file_name).write_bytes(tsv_bytes(selection.no_calls))
        if selection.untargeted is not None:
            of_samples = selection.samples[["sample", "kit"]]
            (folder / UNTARGETED.file_name).write_bytes(tsv_bytes(selection.untargeted))
            (folder / "kits.tsv").write_bytes(tsv_bytes(of_samples))
        if wanted & FORMATS_WITH_A_FILE_PER_SAMPLE:
            file_names = pd.DataFrame({"sample": selection.names, "file": selection.stems})
            (folder / "files.tsv").write_bytes(tsv_bytes(file_names))
