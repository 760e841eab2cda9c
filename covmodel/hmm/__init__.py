"""The hidden Markov model (HMM) of copy number along the targets."""
