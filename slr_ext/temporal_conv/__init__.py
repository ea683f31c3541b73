"""The multi-scale temporal unit, and the two ops it is made of."""

from slr_ext.temporal_conv.module import MultiScaleTemporalConv

__all__ = ["MultiScaleTemporalConv"]
