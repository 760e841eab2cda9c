"""Small runs that between them take every path on which a GPU works."""

import numpy as np

from covmodel import Options, Workspace, cohort_from_array
from tests.support.cohorts import WITH_SEX, Truth, plant

OPTIONS = Options(learning_targets=400, block_targets=256)  # so that there are passes over all targets, in blocks


def eventful_truth(n_samples):
    """Return a cohort with GC, sexes, a common deletion, a mosaic, rare events and a failed sample, and its counts."""
    truth = Truth(WITH_SEX, n_samples)
    gc_t = truth.rng.uniform(0.3, 0.7, len(truth.targets))
    truth.targets["gc"] = gc_t
    truth.log_bias += np.outer(gc_t - 0.5, truth.rng.normal(0, 0.5, n_samples))
    truth.copies[122:132] = 2 - truth.rng.binomial(2, 0.3, n_samples)
    truth.copies[600:800, 4] = 1.6
    plant(truth, [(0, 250, 262, 1), (3, 830, 835, 0)])
    counts = truth.counts()
    counts[:, 29] = 0
    return truth, counts


def result_on(device, truth, counts, columns=slice(None), threads=1, options=OPTIONS, **settings):
    """Return the result of some samples on a device."""
    with cohort_from_array(counts[:, columns], truth.targets, truth.names[columns]) as cohort:
        return Workspace(cohort, device=device, threads=threads, options=options, **settings).call()
