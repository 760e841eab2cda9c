"""Groups of samples with a factor to themselves, such as a small batch, a family or a library sequenced twice.

That factor can take up any CNV which the group shares, and leave no trace in the residuals. It does leave one in the
loadings. Axis g lists the groups.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from covmodel.core.arrays import F32, Sized, spans
from covmodel.em.params import SampleParams
from covmodel.fit.block_state import NonNeutralCopies
from covmodel.fit.common.typical import TypicalTargets

MAX_LEADERS = 64  # by judgement: twice the most factors that a model has
# By judgement: the share of a group's shift that the factors must take up. With less, its residuals show the CNV.
MIN_ABSORBED_SHARE = 0.5
MAX_RELATIVES = 6  # by judgement: few families send more samples at once
MAX_MEMBERS = 12  # by judgement: a shift that all of a larger group share is a batch effect
# Tuned: a window is looked at if the factors move a group's log ratio this far, and by this many of their usual
# standard deviations. Those are given for each number of targets in a window. A longer event fills several windows.
MIN_SHIFT = 0.25
MIN_DEVIATIONS = {1: 4.0, 2: 3.0, 4: 2.5, 8: 2.5}
TYPICAL_EVENT_TARGETS = 3  # derived: the HMM's mean length of an event
MIN_LOOSE_SHARE = 0.8  # by judgement: with less absorbed, the other samples show how large the bias is
MIN_LOOSE_DEVIATION = 0.15  # derived: with less, a shift of one copy lost costs over 10 nats
TILE_WINDOWS = 2048  # tuned for speed


@dataclass(frozen=True)
class Groups(Sized):
    """The loadings that would take up a shift of 1 in the log counts of each group."""

    loading_kg: np.ndarray
    pull_sk: np.ndarray  # those that come closest to a shift of 1 in one sample alone, and so add up to any group's
    is_loose_s: np.ndarray  # whether a sample is one of a few whose shared bias could well be as large as a CNV

    @classmethod
    def of(cls, samples: SampleParams, typical: TypicalTargets, saved_samples_p: np.ndarray) -> Self:
        """Find the groups. `saved_samples_p` is how many samples of a saved model hold each coefficient in place."""
        design_sp = samples.design_sp.astype(np.float64) * samples.trains_s[:, None]
        gram_pp = design_sp.T @ design_sp + np.diag(saved_samples_p + 1e-6)
        pull_ps = np.linalg.solve(gram_pp, design_sp.T)
        leverage_s = np.vecdot(design_sp, pull_ps.T)
        leaders = np.argsort(-leverage_s, kind="stable")[:MAX_LEADERS]
        leaders = leaders[(np.abs(design_sp[leaders, 1:]) > 1e-3).any(axis=1)]

        def could_hide_a_cnv(member_sg: np.ndarray, least_share: float = MIN_ABSORBED_SHARE) -> np.ndarray:
            size_g = member_sg.sum(axis=0)
            fitted_sg = design_sp @ (pull_ps @ member_sg)
            return ((fitted_sg * member_sg).sum(axis=0) > least_share * size_g) & (size_g <= MAX_MEMBERS)

        # A leader's group is the samples whose fit follows its count at least half as much as its own fit does.
        member_sg = design_sp @ pull_ps[:, leaders] > leverage_s[leaders] / 2
        coefficient_pg, example_g = np.unique(pull_ps @ member_sg, axis=1, return_index=True)
        member_sg = member_sg[:, example_g]
        size_g = member_sg.sum(axis=0)
        # A single sample is left out of its own prediction, and the bias takes up what most samples share.
        has_loadings_g = (np.abs(coefficient_pg[1:]) > 1e-3).any(axis=0)
        is_group_g = could_hide_a_cnv(member_sg) & (size_g > 1) & has_loadings_g
        loading_kg = coefficient_pg[1:, is_group_g]

        covariance_kk = typical.covariance_of_mean(np.array([TYPICAL_EVENT_TARGETS]))[0]
        variance_g = 1 / (np.linalg.solve(covariance_kk, loading_kg) * loading_kg).sum(axis=0)
        is_loose_g = (variance_g > MIN_LOOSE_DEVIATION**2) & (size_g[is_group_g] <= MAX_RELATIVES)
        is_loose_g &= could_hide_a_cnv(member_sg[:, is_group_g], MIN_LOOSE_SHARE)

        # Relatives who each have a factor of their own form no such group. So each leader also stands for the
        # samples that usually move with it.
        usual_kl = covariance_kk @ design_sp[leaders, 1:].T
        usual_kl /= np.vecdot(usual_kl.T, design_sp[leaders, 1:])
        are_relatives_l = could_hide_a_cnv(design_sp[:, 1:] @ usual_kl > 0.5)
        return cls(
            loading_kg=np.hstack([loading_kg, usual_kl[:, are_relatives_l]]),
            pull_sk=pull_ps[1:].T.astype(F32),
            is_loose_s=member_sg[:, is_group_g][:, is_loose_g].any(axis=1),
        )

    def __len__(self) -> int:
        return self.loading_kg.shape[1]

    def shifts(self, precision_kk: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the weights that estimate each group's shift from some loadings, and the estimate's prior variance.

        `precision_kk` is that of the loadings' prior. It may have further axes in front, which the results keep.
        """
        weight_kg = precision_kk @ self.loading_kg
        variance_g = 1 / (weight_kg * self.loading_kg).sum(axis=-2)
        return weight_kg * variance_g[..., None, :], variance_g

    def hiding_targets(
        self, loading_tk: np.ndarray, usable_t: np.ndarray, linked_t: np.ndarray, typical: TypicalTargets
    ) -> np.ndarray:
        """Tell which targets lie in a window where the factors move some group as a CNV would, and seldom do."""
        hiding_t = np.zeros(len(loading_tk), bool)
        if not len(self):
            return hiding_t
        chain_t = np.cumsum(~linked_t)
        sum_wk = loading_tk * usable_t[:, None]
        for length, deviations in MIN_DEVIATIONS.items():
            if length > 1:
                sum_wk = sum_wk[: -length // 2] + sum_wk[length // 2 :]
            weight_kg, variance_g = self.shifts(np.linalg.inv(typical.covariance_of_mean(np.array([length]))[0]))
            least_g = length * np.maximum(deviations * np.sqrt(variance_g), MIN_SHIFT)
            weight_gk = (weight_kg / least_g).T.astype(F32)
            is_odd_w = np.zeros(len(sum_wk), bool)
            for low in range(0, len(sum_wk), TILE_WINDOWS):
                tile = slice(low, low + TILE_WINDOWS)
                is_odd_w[tile] = np.abs(weight_gk @ sum_wk[tile].T).max(axis=0) > 1
            first = np.flatnonzero(is_odd_w & (chain_t[: len(sum_wk)] == chain_t[length - 1 :]))
            hiding_t[spans(first, first + length)] = True
        return hiding_t & usable_t

    def contested_targets(self, copies: NonNeutralCopies, region_t: np.ndarray, ploidy_rs: np.ndarray) -> np.ndarray:
        """Tell at which targets a loose group's member has a CNV. It may be the others who have the opposite one."""
        own = copies[self.is_loose_s[copies.sample]]
        change_n = own.copies - ploidy_rs[region_t[own.target], own.sample]
        return np.isin(np.arange(len(region_t)), own.target[(np.abs(change_n) > 0.5) & (own.copies > 0.5)])
