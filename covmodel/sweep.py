"""One block's part of the PCA start and of an EM sweep. These are pure functions, so any worker may run them again."""

from dataclasses import dataclass, replace
from functools import reduce
from operator import add

import numpy as np

from covmodel import layout
from covmodel.arrays import F32, Array, Sums
from covmodel.blocks.block import Block, tiles
from covmodel.blocks.device import array_module, to_host
from covmodel.calling import hmm
from covmodel.calling.common import suspect_targets
from covmodel.calling.emissions import Evidence, likelihoods
from covmodel.calling.ploidy import WindowSums
from covmodel.calling.tails import Misfits
from covmodel.calling.transitions import Sites, tally_draws
from covmodel.em.params import SampleParams, TargetParams
from covmodel.em.priors import PriorSums, prior_sums
from covmodel.em.samples import SampleSums, sample_gain, sample_sums
from covmodel.em.targets import Regression, update_targets
from covmodel.pca.depth import depth_histograms, log_counts
from covmodel.pca.factors import Covariance, covariance, standardized_contrasts
from covmodel.pca.loadings import project_targets, take_dropouts
from covmodel.state import BlockState, BlockView, Departures, Facts, Shared


def _log_counts(block: Block, facts: Facts, ploidy_rs: np.ndarray) -> Array:
    xp = array_module(block.counts_ts)
    return log_counts(block.counts_ts, xp.asarray(ploidy_rs)[xp.asarray(facts.region_t)])


def _residuals(block: Block, facts: Facts, samples: SampleParams, ploidy_rs: np.ndarray) -> Array:
    """Log counts less the covariates' part, of the samples that teach."""
    xp = array_module(block.counts_ts)
    known_ts = xp.asarray(facts.covariate_tb) @ xp.asarray(samples.covariate_sb).T
    residual_ts = _log_counts(block, facts, ploidy_rs) - known_ts
    return (
        residual_ts if samples.teaches_s.all() else residual_ts.take(xp.asarray(np.flatnonzero(samples.teaches_s)), 1)
    )


def measure_depth(block: Block, facts: Facts, *, samples: SampleParams, ploidy_rs: np.ndarray) -> np.ndarray:
    return depth_histograms(_log_counts(block, facts, ploidy_rs), samples.covariate_sb[:, 0], samples.teaches_s > 0)


def measure_covariance(block: Block, facts: Facts, *, samples: SampleParams, ploidy_rs: np.ndarray) -> Covariance:
    return covariance(standardized_contrasts(_residuals(block, facts, samples, ploidy_rs)))


def start_block(
    block: Block, facts: Facts, *, samples: SampleParams, ploidy_rs: np.ndarray, share_k: np.ndarray
) -> BlockState:
    residual_ts = _residuals(block, facts, samples, ploidy_rs)
    target, sample = take_dropouts(residual_ts)
    departures = Departures(target, np.flatnonzero(samples.teaches_s)[sample], np.zeros(len(target), F32))
    params = project_targets(residual_ts, samples.design_sp[samples.teaches_s > 0], share_k).apply(to_host)
    return BlockState(params, departures, Sites.none(len(block.rows)), np.zeros(len(block.rows), bool))


@dataclass(frozen=True)
class Learned(Sums):
    """A block's evidence about the shared parameters."""

    samples: SampleSums
    priors: PriorSums


@dataclass(frozen=True)
class Scores(Sums):
    log_likelihood: float  # of the leave-one-out predictions, relative to a perfect fit
    cells: int
    draws_c: np.ndarray


@dataclass(frozen=True)
class Swept:
    state: BlockState
    learned: Learned | None
    scores: Scores
    windows: WindowSums
    misfits: Misfits | None


def _fit_targets(view: BlockView, *, learn: bool) -> tuple[TargetParams, Evidence, Learned | None]:
    xp, counts_ts = view.xp, view.cells.counts_ts
    side = Regression(view.shared.samples, view.shared.priors, counts_ts)
    evidence = Evidence(counts_ts, xp.empty(counts_ts.shape, F32), xp.empty(counts_ts.shape, F32))
    earlier, params, learned = view.shared.earlier.apply(xp.asarray), [], []
    for tile in tiles(counts_ts):
        cells, old, teaches_t = view.cells[tile], view.params[tile], view.teaches_t[tile]
        fit = update_targets(cells, old, side)
        evidence.expected_ts[tile], evidence.dispersion_ts[tile] = fit.expected_ts, fit.dispersion_ts
        params.append(fit.params.apply(to_host))
        if learn:
            learned.append(Learned(sample_sums(cells, fit, old, earlier, teaches_t, side), prior_sums(fit, teaches_t)))
    return TargetParams.join(params), evidence, reduce(add, learned) if learn else None


def transfer_block(block: Block, facts: Facts, state: BlockState, *, shared: Shared) -> np.ndarray:
    """The HMM's transfer matrix in the coming sweep. It needs that sweep's fit only near the block's ends."""
    view = BlockView(block, facts, state, shared)
    side = Regression(shared.samples, shared.priors, block.counts_ts)

    def likelihoods_of(targets: slice) -> Array:
        fit = update_targets(view.cells[targets], view.params[targets], side)
        evidence = Evidence(block.counts_ts[targets], view.with_mosaics(fit.expected_ts, targets), fit.dispersion_ts)
        return likelihoods(evidence, shared.tail_s)[0]

    return hmm.transfer_matrix(likelihoods_of, view.chain()[0])


@dataclass(frozen=True)
class Pass:
    """A sweep over one block, with its dense arrays."""

    swept: Swept
    evidence: Evidence
    chain: hmm.Chain
    decoded: hmm.Decoded


def sweep_view(
    view: BlockView, forward_cs: np.ndarray | None, backward_cs: np.ndarray | None, *, learn: bool, inertia: float = 0
) -> Pass:
    """Update the targets given the copy numbers, then the copy numbers given leave-one-out predictions.

    The copy numbers that are kept for the next sweep have the share `inertia` of the old ones.
    """
    xp, facts, shared = view.xp, view.facts, view.shared
    params, evidence, learned = _fit_targets(view, learn=learn)
    normal_ts = xp.asarray(shared.normal_ploidy_rs.astype(F32))[xp.asarray(facts.region_t)]
    counted_t = (facts.region_t >= layout.X) & ~view.state.sites.inside_t
    windows = WindowSums.of(evidence, normal_ts, facts.window_t, xp.asarray(counted_t.astype(F32)))
    view.with_mosaics(evidence.expected_ts)

    chain, ploidy_js, is_rare_j = view.chain()
    likelihood_tcs, best_ts = likelihoods(evidence, shared.tail_s)
    decoded = hmm.decode(likelihood_tcs, chain, forward_cs, backward_cs)
    teaches_s = shared.samples.teaches_s
    scores = Scores(
        float(to_host((xp.log(decoded.fit_ts) + best_ts).sum(axis=0, dtype=np.float64)) @ teaches_s),
        int(to_host((evidence.counts_ts >= 0).sum(axis=0)) @ teaches_s.astype(np.int64)),
        tally_draws(to_host(decoded.draws_jcs), ploidy_js, is_rare_j[:, None] & (teaches_s > 0)),
    )
    suspect_t = suspect_targets(evidence, view.ploidy_ts, params, shared.samples, shared.priors)
    copies_ts = decoded.copies_ts + inertia * (view.copies() - decoded.copies_ts) if inertia else decoded.copies_ts
    state = BlockState(params, Departures.of(copies_ts, view.ploidy_ts), view.state.sites, suspect_t)
    misfits = Misfits.of(evidence, view.ploidy_ts, decoded.copies_ts) if learn else None
    return Pass(Swept(state, learned, scores, windows, misfits), evidence, chain, decoded)


def sweep_block(
    block: Block,
    facts: Facts,
    state: BlockState,
    forward_cs: np.ndarray | None,
    backward_cs: np.ndarray | None,
    *,
    shared: Shared,
    learn: bool,
    inertia: float = 0,
) -> Swept:
    return sweep_view(
        BlockView(block, facts, state, shared), forward_cs, backward_cs, learn=learn, inertia=inertia
    ).swept


def trial_gain(
    block: Block, facts: Facts, old: BlockState, new: BlockState, *, shared: Shared, step_su: np.ndarray
) -> np.ndarray:
    """The objective behind a sweep's sample sums: new targets, and the copy numbers that the sweep began with."""
    view = BlockView(block, facts, replace(old, params=new.params), shared)
    return sample_gain(view.cells, view.params, view.teaches_t, shared.samples, step_su)
