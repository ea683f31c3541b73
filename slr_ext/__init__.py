"""Fused C++/CUDA ops for sequence recognition in PyTorch."""

from slr_ext._native import build_info, set_instruction_set
from slr_ext.ctc.align import Span, ctc_align
from slr_ext.ctc.beam_search import Hypothesis, StreamingDecoder, ctc_beam_search
from slr_ext.ctc.loss import ctc_loss
from slr_ext.ctc.ngram import NgramLM
from slr_ext.ctc.word_list import WordList
from slr_ext.depthwise_conv import depthwise_conv3d
from slr_ext.hmm import GaussianHMM
from slr_ext.lp_pool import LpPool2d, lp_pool2d
from slr_ext.slim_lstm import ACTIVATIONS, VARIANTS, SlimLSTM
from slr_ext.temporal_conv import MultiScaleTemporalConv

__all__ = [
    "ACTIVATIONS",
    "VARIANTS",
    "GaussianHMM",
    "Hypothesis",
    "LpPool2d",
    "MultiScaleTemporalConv",
    "NgramLM",
    "SlimLSTM",
    "Span",
    "StreamingDecoder",
    "WordList",
    "build_info",
    "ctc_align",
    "ctc_beam_search",
    "ctc_loss",
    "depthwise_conv3d",
    "lp_pool2d",
    "set_instruction_set",
]
