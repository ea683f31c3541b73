import json

import numpy as np
import pytest
import torch
from synthetic import generate_sentence, with_body

import slr
from slr.clip import BODY_POINTS, Recording
from slr.demo import generate_word
from slr.exporting.standard_layers import _full_weights
from slr.features.cues import CueFeatures
from slr.features.hands import HandFeatures
from slr.features.handshapes import HandshapeFeatures
from slr.features.photos import PhotoFeatures
from slr.features.signs import SignFeatures
from slr.features.skeletons import SkeletonFeatures
from slr.features.tracking import track_hands
from slr.features.vectors import VectorFeatures
from slr.models import find_system
from slr.training import building
from slr_ext import VARIANTS, SlimLSTM

onnxruntime = pytest.importorskip("onnxruntime")

SMALL = {"blocks": 1, "channels": 16, "stream_channels": 8, "hidden_size": 6}
CUES = {"channels": (4, 4, 4), "shape_size": 8, "cue_size": 4, "hidden_size": 6}
CASES = [
    ("sentences", "conv-lstm", HandFeatures(), SMALL | {"cell": "lstm5a"}),
    ("words", "pooled-conv-lstm", SignFeatures(mirror=False), SMALL),
    ("words", "pooled-conv-lstm", VectorFeatures([0.5] * 3, [0.1] * 3), SMALL),
    ("sentences", "mcsign-c", CueFeatures(step=4), CUES),
    ("letters", "handshape", HandshapeFeatures(), {"channels": 16}),
    ("letters", "sconv", SkeletonFeatures(), {"channels": (4, 4, 4), "dense_size": 8}),
]


def untrained(level, name, features, settings):
    torch.manual_seed(0)
    recognizer = building.untrained(find_system(level, name), features, [*"AБ<"], settings, None)
    for layer in recognizer.network.modules():
        if getattr(layer, "running_mean", None) is not None:
            layer.running_mean.normal_(0, 0.1)
    recognizer.temperature = 0.5
    return recognizer


def recordings():
    """Tracked, with short and long gaps: with a body, with only a height, and with neither."""
    for frames in (1, 2, 7, 40, 333):
        hands = generate_sentence(["I", "SEE", "YOU"] * 5, frames)[15 : 15 + frames]
        hands[20:35, 0] = hands[100:103] = np.nan
        hands = track_hands(hands, 30)[0].numpy()
        yield from (with_body(hands), Recording(hands, 30, height=1), Recording(hands * 640, 30))


def inputs_of(recording, features):
    hands = recording.frames
    body = np.full((len(hands), 33, 2), np.nan)
    if recording.body is not None:
        body[:, [point.mediapipe_index for point in BODY_POINTS]] = recording.body
    if isinstance(features, VectorFeatures):
        values = hands[:, 0, :3, 0]
        return features.prepare(Recording(values, 30)), {"features": values}
    prepared = features.prepare(recording)
    height = recording.height or np.nan
    return prepared, {"hands": hands, "body": body, "height": height, "hand": prepared}


def run(session, inputs):
    feed = {each.name: np.asarray(inputs[each.name], np.float32) for each in session.get_inputs()}
    return session.run(None, feed)[0]


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case[1]}-{case[2].kind}")
def test_the_graph_gives_our_scores_at_any_length(case, tmp_path):
    recognizer = untrained(*case)
    slr.export(recognizer, tmp_path / "m.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    assert json.loads(session.get_modelmeta().custom_metadata_map["labels"]) == [*"AБ<"]
    for recording in recordings():
        prepared, inputs = inputs_of(recording, recognizer.features)
        ours = recognizer.log_probs([prepared])[0]
        np.testing.assert_allclose(run(session, inputs), ours, atol=1e-3)


def test_the_bundled_model_spells_in_onnxruntime(tmp_path, run_slr):
    assert run_slr("export", "asl-fingerspelling", "-o", tmp_path / "m.onnx").code == 0
    assert b".py" not in (tmp_path / "m.onnx").read_bytes()
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    labels = ["", *json.loads(session.get_modelmeta().custom_metadata_map["labels"])]
    hand = generate_word("WORLD")[:, 0]
    best = run(session, {"hand": hand}).argmax(axis=1)
    assert "".join(labels[token] for token in best[np.diff(best, prepend=0) != 0]) == "WORLD"
    for frames in (hand, hand[30:31]):
        ours = slr.Recognizer.load().log_probs([torch.from_numpy(frames)])[0]
        np.testing.assert_allclose(run(session, {"hand": frames}), ours, atol=1e-3)
    assert (
        "already exists" in run_slr("export", "asl-fingerspelling", "-o", tmp_path / "m.onnx").err
    )


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_cell_is_a_standard_lstm(variant):
    slim, full = SlimLSTM(3, 4, variant=variant), torch.nn.LSTM(3, 4)
    inputs, recurrent, bias = _full_weights(slim, "l0")
    for parameter, weight in zip(
        full.parameters(), (inputs, recurrent, *bias.chunk(2)), strict=True
    ):
        parameter.data = weight.unflatten(0, (4, -1))[[0, 2, 3, 1]].flatten(0, 1)
    x = torch.randn(20, 1, 3)
    assert torch.allclose(slim(x)[0], full(x)[0], atol=1e-5)


def test_a_model_of_pixels_is_refused(tmp_path):
    recognizer = untrained("letters", "sconv", PhotoFeatures(28, colour=False), {})
    with pytest.raises(slr.SlrError, match="only networks that read landmarks"):
        slr.export(recognizer, tmp_path / "m.onnx")
