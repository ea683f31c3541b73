"""Hidden Markov models, fitted and scored in batches."""

from slr_ext.hmm.gaussian import TOPOLOGIES, GaussianHMM

__all__ = ["TOPOLOGIES", "GaussianHMM"]
