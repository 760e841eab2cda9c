"""The families whose members were called in different batches, and so can be traced only once those are merged."""

from dataclasses import replace

import numpy as np
import pandas as pd

from covmodel.blocks.pool import Pool
from covmodel.calls.inheritance import with_family
from covmodel.calls.pedigree import ROLES
from covmodel.data.columns import CALLS, SAMPLES
from covmodel.data.findings import Findings

FAMILY_COLUMNS = ["father", "mother", "family_note"]
INHERITANCE_COLUMNS = ["inheritance", "inheritance_quality", "inheritance_note", "parent_of_origin"]


def with_joined_families(findings: Findings, given: pd.DataFrame | None, pool: Pool) -> Findings:
    """Trace the children of a given pedigree, and those with a parent in another batch. The others stay as they are."""
    samples = findings.samples
    families = [] if given is None else [given]
    if "father" in samples:
        parent_s2 = findings.parent_columns()
        batch_s = pd.factorize(samples["batch"])[0]
        is_apart_s = ((parent_s2 >= 0) & (batch_s[parent_s2] != batch_s[:, None])).any(axis=1)
        families.append(samples.loc[is_apart_s, ["sample", *ROLES]].rename(columns={"sample": "child"}))
    if not any(map(len, families)):
        return findings

    parents = pd.concat(families, ignore_index=True).drop_duplicates("child").fillna("unknown")
    traced = with_family(findings, parents, pool=pool)
    children = parents["child"]
    new_samples = _taking(samples, traced.samples, FAMILY_COLUMNS, samples["sample"].isin(children))
    # A parent's own note says if the child's family is in doubt.
    is_doubted_s = ~samples["sample"].isin(children) & (traced.samples["family_note"] != "")
    both = (new_samples["family_note"] + ";" + traced.samples["family_note"])[is_doubted_s]
    new_samples.loc[is_doubted_s, "family_note"] = [
        ";".join(filter(None, dict.fromkeys(own.split(";")))) for own in both
    ]
    calls = _taking(findings.calls, traced.calls, INHERITANCE_COLUMNS, findings.calls["sample"].isin(children))
    homozygosity = traced.homozygosity
    if homozygosity is not None:
        homozygosity = homozygosity.drop_duplicates(["sample", "contig", "start", "end", "kind"], ignore_index=True)
    return replace(
        findings, samples=SAMPLES.in_order(new_samples), calls=CALLS.in_order(calls), homozygosity=homozygosity
    )


def _taking(old: pd.DataFrame, new: pd.DataFrame, names: list[str], is_taken: pd.Series) -> pd.DataFrame:
    """Return a table with some columns of a new version of it, in some rows."""
    columns = {}
    for name in new.columns.intersection(names):
        blank = np.nan if new[name].dtype.kind == "f" else ""
        columns[name] = new[name].where(is_taken, old.get(name, blank))
    return old.assign(**columns)
