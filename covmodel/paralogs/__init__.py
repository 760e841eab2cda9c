"""The copies of each gene in a group of near-identical ones. These are functions of arrays, as in covmodel.em.

The reads of all members together give the total copies of a part, and the members' shares of them split that total.
A *genotype* has a copy number for each member. Axis g lists the genotypes, j the parts, and m the members.

    genotypes    their prior, and how they change from one part to the next
    shares       the likelihood of the members' shares, with the leak between them
    totals       the reads of one copy, by a regression on the samples' factors
    chain        the posterior of each part's genotype
    whole_genes  the genotype of the genes as a whole
    learning     EM for all of these
    typing       the copy numbers that the reads show, and their qualities
"""
