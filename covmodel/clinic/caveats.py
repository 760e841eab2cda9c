"""What the reader of a patient's page must know beside the verdicts, in whole sentences that name no other sample."""

from typing import Any

import pandas as pd

from covmodel.calls.inheritance import NOTES
from covmodel.calls.notes import USUAL_SEXES
from covmodel.calls.pedigree import family_caveats
from covmodel.data.findings import PASS, Findings
from covmodel.genome import regions
from covmodel.inputs.sample_sheet import UNKNOWN_SEX

STATUSES = {
    "empty": "It has almost no reads.",
    "low_depth": "It has far fewer reads than the other samples.",
    "noisy": "Its depth is far noisier than that of the other samples.",
    "missing_reads": "It lacks reads in more places than deletions can explain.",
    "many_calls": "It has far more calls than the other samples.",
    "duplicate": "Another sample of the run has the same counts or genotypes. Check whose these are.",
    "contaminated": "Some of its reads are another person's, which can hide a CNV. No gene is negative.",
    "variants_mismatch": "Its small variants show two Xs, and its depth one. The files may be those of two people.",
    "sex_mismatch": "The data contradict the declared sex. The sample may have been swapped.",
    "fractional_ploidy": "The depth of a whole chromosome lies between two copy numbers, as in a mosaic.",
}
CAUTIONS = {
    "low_mappability": "Reads map poorly to some of the call's targets, so their depth can mislead.",
    "duplicated_in_genome": "Some of the call's targets have a near copy elsewhere, whose reads can mislead.",
    "differs_by_batch": "This CNV is far more frequent in some batches than in others, and so may be an artefact.",
}

# How the run's notes on sex begin. Only they tell what sex rested on, as a result may report just some of its targets.
_X_ALONE = "Sex rests on X alone"
_FEW_GENES_ON_X = "X has few genes"


def patient_caveats(findings: Findings, sample: pd.Series) -> list[str]:
    """Return the caveats of a patient, given their row of the samples."""
    caveats = [*_status_caveats(findings, sample), *_sex_caveats(findings, sample)]
    caveats.extend(family_caveats(findings, sample["sample"]))
    if not findings.run.get("converged", True):
        caveats.append("The run's fit did not converge, so its calls are less sure than their qualities say.")
    return caveats


def call_caveats(call: dict[str, Any]) -> list[str]:
    """Return the caveats of a call."""
    words = f"{call['caution'] or ''};{call.get('inheritance_note') or ''}".split(";")
    sentences = CAUTIONS | NOTES
    caveats = [sentences.get(word, f"Caution: {_in_words(word)}.") for word in words if word]
    if call["frame"] and not call["has_sure_ends"]:
        caveats.append("The call's first or last exon is not sure, and so neither is the reading frame.")
    return caveats


def _in_words(code: str) -> str:
    return code.replace("_", " ")


def _status_caveats(findings: Findings, sample: pd.Series) -> list[str]:
    statuses = [status for status in sample["status"].split(";") if status != PASS]
    # Only the later of two samples with the same counts is flagged, but either may be the mislabelled one.
    if "duplicate" not in statuses and (findings.samples["same_as"] == sample["sample"]).any():
        statuses.append("duplicate")
    caveats = [STATUSES.get(status, f"The sample is flagged: {_in_words(status)}.") for status in statuses]
    if sample["failed"]:
        return ["This sample failed its checks. No gene could be judged. Repeat the test.", *caveats]
    return caveats


def _sex_caveats(findings: Findings, sample: pd.Series) -> list[str]:
    if sample["failed"]:
        return []
    sex = sample["sex"]
    fitted_region_t = findings.own_model.targets.region_t
    if sex == UNKNOWN_SEX:
        if not (fitted_region_t == regions.X).any():
            return ["The sex is not known: it was not declared, and the assay does not measure X."]
        return ["The sex is not known, and so neither is the normal number of copies of X. Declare the patient's sex."]

    def is_noted(beginning: str) -> bool:
        return any(note.startswith(beginning) for note in findings.run["notes"])

    caveats = []
    if sex not in USUAL_SEXES:
        caveats.append(
            f"The sex chromosomes read as {sex}, which is unusual. Their genes were called against that number of "
            "copies, so the missing or extra chromosome is not listed as a CNV. Confirm it with a karyotype."
        )
    if is_noted(_X_ALONE):
        caveats.append("Y was not measured. From X alone, 45,X reads as a man, and 47,XXY as a woman.")
    elif not (fitted_region_t == regions.Y).any():
        caveats.append("The sex is the declared one. The assay cannot check it.")
    if is_noted(_FEW_GENES_ON_X) and sample["declared_sex"] == UNKNOWN_SEX:
        caveats.append(
            "No sex was declared, and it was inferred from the few genes on X. A CNV of those genes can read as the "
            "other sex with no CNV: a man's duplication as a normal woman. Check the sex above, or declare it."
        )
    return caveats
