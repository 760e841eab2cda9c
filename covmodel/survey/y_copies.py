"""Each sample's copies of Y, from the depth of targets outside the pseudoautosomal regions."""

import numpy as np

from covmodel.core.stats import MAD_TO_SD, row_quantile
from covmodel.survey.x_levels import COVERED_SHARE

# All of these are by judgement.
MAX_Y_COPIES = 3
MIN_Y_COVERED_SHARE = 0.25  # of the targets on Y; mismapped reads cover fewer in a woman
MALE_COVERED_SHARE = 0.7  # of the best sample's share of those targets, to be one of the men who set the scale
MIN_Y_RATIO = 0.12  # a man who has lost Y in most of his body's cells still has one
EXTRA_Y_DEVIATIONS = 5  # of the men's scatter, for a second Y


def count_y(depth_ts: np.ndarray, good_s: np.ndarray, typical_count: float, has_autosomes: bool) -> np.ndarray | None:
    """Return the copies of Y, on the scale of the men among the good samples, or None if it has no targets."""
    if not len(depth_ts):
        return None
    ratio_s = _ratios_to_men(depth_ts, good_s, typical_count)
    if not has_autosomes:  # depth was measured on X, so two Xs halve what Y seems to have
        ratio_s = np.minimum(ratio_s, 1)

    # A second copy must stand out from the men's scatter, which is wide if Y has few targets.
    has_y_s = ratio_s >= MIN_Y_RATIO
    men_ratios = ratio_s[has_y_s & good_s]
    scatter = MAD_TO_SD * np.median(np.abs(np.log(men_ratios))) if len(men_ratios) else 0
    stands_out_s = ratio_s > np.exp(EXTRA_Y_DEVIATIONS * scatter)
    return np.where(stands_out_s, np.rint(ratio_s).clip(1, MAX_Y_COPIES), has_y_s).astype(np.int64)


def _ratios_to_men(depth_ts: np.ndarray, good_s: np.ndarray, typical_count: float) -> np.ndarray:
    """Return each sample's median ratio to a typical man, or zeros if no good sample has reads on Y."""
    covered_share_s = (depth_ts > COVERED_SHARE * typical_count).mean(axis=0)
    best_share = covered_share_s[good_s].max()
    if best_share < MIN_Y_COVERED_SHARE:
        return np.zeros(len(good_s))
    is_man_s = good_s & (covered_share_s >= MALE_COVERED_SHARE * best_share)
    median_t = row_quantile(depth_ts[:, is_man_s])
    is_covered_t = median_t > COVERED_SHARE * typical_count
    return row_quantile((depth_ts[is_covered_t] / median_t[is_covered_t, None]).T)
