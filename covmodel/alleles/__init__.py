"""What a sample's small variants show. These are functions of arrays, as in covmodel.em.

A *site* is one single-base variant of one sample. Axis i lists sites.

    sites          their record, and the targets that they lie on
    contamination  the share of a sample's reads that are another person's
    identity       the samples that are one person
    linkage        the likelihoods of neighbouring sites, which are inherited together
    homozygosity   runs of homozygosity
    family         parentage, uniparental disomy, and the parent whose copy a deletion has taken
    support        the evidence for or against a call
"""
