"""Models that repeat along a sequence: HMMs and dynamic Bayes nets."""
