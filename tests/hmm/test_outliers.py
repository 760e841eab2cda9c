"""Copy numbers without the HMM."""

import numpy as np

from covmodel.hmm.outliers import outlier_copies
from tests.support.chains import even_evidence


def copies_of(counts_s, dispersion):
    """Return the copy numbers of diploid samples at a target that should have 1000 reads."""
    evidence = even_evidence([counts_s], expected=1000, dispersion=dispersion)
    return list(outlier_copies(evidence, np.full((1, len(counts_s)), 2, np.float32))[0])


def test_outliers_take_their_nearest_copy_number():
    assert copies_of([0, 520, 900, 1480, 9000, -1], dispersion=0.002) == [0, 1, 2, 3, 5, 2]


def test_the_same_counts_are_neutral_at_a_noisy_target():
    assert copies_of([520, 1480], dispersion=0.1) == [2, 2]
