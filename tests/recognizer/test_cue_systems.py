"""`mcsign`, `mcsign-c` and `hmm`, on generated signs with and without a body."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from synthetic import generate_sentence, with_body, write_corpus

import slr
from slr.clip import Clip
from slr.features import body, streams
from slr.features.cues import CUE_SIZES, CueFeatures
from slr.media.landmarks import read_recording
from slr.training import train_on

WORDS = ("BOOK", "SEE", "WANT")
SIZES = {"channels": (4, 8, 8), "shape_size": 16, "cue_size": 8, "hidden_size": 16}
TINY = SIZES | {"learning_rate": 1e-2, "dropout": 0}
DEEP = {"backbone": "test_resnet", "pretrained": False, "side": 32, "rate": 6}


@pytest.fixture(scope="module")
def words(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("words"), ["path,label,split"]
    for at in range(48):
        np.save(folder / f"{at}.npy", generate_sentence([WORDS[at % 3]], at))
        rows.append(f"{at}.npy,{WORDS[at % 3]},{'test' if at >= 36 else 'train'}")
    (folder / "all.csv").write_text("\n".join(rows))
    return folder / "all.csv"


def assert_alike_mirrored_batched_and_reloaded(trained, folder, save):
    hands = generate_sentence(["SEE"], 99)
    paths = save(hands), save(hands * [-1, 1], "mirrored.npy")
    longer = save(generate_sentence(WORDS, 1), "longer.npy")
    trained.save(folder)
    loaded = slr.Recognizer.load(folder)
    alone = trained.log_probs([trained.prepare(Clip(paths[0]))])[0]
    for scores in loaded.log_probs([loaded.prepare(Clip(path)) for path in (*paths, longer)])[:2]:
        assert torch.allclose(scores, alone, atol=2e-3, rtol=1e-3)


@pytest.mark.parametrize(
    ("model", "settings"),
    [
        ("mcsign", TINY | {"epochs": 24}),
        ("hmm", {}),
        ("hmm", {"reducer": "gap-pca", "pca_size": 8, "mixtures": 2, "topology": "left-to-right"}),
        ("hmm", {"reducer": "gmp-pca", "classifier": "lstm", "learning_rate": 1e-2, "epochs": 24}),
    ],
)
def test_a_word_system_learns_without_a_body_and_says_so(
    words, model, settings, caplog, tmp_path, save
):
    trained = slr.train("words", words, model=model, settings=settings)
    assert "the data has no body points" in caplog.text
    assert trained.evaluate(words)["accuracy"] > 0.9
    assert_alike_mirrored_batched_and_reloaded(trained, tmp_path / "m", save)


def test_mcsign_c_learns_sentences(tmp_path, save):
    corpus = write_corpus(tmp_path, 64, WORDS)
    settings = TINY | {"batch_size": 8, "cell": "lstm1"}
    trained = slr.train("sentences", corpus, model="mcsign-c", epochs=30, settings=settings)
    assert trained.evaluate(corpus, beam_size=4)["wer"] < 0.2
    assert_alike_mirrored_batched_and_reloaded(trained, tmp_path / "m", save)


def test_the_shape_trunk_starts_from_sconv_and_skips_absent_hands(words, tmp_path):
    settings = {"channels": SIZES["channels"]}
    letters = slr.train(
        "letters", words, tmp_path / "s", model="sconv", epochs=1, settings=settings
    )
    assert letters.features.kind == "skeletons"
    options = {"model": "mcsign", "init": tmp_path / "s", "epochs": 1}
    trained = slr.train("words", words, settings={"learning_rate": 1e-9}, **options)
    for ours, theirs in zip(trained.network.trunk.convs, letters.network.trunk.convs, strict=True):
        assert torch.allclose(ours.weight, theirs.weight)
    with pytest.raises(slr.SlrError, match=r"trained with channels \(4, 8, 8\)"):
        slr.train("words", words, settings={"channels": (8, 8, 8)}, **options)
    with pytest.raises(slr.SlrError, match="estimated afresh"):
        slr.train("words", words, model="hmm", init=tmp_path / "s")

    frames, counts = trained.prepare(Clip(words.parent / "0.npy")), []
    frames[:, 1] = torch.nan
    trained.network.trunk.register_forward_hook(lambda _, images, __: counts.append(len(images[0])))
    assert trained.log_probs([frames])[0][0, 1:].isfinite().all()
    assert counts == [trained.features.frames]
    assert trained.log_probs([frames * torch.nan])[0][0, 1:].isfinite().all()


def test_location_is_the_nearest_of_eyes_mouth_and_chest():
    hand = generate_sentence(["SEE"], 0)[2, 0]
    hands = np.full((3, 2, 21, 2), np.nan)
    hands[:, 0] = (
        hand - hand[[0, 5, 9, 13, 17]].mean(axis=0) + [[[0.5, y]] for y in (0.1, 0.3, 0.5)]
    )
    features = CueFeatures()
    inputs, _ = features.batch([features.prepare(with_body(hands))])
    assert torch.equal(inputs.split(CUE_SIZES, dim=-1)[2][0].sum(dim=1), torch.eye(3))


@pytest.fixture
def filmed(tmp_path, monkeypatch):
    """Folders of frames in which the sign shows in colour and in depth. The arms move alike."""
    recording = with_body(generate_sentence(["SEE"], 0))
    recording = replace(recording, frames=recording.frames * 40, body=recording.body * 40)
    for module in (streams, body):
        monkeypatch.setattr(module, "read_recording", lambda *_: recording)
    monkeypatch.setattr(streams, "fill_cache", lambda *_: None)
    monkeypatch.setattr("slr.models.reducers.MIN_CNN_STEPS", 60)
    rng, clips = np.random.default_rng(0), []
    for at in range(12):
        colour, depth = tmp_path / f"c{at}", tmp_path / f"d{at}"
        colour.mkdir(), depth.mkdir()
        for frame in range(3):
            image = rng.uniform(0, 30, (40, 40))
            image[: (12, 22, 40)[at % 3]] += 200
            Image.fromarray(image.astype(np.uint8)).save(colour / f"{frame}.png")
            Image.fromarray((2000 - 4 * image).astype(np.uint16)).save(depth / f"{frame}.png")
        clips.append(Clip(colour, (WORDS[at % 3],), fps=2, depth=depth))
    return clips


@pytest.mark.parametrize(
    "settings",
    [
        {"streams": ("rgb", "skeletal"), "reducer": "cnn-dense"},
        {"streams": ("depth",), "reducer": "cnn"},
        {"streams": ("rgb", "depth"), "reducer": "gap-pca", "pca_size": 4, "fusion": "max"},
        {"streams": ("rgb", "depth"), "reducer": "gmp-pca", "pca_size": 4, "fusion": "max"}
        | {"classifier": "lstm", "learning_rate": 3e-2, "epochs": 21},
    ],
    ids=lambda settings: settings["reducer"],
)
def test_deep_streams_carry_the_sign(filmed, settings, tmp_path):
    train_on("words", filmed[:9], model="hmm", settings=DEEP | settings).save(tmp_path / "m")
    loaded = slr.Recognizer.load(tmp_path / "m")
    assert tuple(loaded.recognize(c.path, fps=2, depth=c.depth).text for c in filmed[9:]) == WORDS


def test_a_stream_that_the_data_lacks_is_dropped_or_refused(words, caplog):
    for stream, lack in (("skeletal", "body points"), ("rgb", "video"), ("depth", "depth column")):
        with pytest.raises(slr.SlrError, match=f"no {lack}, which the {stream} stream needs"):
            slr.train("words", words, model="hmm", settings={"streams": stream})
    arms = streams.StreamFeatures(("skeletal",))
    with pytest.raises(slr.NoSignerError, match="no body found"):
        arms.read(Clip(words.parent / "0.npy"))


def test_hmms_read_the_users_own_features(tmp_path, save):
    rng = np.random.default_rng(0)
    for at in range(24):
        frames = np.linspace(0, (-1) ** at, 20 + at)[:, None] + rng.normal(0, 0.1, (20 + at, 5))
        frames[rng.random(frames.shape) < 0.1] = np.nan
        save(frames, f"data/{('UP', 'DOWN')[at % 2]}/{at}.npy")
    trained = slr.train("words", tmp_path / "data", model="hmm", settings={"states": [2, 3]})
    assert trained.recognize(save(-np.linspace([0] * 5, 1, 9))).text == "DOWN"
    assert trained.recognize(save(np.ones((1, 5)))).text in ("UP", "DOWN")


@pytest.mark.parametrize(("count", "eye"), [(25, 16), (18, 15), (15, None)])
def test_each_openpose_layout_gives_its_own_eyes(write, count, eye):
    person = {"pose_keypoints_2d": [[at, at, 1] for at in range(count)]}
    path = write("a_keypoints.json", json.dumps({"people": [person]}))
    found = body.body_points(read_recording(Clip(path)), "LEFT_EYE", "LEFT_WRIST")[0, :, 0]
    assert np.array_equal(found, [eye or np.nan, 7], equal_nan=True)
