"""`covmodel info`: what a saved model holds, and how it came about."""

from pathlib import Path
from typing import Annotated

from typer import Argument


def info(model: Annotated[Path, Argument(metavar="MODEL", help="OUT/model of a run or an update.")]) -> None:
    """Describe a saved model."""
    import json

    import pandas as pd

    from covmodel.model import Model

    found = Model.load(model)
    steps = pd.DataFrame(found.history)
    steps["parent"] = steps["parent"].fillna("-").str[:12]
    lines = {
        "Checksum": found.checksum,
        "Targets": f"{found.usable_t.sum():,} of {len(found.usable_t):,} can be called",
        "Genome": found.genome or "unknown",
        "Recipe": json.dumps(found.recipe) if found.recipe else "none recorded",
        "Samples": f"{found.n_samples:,} seen, which weigh as {found.weight:,.0f} after forgetting",
        "Typical": f"depth {found.typical_count:.0f}, noise {found.typical_noise:.3f}",
        "Factors": len(found.precision_k),
        "Sites": f"{len(found.site_counts_j5):,} recurrent CNVs",
    }
    print(*(f"{name:9}{value}" for name, value in lines.items()), "", steps.to_string(index=False), sep="\n")
