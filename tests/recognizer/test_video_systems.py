import numpy as np
import pytest
import torch
from synthetic import generate_sentence
from synthetic_video import FPS, SIDE, signing, write_frames, write_video, write_videos

import slr
from slr.clip import Clip
from slr.features.video import WithHeads
from slr.media.crops import HeldVideo
from slr.models.mnm import Mnm
from slr.models.mobilenet3d import MobileNet3d
from slr.models.rsign import RSign

SMALL = {"side": SIDE, "rate": FPS, "batch_size": 3, "learning_rate": 5e-3}
RSIGN = {"channels": (8, 8), "hidden_size": 24, "dropout": 0.1}
MOBILENET = {"backbone": "test_efficientnet", "pretrained": False, "window": 4, "dense_size": 32}
MNM = {"backbone": "test_resnet", "pretrained": False, "channels": 32, "kernel_sizes": (3,)}
TINY = {
    ("words", "rsign"): RSIGN | {"frames": 4},
    ("words", "mobilenet3d"): MOBILENET,
    ("letters", "mobilenet3d"): MOBILENET,
    ("sentences", "rsign-c"): RSIGN,
    ("sentences", "mnm"): MNM | {"blocks": 1},
}


def train(level, model, data, output=None, epochs=20, **options):
    settings = SMALL | TINY[level, model]
    return slr.train(level, data, output, model=model, epochs=epochs, settings=settings, **options)


@pytest.fixture(scope="module")
def signs(tmp_path_factory):
    return write_videos(tmp_path_factory.mktemp("signs"), 1)


@pytest.fixture(scope="module")
def sentences(tmp_path_factory):
    return write_videos(tmp_path_factory.mktemp("sentences"), 2)


@pytest.fixture(scope="module")
def speller(signs):
    alphabet = signs.with_name("alphabet.yaml")
    alphabet.write_text("letters: {Ґ: red, Є: green, Ї: blue}", "utf-8")
    train("letters", "mobilenet3d", signs, signs.with_name("speller"), alphabet=alphabet)
    return slr.Recognizer.load(signs.with_name("speller"))


@pytest.mark.parametrize(("level", "model"), [key for key in TINY if key[0] != "letters"])
def test_a_system_learns_saves_and_reads_either_hand(
    level, model, signs, sentences, tmp_path, save
):
    data = sentences if level == "sentences" else signs
    trained = train(level, model, data, tmp_path / "model")
    loaded = slr.Recognizer.load(tmp_path / "model")
    report = loaded.evaluate(data)
    assert report.get("wer", 0) < 0.1 and report.get("accuracy", 1) == 1
    found = loaded.recognize(report["clips"][0]["path"])
    assert found.text == report["clips"][0]["text"]
    assert 0 <= found.segments[0].start < found.segments[-1].end <= 0.8 * len(found.segments)

    longer = write_video(tmp_path / "long.mp4", signing(["RED", "BLUE", "GREEN"])[:21])
    clips = [loaded.prepare(Clip(path)) for path in (data.with_name("1.mp4"), longer)]
    for clip, together in zip(clips, loaded.log_probs(clips), strict=True):
        assert torch.allclose(together, trained.log_probs([clip])[0], atol=1e-3)
    mirrored = np.array(clips[0].rows)
    mirrored["picture"] = mirrored["picture"][:, :, ::-1]
    assert torch.allclose(*loaded.log_probs([clips[0], HeldVideo(mirrored)]), atol=1e-3)

    first, second = signing(["RED", "BLUE"][: 1 + (level == "sentences")]), signing(["GREEN"])
    paused = np.concatenate([first, 0 * first, 0 * first, second])
    offline = loaded.recognize(write_frames(tmp_path / "paused", paused), fps=FPS).segments
    assert list(loaded.stream(paused, fps=FPS)) == offline
    assert offline[0].end < 2 < offline[-1].end

    assert loaded.recognize(longer, end=0.1).text in ("", *loaded.labels)
    with pytest.raises(slr.NoSignerError):
        loaded.recognize(write_video(tmp_path / "wall.mp4", np.full((9, 32, 32, 3), 90, np.uint8)))
    with pytest.raises(slr.SlrError, match="holds landmarks, but the model reads photos"):
        loaded.recognize(save(generate_sentence(["A"], 0)))


def test_letters_are_learnt_under_their_names_in_the_data(speller, signs):
    assert speller.labels == ["Є", "Ї", "Ґ"] and speller.evaluate(signs)["accuracy"] == 1


def test_a_stream_is_spelled_as_it_arrives_and_as_its_file_is(speller, tmp_path):
    red, blue = signing(["RED"]), signing(["BLUE", "GREEN"])
    frames = np.concatenate([red, 0 * red, red, blue]).repeat(2, axis=0)
    remaining = iter(frames)
    letters = speller.stream(remaining, fps=2 * FPS)
    assert next(letters).label == "Ґ" and len(list(remaining)) >= 64

    streamed = list(speller.stream(frames, fps=2 * FPS))
    assert [letter.label for letter in streamed] == list("ҐҐЇЄ")
    assert [int((s.start + s.end) / 2 / 0.8) for s in streamed] == [0, 2, 3, 4]
    whole = speller.recognize(write_video(tmp_path / "word.mp4", frames, 2 * FPS)).segments
    assert [(s.label, s.start, s.end) for s in whole] == [
        (s.label, s.start, s.end) for s in streamed
    ]
    assert not list(speller.stream(0 * frames)) and not list(speller.stream([]))


def test_a_stream_refuses_what_it_cannot_read(speller):
    with pytest.raises(slr.SlrError, match=r"frame 0 is float64 \(32, 32\); give"):
        list(speller.stream([np.zeros((32, 32))]))
    with pytest.raises(slr.SlrError, match="fps is 0"):
        speller.open_stream(fps=0)


def test_words_start_from_letters_with_their_own_features(speller, signs, run_slr):
    words = train("words", "mobilenet3d", signs, epochs=1, init=signs.with_name("speller"))
    assert (words.features.crop, speller.features.crop) == ("signer", "hand")
    assert "crop: signer" in run_slr("settings", "mobilenet3d", "--level", "words").out


def test_the_networks_have_the_papers_sizes():
    with torch.device("meta"):
        rsign, mobilenet, mnm = RSign(3, 53), MobileNet3d(3, 34), Mnm(3, 1296)
    convs = [layer.weight.shape for layer in rsign.cnn if isinstance(layer, torch.nn.Conv2d)]
    assert [shape[0] for shape in convs] == [32, 32, 128, 128, 64, 64, 128, 128, 64, 64]
    assert (convs[0][-1], rsign.rnn.variant, rsign.rnn.hidden_size) == (7, "lstm3", 256)
    assert sum(weight.dim() == 5 for weight in mobilenet.parameters()) == 17
    assert not any(isinstance(layer, torch.nn.ReLU6) for layer in mobilenet.modules())
    assert (mnm.backbone.size, mnm.units[1].channels, len(mnm.heads)) == (512, 1024, 5)
    with pytest.raises(ValueError, match="no 3×3 depthwise"):
        MobileNet3d(3, 5, backbone="test_resnet")


def test_mobilenet3d_tells_a_motion_from_its_reverse():
    network = MobileNet3d(3, 3, **MOBILENET, mirror=False)
    video = torch.rand(1, 4, 3, SIDE, SIDE)

    def difference():
        scores = network(torch.cat([video, video.flip(1)]), torch.tensor([4, 4]))[0][..., 1:]
        return (scores[0] - scores[1]).abs().max()

    network.dense.eval()
    assert difference() < 1e-5  # it starts as the 2D network
    for weight in network.parameters():
        if weight.dim() == 5:
            weight.data[:, :, 0] = 1
    assert difference() > 1e-4


def test_mnm_stops_a_share_of_gradients_and_uses_the_head():
    network, lengths = Mnm(3, 4, **MNM, stopped=0.75, centre=False), torch.tensor([11, 5])
    video = torch.rand(2, 11, 3, SIDE, SIDE, requires_grad=True)
    faces = torch.rand(2, 11, 1, 48, 48)
    heads = network(WithHeads(video, faces), lengths)
    assert [head.shape[1] for head in heads] == [11, 6, 3, 3, 3]
    assert [own.tolist() for own in network.head_lengths(lengths)][:3] == [[11, 5], [6, 3], [3, 2]]
    heads[-1].square().sum().backward()
    assert video.grad.flatten(2).any(dim=2).sum() == 4
    seen, unseen = (network.eval()(WithHeads(video, x), lengths) for x in (faces, 0 * faces))
    assert torch.equal(seen[3], unseen[3]) and not torch.equal(seen[4], unseen[4])
    assert len(Mnm(3, 4, **MNM, head_pose=False)(video, lengths)) == 4
