"""What a reader of the calls should know about the run, in words."""

import numpy as np
import pandas as pd

from covmodel.data.model import Model
from covmodel.fit.finished import FinishedFit
from covmodel.genome.regions import X

FEW_SAMPLES = 10  # by judgement: half of the 20 that the docs ask for
# A new factor stands for a change in the assay if this many samples were this much noisier than the model's, and the
# update divides their noise by this much. Measured: no batch that was drawn from its model's own cohort reached both.
NEW_LOT_NOISE = 1.5
NEW_LOT_SAMPLES = 3
NEW_LOT_GAIN = 1.3
USUAL_SEXES = ("XX", "XY", "unknown")


def run_notes(fit: FinishedFit, samples: pd.DataFrame, model: Model) -> list[str]:
    """Return the notes of the input, the survey and the fit. `model` is the one that the run ends with."""
    notes = [*fit.problem.cohort.notes, *fit.survey.notes]
    if fit.survey.alleles:
        notes += fit.survey.alleles.notes(samples["sample"].to_numpy())
    if fit.problem.against:
        notes += _saved_model_notes(fit, model)
    if (n_samples := model.training.n_samples) <= FEW_SAMPLES:
        notes.append(f"Power is low: the model had only {n_samples} samples to learn from. 20 or more are better.")
    if n_unusual := (~samples["sex"].isin(USUAL_SEXES) & ~samples["failed"]).sum():
        notes.append(f"Samples that are neither XX nor XY: {n_unusual}. samples.tsv has their karyotypes.")
    has_x = (fit.problem.usable_t & (fit.survey.region_t == X)).any()
    if has_x and (n_unknown := (fit.survey.sex.unknown_s & ~samples["failed"]).sum()):
        notes.append(
            f"The counts do not tell sex in {n_unknown:,} of the samples. On X, their genotypes are left empty, "
            "and their calls that depend on sex are filtered. Declare sex with --samples."
        )
    return notes


def _saved_model_notes(fit: FinishedFit, model: Model) -> list[str]:
    saved = fit.problem.model
    notes = []
    if n_known := fit.problem.trained_before_s.sum():
        notes.append(f"Samples that the model had learned before, and that do not count twice: {n_known:,}.")
    if fit.noisy_s[fit.survey.masks.good_s].any():
        notes.append("The model does not describe the samples marked noisy. They failed, or are of another kit or lot.")
    if fit.state.training:
        n_trained = model.training.n_samples - saved.training.n_samples
        notes.append(f"The model learned from {n_trained:,} of the samples.")
        if n_new := fit.shared.n_factors - saved.n_factors:
            before_s = fit.state.training.called.noise_s
            is_changed_s = before_s >= np.maximum(NEW_LOT_NOISE * saved.typical.noise, NEW_LOT_GAIN * fit.state.noise_s)
            if is_changed_s[fit.shared.samples.trains_s > 0].sum() >= NEW_LOT_SAMPLES:
                notes.append(f"These samples share a new bias, as after a change of reagent lot. New factors: {n_new}.")
            else:
                notes.append(f"The model now describes more of the assay's usual variation. New factors: {n_new}.")
    return notes
