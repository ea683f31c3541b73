"""The slim LSTMs: ``module`` is the layer users hold, and ``op`` one fused layer of it."""

from slr_ext.slim_lstm.cells import ACTIVATIONS, VARIANTS
from slr_ext.slim_lstm.module import SlimLSTM

__all__ = ["ACTIVATIONS", "VARIANTS", "SlimLSTM"]
