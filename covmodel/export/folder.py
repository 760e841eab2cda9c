"""An export: a new folder with the formats that were asked for."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from covmodel.data.findings import Findings
from covmodel.errors import InputError
from covmodel.export import calls, ratios, studies, workbook
from covmodel.export.selection import Selection
from covmodel.io.atomic import require_new_folder, whole_folder
from covmodel.io.tsv import tsv_bytes

WRITERS: dict[str, Callable[[Selection, Path], None]] = {
    "xlsx": workbook.write_workbook,  # first, as it alone can refuse
    "vcf": calls.write_vcfs,
    "bed": calls.write_bed,
    "seg": calls.write_seg,
    "ratios": ratios.write_matrix,
    "tracks": ratios.write_tracks,
    "genes": studies.write_gene_matrix,
    "plink": studies.write_plink,
}


def export(result: Findings, out: Path, formats: list[str], columns: np.ndarray) -> None:
    wanted = {name.lower() for name in formats}
    if not wanted or wanted - set(WRITERS):
        raise InputError(f"Cannot export {min(wanted - set(WRITERS), default='')!r}. Choose from {', '.join(WRITERS)}.")
    if not len(columns):
        raise InputError("The list of samples to export is empty. Name some, or give no list to export all.")
    require_new_folder(out)
    selection = Selection(result, columns)
    with whole_folder(out) as folder:
        for name in filter(wanted.__contains__, WRITERS):
            WRITERS[name](selection, folder)
        if wanted & {"vcf", "tracks"}:
            stems = pd.DataFrame({"sample": selection.names, "file": selection.stems})
            (folder / "files.tsv").write_bytes(tsv_bytes(stems))
