"""The hidden Markov model (HMM) of copy number along the targets. It is step 3 of a sweep, and it makes the calls.

Each sample has a chain of its own, whose states are 0 to 5 copies:

    P(copies_t = c | copies_(t-1) = i) = stay_t * [c = i] + (1 - stay_t) * prior_tc
    P(count_t | copies_t = c) is proportional to likelihood_tc

    transitions       stay_t and prior_tc, and the update of the rates of events
    hardy_weinberg    prior_tc where a CNV is common
    emissions         likelihood_tc
    tails             the update of the emissions' degrees of freedom
    screen            which cells are plainly normal
    forward_backward  the posterior of the others, within one block
    transfer          the messages that pass between blocks
    candidates        the cells that may lie in a CNV
    segments          from those cells to stretches of one copy number, with their qualities
    power             the chance that a deletion would have been called
    outliers          rough copy numbers, without the chain

What is longer than a few targets has models of its own:

    levels            a chain with free levels, which finds long stretches of one depth
    mosaics           whether such a depth fits whole copies, part of a copy, or a wave
    waves             how much noise neighbouring targets share
    depth             which of a sample's levels is the normal one
    absorption        how much of a stretch a sample's own parameters take up
    windows           copy ratios summed over a bounded number of windows
    broad             the search of those windows, during the fit
    scan              a quick look at all cells, for places that the chain of levels should see
    places            stretches of targets in single samples
"""
