"""The statuses of samples, by name, as one flag for each sample. Describe a new one in docs/interpreting.md."""

import numpy as np

from covmodel.calls.events import Events
from covmodel.calls.filters import Reasons, has_any
from covmodel.core.arrays import changes, stretches
from covmodel.fit.finished import FinishedFit

# A sample fails with more PASS calls than this ratio to the typical sample's, plus this margin. Both are by judgement.
# The margin is for small panels, where the typical sample has none.
MANY_CALLS_RATIO = 4
MANY_CALLS_MARGIN = 15
# One rearrangement can leave many events on a chromosome. They count as one if they are clean, which is by judgement:
CLEAN_NOISE_RATIO = 1.5  # of the sample's noise to the typical sample's, at most
CLEAN_QUALITY = 30
CLEAN_COPIES = 0.3  # between the depth and the copy number, at most
# By judgement: with this share of another person's reads, that person's CNVs can be called as mosaics.
MAX_CONTAMINATION = 0.15


def sample_failures(fit: FinishedFit, confident: Events) -> Reasons:
    """Return the statuses that fail a sample, given the events that would otherwise pass."""
    survey = fit.survey
    failures = {
        "empty": survey.masks.empty_s,
        "low_depth": survey.low_depth_s,
        "noisy": fit.noisy_s & ~survey.low_depth_s,
        "missing_reads": survey.missing_reads_s & ~fit.noisy_s & ~survey.low_depth_s,
    }
    if survey.alleles:
        samples = survey.alleles.samples
        failures["contaminated"] = samples.is_contaminated_s & (samples.contamination_s >= MAX_CONTAMINATION)
    sound_s = ~has_any(failures)
    failures["many_calls"] = sound_s & _has_many_calls(fit, confident, sound_s)
    return failures


def _has_many_calls(fit: FinishedFit, confident: Events, sound_s: np.ndarray) -> np.ndarray:
    """Tell for each sample whether it has far more calls than the typical one."""
    calls_s = np.bincount(confident.sample, minlength=len(sound_s))
    noise_s = fit.state.noise_s
    against = fit.problem.against
    typical_calls = against.model.typical.calls if against else np.median(calls_s[sound_s])
    typical_noise = against.model.typical.noise if against else np.median(noise_s[sound_s])

    is_whole = np.abs(confident.ratio * confident.ploidy - confident.cn) <= CLEAN_COPIES
    is_quiet_s = noise_s <= CLEAN_NOISE_RATIO * typical_noise
    clean = confident[is_whole & (confident.quality >= CLEAN_QUALITY) & is_quiet_s[confident.sample]]
    first, stop = stretches(changes(clean.sample, fit.survey.places.contig_t[clean.first]))
    spared_s = np.zeros(len(sound_s), np.int64)
    np.maximum.at(spared_s, clean.sample[first], stop - first - 1)
    return calls_s - spared_s > MANY_CALLS_RATIO * typical_calls + MANY_CALLS_MARGIN


def sample_warnings(fit: FinishedFit, failed_s: np.ndarray) -> Reasons:
    """Return the statuses that do not fail a sample."""
    survey = fit.survey
    each_s = np.arange(len(failed_s))
    broad = fit.shared.broad
    region_sizes = np.bincount(survey.region_t)[survey.region_t[broad.first]]
    is_whole_mosaic = broad.is_mosaic & (broad.stop - broad.first == region_sizes)
    warnings = {
        "duplicate": (survey.person_s != each_s) & ~survey.masks.empty_s,
        "sex_mismatch": survey.sex.mismatch_s & ~survey.masks.empty_s & ~survey.missing_reads_s,
        "fractional_ploidy": np.isin(each_s, broad.sample[is_whole_mosaic]) & ~failed_s,
    }
    if survey.alleles:
        warnings["contaminated"] = survey.alleles.samples.is_contaminated_s
        warnings["variants_mismatch"] = survey.alleles.is_misfit_s & ~failed_s
    return warnings
