"""Tiny models that version 0.2.0 saved, and the scores that it gave. Never save them again."""

import json
from pathlib import Path

import numpy as np
import pytest

import slr
from slr.clip import Clip

SAVED = Path(__file__).with_name("saved-v1")
EXPECTED = json.loads((SAVED / "expected.json").read_text("utf-8"))


@pytest.mark.parametrize("system", EXPECTED)
def test_a_model_of_format_1_opens_whole(system):
    recognizer = slr.Recognizer.load(SAVED / system, device="cpu")
    (scores,) = recognizer.log_probs([recognizer.prepare(Clip(SAVED / "clip.npy"))])
    np.testing.assert_allclose(scores.exp(), EXPECTED[system]["probabilities"], atol=2e-5)
    assert recognizer.recognize(SAVED / "clip.npy").text == EXPECTED[system]["text"]
    assert bool(recognizer.language_model) == (system == "conv-lstm")
