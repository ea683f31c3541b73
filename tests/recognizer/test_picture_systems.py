import json

import av
import numpy as np
import pytest
import torch
from PIL import Image
from synthetic import generate_sentence

import slr
from slr.clip import Clip
from slr.features.photos import PhotoFeatures
from slr.features.skeletons import draw_skeletons
from slr.media.pictures import Square, read_pictures, sampled_frames
from slr.models.rgbd_convnet import RgbdConvNet
from slr.models.sconv import SConv
from slr.models.svgg import SVgg

Y, X = np.mgrid[-1:1:48j, -1:1:48j]
SHAPES = {"bar": abs(Y) < 0.25, "post": abs(X - 0.3) < 0.25, "disc": X**2 + Y**2 < 0.3}
TINY = {
    "sconv": {"channels": (8, 8, 8), "dense_size": 32, "learning_rate": 1e-2},
    "svgg": {"backbone": "test_resnet", "pretrained": False, "side": 32, "learning_rate": 3e-3},
    "rgbd-convnet": {"first_channels": 4, "second_channels": 8, "learning_rate": 3e-3},
}


def write_shapes(folder, in_colour=True):
    """Each shape shows in the depth image, and in the colour image only if asked."""
    rng, rows = np.random.default_rng(0), ["path,label,split,depth"]
    for at in range(60):
        label = list(SHAPES)[at % 3]
        colour = rng.uniform(0, 90, (48, 48, 3)) + 150 * in_colour * SHAPES[label][..., None]
        Image.fromarray(colour.astype(np.uint8)).save(folder / f"{at}.png")
        # Both depths share their high byte, so eight bits would not tell them apart.
        depth = np.where(SHAPES[label], 780, 1000) * (rng.random((48, 48)) > 0.05)
        Image.fromarray(depth.astype(np.uint16)).save(folder / f"d{at}.png")
        rows.append(f"{at}.png,{label},{'test' if at >= 48 else 'train'},d{at}.png")
    (folder / "all.csv").write_text("\n".join(rows))
    return folder / "all.csv"


def train(model, manifest, output=None, epochs=18, **settings):
    settings = TINY[model] | {"batch_size": 16} | settings
    return slr.train("letters", manifest, output, model=model, epochs=epochs, settings=settings)


@pytest.mark.parametrize("model", TINY)
def test_a_system_learns_saves_and_reads_either_hand(model, tmp_path, save):
    manifest = write_shapes(tmp_path)
    trained = train(model, manifest, tmp_path / "model")
    loaded = slr.Recognizer.load(tmp_path / "model")
    assert loaded.evaluate(manifest)["accuracy"] > 0.9
    frames = loaded.prepare(Clip(tmp_path / "1.png", depth=tmp_path / "d1.png"))
    alone = trained.log_probs([frames])[0]
    for scores in loaded.log_probs([frames.flip(-1), frames.repeat(20, 1, 1, 1)]):
        assert torch.allclose(scores, alone, atol=1e-3)

    Image.new("RGB", (40, 40), "grey").save(tmp_path / "blank.png")
    Image.new("I;16", (40, 40), 900).save(tmp_path / "wall.png")
    with pytest.raises(slr.NoSignerError):
        loaded.recognize(tmp_path / "blank.png", depth=tmp_path / "wall.png")
    with pytest.raises(slr.SlrError, match="holds landmarks, but the model reads photos"):
        loaded.recognize(save(generate_sentence(["A"], 0)))


def test_depth_is_read_in_full_and_required_once_learnt(tmp_path, run_slr):
    manifest = write_shapes(tmp_path, in_colour=False)
    assert train("rgbd-convnet", manifest, tmp_path / "m").evaluate(manifest)["accuracy"] > 0.9
    recognize = "recognize", tmp_path / "50.png", "--model", tmp_path / "m"
    assert run_slr(*recognize, "--depth", tmp_path / "d50.png").out.endswith(": disc\n")
    assert "has no depth" in run_slr(*recognize).err
    assert "1.png: not 16-bit grey" in run_slr(*recognize, "--depth", tmp_path / "1.png").err
    assert "no.png: No such file" in run_slr(*recognize, "--depth", tmp_path / "no.png").err


def test_data_without_depth_trains_on_colour_and_says_so(tmp_path, caplog):
    manifest = write_shapes(tmp_path)
    manifest.write_text(manifest.read_text().replace(",d7.png", ","))
    with pytest.raises(slr.SlrError, match=r"7\.png: has no depth, as other rows do"):
        train("rgbd-convnet", manifest)
    manifest.write_text(manifest.read_text().replace("depth", "other"))
    assert train("rgbd-convnet", manifest, epochs=1).recognize(tmp_path / "0.png").text in SHAPES
    assert "reads colour alone" in caplog.text


def test_the_networks_have_the_papers_sizes():
    sconv, rgbd = SConv(1, 25), RgbdConvNet(4, 25)
    assert sconv.dense[0].weight.shape == (512, 288) and rgbd.dense.weight.shape == (128, 3200)
    assert sconv.classify(torch.rand(5, 1, 28, 28)).shape == (5, 24)
    assert rgbd.classify(torch.rand(5, 4, 32, 32)).shape == (5, 24)
    with torch.device("meta"):
        convs = [layer for layer in SVgg(3, 25).modules() if isinstance(layer, torch.nn.Conv2d)]
    assert len(convs) == 16  # VGG-19


def test_a_backbone_is_downloaded_as_safetensors_and_never_by_loading(tmp_path, monkeypatch):
    import safetensors.torch
    import timm

    published = timm.create_model("test_resnet").state_dict()
    safetensors.torch.save_file(published, tmp_path / "model.safetensors")
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda _, name: str(tmp_path / name))
    manifest = write_shapes(tmp_path)
    trained = train("svgg", manifest, tmp_path / "m", 1, pretrained=True, learning_rate=1e-9)
    assert torch.allclose(
        trained.network.backbone.body.conv1[0].weight, published["conv1.0.weight"]
    )

    def offline(*_):
        raise ConnectionError("no route")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    assert slr.Recognizer.load(tmp_path / "m").recognize(tmp_path / "0.png").text in SHAPES
    with pytest.raises(slr.SlrError, match=r"cannot download .*no route.*pretrained=false"):
        train("svgg", manifest, pretrained=True)
    saved = json.loads((tmp_path / "m/model.json").read_text())
    saved["network"]["backbone"] = f"local-dir:{tmp_path}"
    (tmp_path / "m/model.json").write_text(json.dumps(saved))
    with pytest.raises(slr.SlrError, match="unknown backbone"):
        slr.Recognizer.load(tmp_path / "m")


def test_skeletons_are_centred_to_scale_and_alike_in_any_batch():
    hands = torch.from_numpy(generate_sentence(["A", "B"], 0)[::4, 0]).float()
    hands = hands[hands.isfinite().all(dim=(1, 2))]
    images = draw_skeletons(hands)
    assert images.shape[1:] == (1, 28, 28) and images.min() == 0 and images.max() == 1
    assert (images[:, 0, 13:15, 13:15].sum(dim=(1, 2)) > 1).all()
    assert (images.sum(dim=(1, 2, 3)) > images[..., 2:-2, 2:-2].sum(dim=(1, 2, 3))).all()
    assert torch.allclose(draw_skeletons(hands[3:4] * 50 + 7), images[3:4], atol=1e-3)
    assert torch.allclose(draw_skeletons(hands * torch.tensor([-1, 1])), images.flip(-1), atol=1e-4)
    assert not draw_skeletons(torch.zeros(1, 21, 2)).any()


def test_pictures_follow_the_clips_times_and_square(tmp_path):
    for at in range(10):
        image = np.full((30, 40, 3), at, np.uint8)
        image[:10, 30:] = 200
        Image.fromarray(image).save(tmp_path / f"{at}.png")
    clip = Clip(tmp_path, start=0.2, end=0.8, fps=10)
    taken = [(at, frame.image[-1, 0, 0]) for at, frame in sampled_frames(clip, 5)]
    assert taken == [(0, 2), (2, 4), (4, 6)]
    assert len(list(sampled_frames(Clip(tmp_path, fps=10), 20))) == 20
    assert (next(read_pictures(clip, 5, 8, lambda *_: Square(35, 5, 4))) == 200).all()
    with pytest.raises(slr.SlrError, match="no frames"):
        list(sampled_frames(Clip(tmp_path, start=5, fps=10), 5))


def test_depth_video_is_read_beside_its_colour(tmp_path):
    for name, count in (("depth.mkv", 5), ("short.mkv", 2)):
        with av.open(tmp_path / name, "w") as container:
            stream = container.add_stream("ffv1", 5, width=48, height=48, pix_fmt="gray16le")
            for at in range(count):
                image = np.where(X < 0, 700, 700 + 50 * at).astype(np.uint16)
                container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "gray16le")))
            container.mux(stream.encode())
    for at in range(5):
        Image.new("RGB", (96, 96)).save(tmp_path / f"{at}.png")

    def read(name):
        clip = Clip(tmp_path, fps=5, depth=tmp_path / name)
        return np.stack(list(read_pictures(clip, 5, 8, lambda *_: None, reach=200)))

    assert read("depth.mkv")[:, 0, -1, 3].tolist() == [255, 191, 127, 63, 0]
    with pytest.raises(slr.SlrError, match=r"short\.mkv: is shorter"):
        read("short.mkv")


def test_a_scene_is_cropped_to_its_hand(slr_data, tmp_path):
    photo = Image.open(slr_data / "asl-7users/Dataset/user_3/L0.jpg")
    wide = Image.new("RGB", (560, 300), "grey")
    wide.save(tmp_path / "empty.png")
    wide.paste(photo, (200, 30))
    wide.save(tmp_path / "wide.png")
    photo.save(tmp_path / "plain.png")
    features = PhotoFeatures(28, colour=False)
    crops = [features.read(Clip(tmp_path / name)).flatten() for name in ("plain.png", "wide.png")]
    assert np.corrcoef(*crops)[0, 1] > 0.8
    with pytest.raises(slr.NoSignerError):
        features.read(Clip(tmp_path / "empty.png"))
