"""Which samples are one person, by their genotypes at some *markers*. Axis m lists those."""

import numpy as np

from covmodel.alleles.sites import BASE_BITS, HET, UNKNOWN, autosomal, firm_genotypes

# All of these are by judgement.
N_MARKERS = 1024
# Of the markers at which either of two samples is heterozygous, both are at about a half in siblings.
MIN_SHARED_HETS = 0.8
# Siblings have the same two copies at a quarter of all loci, so that few loci cannot tell them from one person.
MIN_LOCI = 15
LOCUS_BASES = 10_000_000
# Samples are sorted by some of their markers, and compared with their neighbours alone. That is done many times, so
# that a pair meets in spite of some errors. Comparing all pairs would take too long in a biobank.
N_SORTINGS = 64
SORTED_MARKERS = 31  # they fill a 64-bit number
PAIRS_AT_ONCE = 4096


def choose_markers(samples: list[np.ndarray]) -> np.ndarray:
    """Return the keys of some sites of some samples. Drawn so, they are mostly common variants."""
    firm = [autosomal(site_i)["key"][firm_genotypes(autosomal(site_i)) != UNKNOWN] for site_i in samples]
    keys = np.concatenate(firm)
    keys = np.random.default_rng(0).choice(keys, min(len(keys), len(samples) * N_MARKERS), replace=False)
    _, first = np.unique(keys, return_index=True)
    return np.sort(keys[np.sort(first)[:N_MARKERS]])


def same_people(genotype_sm: np.ndarray, key_m: np.ndarray) -> np.ndarray:
    """Return the pairs of samples that are one person. Not every pair of a larger group is among them."""
    n_samples, n_markers = genotype_sm.shape
    rng = np.random.default_rng(0)
    codes = [np.zeros(0, np.int64)]
    for _ in range(N_SORTINGS):
        chosen_sm = genotype_sm[:, rng.permutation(n_markers)[:SORTED_MARKERS]].clip(0)
        order = np.argsort(chosen_sm @ 4 ** np.arange(chosen_sm.shape[1]), kind="stable")
        codes.append(np.minimum(order[1:], order[:-1]) * n_samples + np.maximum(order[1:], order[:-1]))
    pair_j2 = np.column_stack(np.divmod(np.unique(np.concatenate(codes)), n_samples))
    locus_m = (key_m >> BASE_BITS) // LOCUS_BASES
    same = []
    for some_j2 in np.array_split(pair_j2, 1 + len(pair_j2) // PAIRS_AT_ONCE):
        one_jm = genotype_sm[some_j2[:, 0]]
        other_jm = genotype_sm[some_j2[:, 1]]
        both_jm = (one_jm == HET) & (other_jm == HET)
        either_jm = ((one_jm == HET) | (other_jm == HET)) & (one_jm != UNKNOWN) & (other_jm != UNKNOWN)
        alike = np.flatnonzero(both_jm.sum(axis=1) > MIN_SHARED_HETS * either_jm.sum(axis=1))
        same += [some_j2[j] for j in alike if len(np.unique(locus_m[both_jm[j]])) >= MIN_LOCI]
    return np.array(same, np.int64).reshape(-1, 2)


def first_of_groups(n_samples: int, pair_j2: np.ndarray) -> np.ndarray:
    """Return for each sample the first one that a chain of some pairs links it to, or else itself."""
    first_s = np.arange(n_samples)
    while (first_s[pair_j2[:, 0]] != first_s[pair_j2[:, 1]]).any():
        np.minimum.at(first_s, pair_j2.ravel(), first_s[pair_j2].min(axis=1).repeat(2))
    return first_s
