"""What is doubtful in a pedigree, given the samples that are present, their sexes and their statuses."""

from collections import defaultdict
from collections.abc import Container

import pandas as pd

from covmodel.core.display import listed
from covmodel.data.findings import PASS, Findings
from covmodel.inputs.sample_sheet import UNKNOWN_SEX

ROLES = ("father", "mother")
_MIX_UP = "The pedigree may be wrong or samples may have been mixed up, so inheritance is not given."

# The words of `family_note`, and what a patient's page says for each. None may name a sample.
FAMILY_NOTES = {
    **{f"{role}_absent": f"The {role} is not among the samples, and so was not tested." for role in ROLES},
    **{f"{role}_failed": f"The {role}'s sample failed its checks, and so was not used." for role in ROLES},
    **{f"{role}_flagged": f"The {role}'s sample is flagged with a warning." for role in ROLES},
    **{f"{role}_sex_mismatch": f"The {role}'s declared or measured sex does not fit. {_MIX_UP}" for role in ROLES},
    **{f"{role}_duplicate": f"The {role}'s sample seems to be the same as another. {_MIX_UP}" for role in ROLES},
    **{f"{role}_excluded": f"The {role}'s small variants do not fit the patient's. {_MIX_UP}" for role in ROLES},
    "child_sex_mismatch": f"The patient's measured sex is not the declared one. {_MIX_UP}",
    "child_duplicate": f"The patient's sample seems to be the same as another. {_MIX_UP}",
    "doubtful_as_parent": (
        "The pedigree names this patient as a parent in a family whose sexes or variants do not fit, or where a sample "
        "seems to be the same as another. The pedigree may be wrong, or the family's samples may have been mixed up."
    ),
}
# With any of these, it is not sure who is who in a trio. One mix-up takes two samples, so none of the three is trusted.
MIX_UPS = tuple(f"{role}_{fault}" for role in ("child", *ROLES) for fault in ("sex_mismatch", "duplicate", "excluded"))


def family_notes(samples: pd.DataFrame, parents: pd.DataFrame, excluded: Container[tuple[str, str]] = ()) -> pd.Series:
    """Return `family_note` for each row of `samples`.

    `parents` is a table of `parents_in`, with or without sexes. `excluded` has a child and a role for each parent whose
    variants do not fit.
    """
    people = _People(samples, parents)
    words_of: dict[str, list[str]] = defaultdict(list)
    for trio in parents.to_dict("records"):
        words = []
        for role in ("child", *ROLES):
            faults = people.faults(trio[role], role, trio.get(f"{role}_sex", UNKNOWN_SEX))
            if (trio["child"], role) in excluded:
                faults.append("excluded")
            words += [f"{role}_{fault}" for fault in faults]
        words_of[trio["child"]] += [word for word in words if word in FAMILY_NOTES]
        if set(words) & set(MIX_UPS):
            for role in ROLES:
                words_of[trio[role]].append("doubtful_as_parent")
    notes = [";".join(dict.fromkeys(words_of[name])) for name in samples["sample"]]
    return pd.Series(notes, index=samples.index, dtype=str)


def has_note(notes: pd.Series, *words: str) -> pd.Series:
    """Tell for each of some notes whether it holds any of the words."""
    return notes.map(lambda note: not set(words).isdisjoint(note.split(";"))).astype(bool)


def family_caveats(findings: Findings, sample: str) -> list[str]:
    """Return what a patient's page must say of their family. It is nothing if there was no pedigree."""
    note = findings.samples.iloc[findings.sample_columns(sample)[0]].get("family_note", "")
    return [FAMILY_NOTES[word] for word in note.split(";") if word in FAMILY_NOTES]


def pedigree_notes(samples: pd.DataFrame, parents: pd.DataFrame | None) -> list[str]:
    """Return a run's notes on its pedigree, given samples that have their `family_note`."""
    if parents is None or parents.empty:
        return []
    present = set(samples["sample"])
    has_child = parents["child"].isin(present)
    notes = []
    if not has_child.all():
        notes.append(f"Children in the pedigree who are not among the samples: {listed(parents['child'][~has_child])}.")
    named = parents.loc[has_child, list(ROLES)].to_numpy().ravel()
    if absent := [name for name in dict.fromkeys(named) if name and name not in present]:
        notes.append(f"Parents who are not among the samples, so that de novo cannot be told: {listed(absent)}.")
    mixed_up = samples[has_note(samples["family_note"], *MIX_UPS)]
    if len(mixed_up):
        children = listed(mixed_up["sample"] + " (" + mixed_up["family_note"] + ")")
        notes.append(
            f"Inheritance is unknown for {children}. "
            "Check the pedigree's columns for father, mother and sex, and whether samples were swapped."
        )
    return notes


class _People:
    """The samples, as members of a pedigree."""

    def __init__(self, samples: pd.DataFrame, parents: pd.DataFrame) -> None:
        members = samples[samples["sample"].isin(parents[["child", *ROLES]].to_numpy().ravel())]
        self._samples = {sample["sample"]: sample for sample in members.to_dict("records")}
        self._twins = set(samples["same_as"]) | set(samples["sample"][samples["same_as"] != ""])
        self._in_both_roles = set(parents["father"]) & set(parents["mother"])

    def faults(self, name: str, role: str, pedigree_sex: str) -> list[str]:
        """Return what is amiss with the person whom a pedigree names in some role, and with some sex."""
        sample = self._samples.get(name)
        # A failed sample's counts say nothing of its sex. A declared sex can show swapped columns even so.
        is_usable = sample is not None and not sample["failed"]
        sexes = [pedigree_sex]
        statuses = []
        if sample is not None:
            sexes.append(sample["declared_sex"])
        if sample is not None and is_usable:
            sexes.append(sample["sex"])
            statuses = sample["status"].split(";")
        has_y = {"Y" in sex for sex in sexes if sex != UNKNOWN_SEX}
        if role in ROLES:
            if name and not has_y and name in self._in_both_roles:
                has_y = {True, False}
            has_y.add(role == "father")
        faults = {
            "absent": sample is None,
            "failed": sample is not None and not is_usable,
            "sex_mismatch": len(has_y) > 1 or "sex_mismatch" in statuses,
            "duplicate": is_usable and name in self._twins,
            "flagged": bool(set(statuses) - {PASS, "sex_mismatch", "duplicate"}),
        }
        return [fault for fault, holds in faults.items() if holds]
