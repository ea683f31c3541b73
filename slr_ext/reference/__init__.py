"""Plain-PyTorch twins of the fused ops: slow, easy to read, and differentiable to any order."""

from slr_ext.reference.beam_search import ctc_beam_search
from slr_ext.reference.ctc import best_path_score, ctc_loss
from slr_ext.reference.depthwise_conv import depthwise_conv3d
from slr_ext.reference.hmm import viterbi
from slr_ext.reference.lp_pool import lp_pool2d
from slr_ext.reference.slim_lstm import slim_lstm
from slr_ext.reference.temporal_conv import temporal_conv

__all__ = [
    "best_path_score",
    "ctc_beam_search",
    "ctc_loss",
    "depthwise_conv3d",
    "lp_pool2d",
    "slim_lstm",
    "temporal_conv",
    "viterbi",
]
