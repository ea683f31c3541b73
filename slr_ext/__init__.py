"""Fused C++/CUDA ops for sequence recognition in PyTorch."""

from slr_ext._native import build_info, set_instruction_set
from slr_ext.ctc.beam_search import Hypothesis, ctc_beam_search
from slr_ext.slim_lstm import ACTIVATIONS, VARIANTS, SlimLSTM

__all__ = [
    "ACTIVATIONS",
    "VARIANTS",
    "Hypothesis",
    "SlimLSTM",
    "build_info",
    "ctc_beam_search",
    "set_instruction_set",
]
