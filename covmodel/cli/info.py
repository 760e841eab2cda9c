"""The `info` command: what a saved model holds, and how it came about."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument

from covmodel.cli.summary import labelled_lines

SHORT_CHECKSUM = 12  # hexadecimal digits, which are plenty to tell a lab's models apart


def info(folder: Annotated[Path, Argument(metavar="MODEL", help="OUT/model of a run or an update.")]) -> None:
    """Describe a saved model."""
    import pandas as pd

    from covmodel.data.model import Model

    model = Model.load(folder)
    training = model.training
    rows = [
        ("Checksum", model.checksum),
        ("Targets", f"{model.targets.usable_t.sum():,} of {len(model.targets):,} can be called"),
        ("Genome", model.genome or "unknown"),
        ("Recipe", json.dumps(model.recipe) if model.recipe else "none recorded"),
        ("Samples", f"{training.n_samples:,} seen, which weigh as {training.weight:,.0f} after forgetting"),
        ("Typical", f"depth {model.typical.count:.0f}, noise {model.typical.noise:.3f}"),
        ("Factors", str(model.n_factors)),
        ("Response", f"one copy moves the depth by {model.response:.0%} of its share"),
        ("Sites", f"{len(model.site_counts.first):,} recurrent CNVs"),
    ]
    if model.paralogs:
        rows.append(("Paralogues", ", ".join(" and ".join(each.group.genes) for each in model.paralogs)))
    history = pd.DataFrame(training.history)
    history["parent"] = history["parent"].fillna("-").str[:SHORT_CHECKSUM]
    print(labelled_lines(rows))
    print()
    print(history.to_string(index=False))
