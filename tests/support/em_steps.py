"""The steps of an EM sweep, taken on a problem of tests.support.reference."""

from dataclasses import replace

import numpy as np

from covmodel.em.regression import Regression
from covmodel.em.samples import newton_steps, sample_sums, update_samples
from covmodel.em.targets import update_targets


def regression_of(problem):
    """Return what the regressions of the problem's targets share."""
    return Regression(problem.samples, problem.priors, problem.cells.counts_ts)


def fit_targets(problem):
    """Return the targets after one update."""
    return update_targets(problem.cells, problem.targets, regression_of(problem))


def sums_of(problem, fit, trains_t=None):
    """Return what the fitted targets say about the samples. All targets train, unless `trains_t` is given."""
    if trains_t is None:
        trains_t = np.ones(len(problem.targets.noise_t), np.float32)
    linked_t = np.ones(len(trains_t), bool)
    return sample_sums(problem.cells, fit, problem.targets, problem.samples, trains_t, linked_t, regression_of(problem))


def full_sample_steps(samples, sums):
    """Return the samples after one update. With a reach of 0, no step seems long enough for a line search."""
    steps = newton_steps(samples, sums.curvatures, sums.score_us)
    return update_samples(samples, replace(sums, reach=0), steps, likelihood_gain=None)
