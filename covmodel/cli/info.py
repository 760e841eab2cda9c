"""`covmodel info`: what a saved model holds, and how it came about."""

from pathlib import Path
from typing import Annotated

from typer import Argument


def info(model: Annotated[Path, Argument(metavar="MODEL", help="OUT/model of a run or an update.")]) -> None:
    """Describe a saved model."""
    import json

    import pandas as pd

    from covmodel.data.model import Model

    found = Model.load(model)
    steps = pd.DataFrame(found.training.history)
    steps["parent"] = steps["parent"].fillna("-").str[:12]
    lines = {
        "Checksum": found.checksum,
        "Targets": f"{found.targets.usable_t.sum():,} of {len(found.targets.usable_t):,} can be called",
        "Genome": found.genome or "unknown",
        "Recipe": json.dumps(found.recipe) if found.recipe else "none recorded",
        "Samples": f"{found.training.n_samples:,} seen, which weigh as {found.training.weight:,.0f} after forgetting",
        "Typical": f"depth {found.typical.count:.0f}, noise {found.typical.noise:.3f}",
        "Factors": len(found.priors.precision_k),
        "Sites": f"{len(found.site_counts.first):,} recurrent CNVs",
    }
    print(*(f"{name:9}{value}" for name, value in lines.items()), "", steps.to_string(index=False), sep="\n")
