"""The genotype of the whole genes, from which a *tract* of some parts may depart by a conversion or a small CNV.

No single part can stand for a gene, since any may lie in such a tract.
"""

import numpy as np

from covmodel.paralogs.genotypes import rates_of_change

# Both are chances at each part, by judgement. A tract is a few exons long, and many people have one.
TRACT_OPENS = 0.04
TRACT_ENDS = 0.4


def whole_gene_log_likelihoods(likelihood_jg: np.ndarray, n_members: int) -> np.ndarray:
    """Return the log likelihood of all parts under each genotype of the whole genes. Any axes may come first."""
    rate_gg = rates_of_change(n_members)
    in_tract_jg = likelihood_jg @ (rate_gg / rate_gg.sum(axis=1, keepdims=True)).T
    shape = likelihood_jg[..., 0, :].shape
    usual_g = np.full(shape, 1 - TRACT_OPENS)
    later_tract_g = np.zeros(shape)
    # A tract that takes in every part would be the genes' genotype itself, so the first counts only once it has ended.
    first_tract_g = np.full(shape, TRACT_OPENS)
    log_g = np.zeros(shape)
    for j in range(likelihood_jg.shape[-2]):
        if j:
            ending_g = (first_tract_g + later_tract_g) * TRACT_ENDS
            first_tract_g = first_tract_g * (1 - TRACT_ENDS)
            later_tract_g = later_tract_g * (1 - TRACT_ENDS) + usual_g * TRACT_OPENS
            usual_g = usual_g * (1 - TRACT_OPENS) + ending_g
        usual_g = usual_g * likelihood_jg[..., j, :]
        later_tract_g = later_tract_g * in_tract_jg[..., j, :]
        first_tract_g = first_tract_g * in_tract_jg[..., j, :]
        total_g = usual_g + later_tract_g + first_tract_g
        log_g += np.log(total_g)
        usual_g /= total_g
        later_tract_g /= total_g
        first_tract_g /= total_g
    return log_g + np.log(usual_g + later_tract_g)
