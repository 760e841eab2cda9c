"""A sweep is a function of its state, and the schedules end."""

import numpy as np
import pytest

from covmodel import Options, cohort_from_array
from covmodel.blocks.pool import Pool
from covmodel.fit import schedule
from covmodel.fit.driver import Driver
from covmodel.fit.problem import Problem
from covmodel.fit.sweep import sweep
from covmodel.survey.survey import survey_cohort
from tests.support.cohorts import Truth


def test_every_step_gives_the_same_state_when_it_is_taken_again():
    truth = Truth(n_samples=20)
    truth.copies[40:44] = truth.rng.binomial(2, 0.7, 20)
    truth.copies[600:800, 5] = 3
    pool = Pool(None, threads=2)
    with cohort_from_array(truth.counts(), truth.targets, truth.names) as cohort:
        problem = Problem(
            cohort=cohort,
            survey=survey_cohort(cohort, pool, 128, genome=None, model=None),
            against=None,
            pool=pool,
            options=Options(block_targets=128),
            device="cpu",
            block_sizes={},
        )
        state = Driver(problem).state
        for step in schedule.RUN:
            once = sweep(problem, state, step)
            state = sweep(problem, state, step)
            assert state.trace == once.trace
            assert np.array_equal(state.shared.samples.factor_sk, once.shared.samples.factor_sk)
            params = [problem.learning_blocks.target_params(each.learning_states) for each in (once, state)]
            assert np.array_equal(params[0].coefficient_tp, params[1].coefficient_tp)
    assert state.position.steps == len(schedule.RUN)
    assert state.shared.broad.sample.tolist() == [5]


@pytest.mark.parametrize("steps", [schedule.RUN, schedule.RUN_ON_SUBSET, schedule.CALL, schedule.UPDATE])
def test_the_step_that_is_repeated_can_stop(steps):
    assert steps[-1].stops is not None
