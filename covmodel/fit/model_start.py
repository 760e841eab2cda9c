"""The start of a fit against a saved model: its targets as they were saved, and every sample as its typical one."""

from dataclasses import replace

import numpy as np

from covmodel.blocks.block import Block
from covmodel.core.arrays import F32
from covmodel.em.params import SampleParams, TargetParams
from covmodel.fit.block_state import BlockState, NonNeutralCopies, SharedParams, TargetProperties
from covmodel.fit.blockset import BlockSet, States
from covmodel.fit.problem import Problem
from covmodel.fit.state import FitState


def start_from_model(problem: Problem) -> FitState:
    """Return a first state in which no sample trains the model."""
    model = problem.model
    masks = problem.survey.masks
    n_samples = problem.n_samples
    covariate_sb = np.tile(model.typical.covariate_mean_b, (n_samples, 1))
    covariate_sb[:, 0] += masks.log_depth_s
    samples = SampleParams(
        covariate_sb=covariate_sb,
        factor_sk=np.zeros((n_samples, model.n_factors), F32),
        noise_s=np.ones(n_samples, F32),
        widening_s=np.ones(n_samples, F32),
        trains_s=np.zeros(n_samples, F32),
        seen_s=problem.trained_before_s.astype(F32),
    )
    shared = SharedParams.first(
        samples=samples,
        priors=replace(model.priors, moment_gpp=model.added.moment_gpp),
        ploidy_rs=masks.ploidy_rs,
        rates_c=model.rates_c,
        response=model.response,
        tail_s=np.full(n_samples, model.typical.tail, F32),
    )
    return FitState.first(shared, saved_states(problem.learning_blocks, shared))


def saved_states(blocks: BlockSet, shared: SharedParams) -> States:
    """Return the blocks' states as the saved model has them."""
    return blocks.map(saved_state, n_factors=shared.n_factors)


def saved_state(_block: Block, properties: TargetProperties, *, n_factors: int) -> BlockState:
    """Return one block's state as the saved model has it. A factor that the model lacks starts without loadings."""
    saved = properties.saved
    assert saved is not None and properties.saved_common is not None
    n_new = 1 + n_factors - saved.coefficient_tp.shape[1]
    coefficient_tp = np.pad(saved.coefficient_tp, ((0, 0), (0, n_new)))
    return BlockState(
        params=TargetParams(coefficient_tp=coefficient_tp, noise_t=saved.noise_t),
        copies=NonNeutralCopies.none(),
        common=properties.saved_common,
        suspect_t=np.zeros(len(coefficient_tp), bool),
    )
