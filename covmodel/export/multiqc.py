"""The samples' table, as custom content that MultiQC finds by its file name."""

import json
from pathlib import Path

import pandas as pd

from covmodel.io.names import label

_COLUMNS = {
    "status": {"title": "Status", "description": "PASS, or why the sample is flagged"},
    "sex": {"title": "Sex", "description": "Karyotype, from the depth"},
    "depth": {"title": "Depth", "description": "Reads at a typical target with two copies", "format": "{:,.0f}"},
    "noise": {"title": "Noise", "description": "Spread of the log copy ratios", "format": "{:.3f}", "scale": "OrRd"},
    "calls": {"title": "Calls", "description": "PASS calls", "format": "{:,.0f}"},
    "callable": {"title": "Callable", "description": "Targets that are no blind spots", "suffix": "%", "max": 100},
}


def write_multiqc(samples: pd.DataFrame, path: Path) -> None:
    """Write the main columns of the table of samples as JSON."""
    percent_callable = (samples["callable"] * 100).round(2)
    table = samples[list(_COLUMNS)].assign(callable=percent_callable)
    table = table.set_axis(samples["sample"].map(label))
    rows_by_sample = json.loads(table.to_json(orient="index"))
    content = {
        "id": "covmodel",
        "section_name": "covmodel",
        "description": "Quality control of the samples in which copy-number variants were called.",
        "plot_type": "table",
        "pconfig": {"id": "covmodel_samples", "title": "covmodel: samples"},
        "headers": _COLUMNS,
        # Outside a list, MultiQC would trim the names, and merge the rows of S1 and S1.sorted.
        "data": [rows_by_sample],
    }
    path.write_text(json.dumps(content) + "\n")
