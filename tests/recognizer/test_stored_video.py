import os
import tracemalloc
from typing import get_args

import numpy as np
import pytest
import torch
from PIL import Image
from synthetic_video import FPS, signing, write_frames, write_video

import slr
from slr.clip import Clip
from slr.features.video import VideoFeatures, moving_span
from slr.features.video_augmentation import Augmentation, augmenter
from slr.media import crops, frames
from slr.media.framing import Steady
from slr.media.jobs import cache_folder
from slr.media.pictures import Square

FEATURES = VideoFeatures(32, FPS, "signer", True, "rsign")


def pictures_of(clip, features=FEATURES):
    return np.array(features.read(clip).rows["picture"])


def test_frames_are_decoded_once_until_they_change(tmp_path, monkeypatch):
    red = signing(["RED"])
    clip = Clip(write_frames(tmp_path / "clip", red), fps=FPS)
    FEATURES.prefetch([clip])
    with monkeypatch.context() as patch:
        patch.setattr(crops, "sampled_frames", None)
        FEATURES.prefetch([clip])
        assert np.array_equal(pictures_of(clip), red)
    Image.fromarray(red[5]).save(clip.path / "frame000.png")
    assert np.array_equal(pictures_of(clip)[0], red[5])


def test_a_video_that_is_only_recognized_leaves_no_pictures(tmp_path):
    clip = Clip(write_video(tmp_path / "a.mp4", signing(["RED"])))
    before = set(cache_folder("frames").iterdir())
    FEATURES.prefetch_briefly([clip])
    assert len(pictures_of(clip)) == 8 and set(cache_folder("frames").iterdir()) == before


def test_a_corpus_costs_neither_memory_nor_open_files(tmp_path):
    features = VideoFeatures(224, FPS, "none", True, "mnm")
    clip = Clip(write_video(tmp_path / "a.mp4", signing(["RED"] * 25)))
    features.prefetch([clip])
    files = len(os.listdir("/dev/fd"))
    tracemalloc.start()
    corpus = [features.read(clip) for _ in range(500)]
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert sum(map(len, corpus)) == 100_000 and held < 2**21
    assert features.batch(corpus[:2])[0].shape == (2, 200, 3, 224, 224)
    assert len(os.listdir("/dev/fd")) <= files


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts", "frames"])
def test_a_late_part_of_a_file_is_the_same_frames(tmp_path, name, monkeypatch):
    video = np.tile(signing(["RED", "BLUE", "GREEN"]), (25, 1, 1, 1))
    video[:, -4:] = (np.arange(600) * 7 % 256)[:, None, None, None]
    path = (write_frames if name == "frames" else write_video)(tmp_path / name, video)
    whole = pictures_of(Clip(path, fps=FPS))
    decoded, made = [], frames.Frame
    monkeypatch.setattr(frames, "Frame", lambda *fields: decoded.append(1) or made(*fields))
    assert np.array_equal(pictures_of(Clip(path, start=57.3, end=58.5, fps=FPS)), whole[573:585])
    assert len(decoded) < 300 or name == "a.ts"  # which has no index
    with pytest.raises(slr.SlrError, match="no frames"):
        pictures_of(Clip(path, start=99, fps=FPS))


def test_too_long_a_video_is_refused_before_it_is_decoded(tmp_path, monkeypatch):
    monkeypatch.setattr(crops, "sampled_frames", None)
    with pytest.raises(slr.SlrError, match="lasts 800 s; the limit"):
        pictures_of(Clip(write_video(tmp_path / "long.mp4", signing(["RED"] * 100), fps=1)))


@pytest.mark.parametrize("name", get_args(Augmentation.__value__))
def test_augmentation_is_the_same_across_a_clip(name):
    torch.manual_seed(0)
    still = torch.from_numpy(signing(["RED"])[[3] * 4]).movedim(-1, 1)
    clips = torch.stack([augmenter(name)(still) for _ in range(30)])
    assert (clips == clips[:, :1]).all() and len(clips.unique(dim=0)) == 30


def test_a_sign_is_the_time_in_which_something_moves():
    sign = signing(["RED"])
    rested = np.concatenate([0 * sign, sign[[0] * 10], sign, sign[[-1] * 20]])
    assert moving_span(rested) == (18, 26) and moving_span(rested[:12]) == (8, 12)
    assert moving_span(sign[:1]) == (0, 1)


def test_a_square_holds_still_until_its_subject_has_clearly_moved():
    near, far = Square(52, 50, 41), Square(90, 50, 40)
    looks = iter([None, Square(50, 50, 40), near, None, far])
    steady = Steady(lambda _: next(looks), rate=5, slack=0.35)
    assert [steady(None) for _ in range(21)] == [None, *[Square(50, 50, 40)] * 15, *[far] * 5]


def test_a_signer_is_cropped_alike_wherever_they_are(slr_data, tmp_path):
    with frames.open_frames(Clip(slr_data / "arsl10-videos/user03/G01/R02.mp4")) as (_, found):
        video = np.stack([next(found).image for _ in range(3)])
    moved = np.pad(video, ((0, 0), (200, 0), (0, 0), (0, 0)), mode="edge")[:, :, 140:540]
    features = VideoFeatures(32, FPS, "signer", True, "mnm", heads=True)
    rows = [
        features.read(Clip(write_video(tmp_path / name, own))).rows
        for name, own in (("wide.mp4", video), ("tall.mp4", moved))
    ]
    for part in ("picture", "head"):
        assert np.corrcoef(*(own[part][:, 4:-4].flatten() for own in rows))[0, 1] > 0.8
    with pytest.raises(slr.NoSignerError):
        features.read(Clip(write_video(tmp_path / "wall.mp4", video[:, :, :120])))


def test_a_spelling_hand_is_followed(slr_data):
    features = VideoFeatures(32, 15, "hand", True, "mobilenet3d")
    pictures = pictures_of(Clip(slr_data / "asl-fingerspelled-words/bear.mp4"), features)
    shown = pictures[pictures.any(axis=(1, 2, 3))]
    red, _, blue = shown[:, 12:20, 12:20].mean(axis=(0, 1, 2))
    assert len(shown) > 0.7 * len(pictures) and red > blue + 15
