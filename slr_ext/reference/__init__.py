"""Plain-PyTorch twins of the fused ops: slow, easy to read, and differentiable to any order."""

from slr_ext.reference.beam_search import ctc_beam_search
from slr_ext.reference.slim_lstm import slim_lstm

__all__ = ["ctc_beam_search", "slim_lstm"]
