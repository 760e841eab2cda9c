"""The EM updates of the count model. Each is a function of arrays, and knows nothing of blocks or workers.

For target t and sample s, in the names of the arrays:

    count_ts ~ NegativeBinomial(mean_ts, dispersion_ts),    with variance mean + dispersion * mean^2
    mean_ts = exp(log_mean_ts) * copies_ts / 2
    log_mean_ts = coefficient_tp . design_sp + covariate_tb . covariate_sb
    dispersion_ts = noise_t * noise_s

A target's coefficients are its bias and its loadings. A sample's design is a 1 and its factors. A dot sums over the
axis that two arrays share, and covmodel.core.arrays lists the axes.

    params       the records of these parameters
    cells        one cell's log likelihood, its derivatives, and the clipping of its count
    targets      step 1 of a sweep: each target's bias, loadings and noise
    predictions  step 2: each cell's mean as a fit without that cell would give it
    samples      step 4: each sample's depth, covariate weights, factors and noise
    widening     also step 4: how far waves widen each sample's predictions
    priors       step 5: the factors' basis and relevance, and the trend of the noise
    local        the guard against a factor that is a shared CNV
    covariates, linesearch, packed, regression

Step 3, the copy numbers, is covmodel.hmm. covmodel.fit.sweep takes the steps in order.
"""
