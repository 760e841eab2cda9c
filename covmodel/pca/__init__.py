"""The start of a fit: robust principal component analysis (PCA) of the log counts.

    log count_ts = log depth_s + bias_t + loading_tk . factor_sk + noise

    depth     each sample's read depth
    factors   the samples' factors, from their covariance
    loadings  each target's bias, loadings and noise, given those factors

A masked cell is NaN here. covmodel.fit.pca_start takes the steps in order.
"""
