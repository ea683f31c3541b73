"""Other tools' landmark files, and data sets as they are downloaded."""

import json
import shutil

import numpy as np
import pytest

import slr
from slr.clip import Clip
from slr.files.manifest import list_clips
from slr.media.frames import open_frames
from slr.media.landmarks import read_recording

SAMPLES = {
    "pose/openpose.pose": (93, 24),
    "pose/mediapipe.pose": (170, 24),
    "pose/7731febd6afbbe90f806a4434c282016.pose": (18, 25),
    "pose/segmentation_example.pose": (130, 30),
    "pose/25October_2010_Monday_tagesschau-17.pose": (86, 25),
    "pose/signer0_sample1000.pose": (43, 30),
    "openpose_json": (9, 30),
    "openpose_json/video_000000000003_keypoints.json": (1, 30),
    "kaggle_islr/train_landmark_files/26734/1000035562.parquet": (23, 30),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_real_files_give_hands_of_a_plausible_size(slr_data, name):
    recording = read_recording(Clip(slr_data / "format-samples" / name))
    assert (len(recording.frames), recording.fps) == SAMPLES[name]
    palm = np.nanmedian(
        np.linalg.norm(recording.frames[:, :, 9] - recording.frames[:, :, 0], axis=-1)
    )
    shoulders = np.nanmedian(np.linalg.norm(recording.body[:, 1] - recording.body[:, 2], axis=-1))
    assert 0.1 < palm / shoulders < 0.6
    if np.isfinite(recording.depth).any():
        assert np.nanmax(np.abs(recording.depth - recording.depth[..., :1])) < 5 * palm


@pytest.mark.parametrize("name", [name for name in SAMPLES if "." in name])
@pytest.mark.parametrize("share", [0, 0.01, 0.6])
def test_a_truncated_file_is_refused_by_name(slr_data, tmp_path, recognizer, name, share):
    source = slr_data / "format-samples" / name
    (tmp_path / source.name).write_bytes(source.read_bytes()[: int(share * source.stat().st_size)])
    with pytest.raises(slr.SlrError, match=f"{source.name}: .*(not|no frames)"):
        recognizer.recognize(tmp_path / source.name)


def test_the_wlasl_index_lists_the_videos_that_are_there(slr_data, tmp_path, caplog):
    (tmp_path / "videos").mkdir()
    (tmp_path / "videos/69241.mp4").touch()
    for name in ("asl300.json", "nslt_100.json", "wlasl_class_list.txt"):
        shutil.copy(slr_data / "wlasl300-hands/native" / name, tmp_path)
    for name, signer in (("asl300.json", "118"), ("nslt_100.json", None)):
        expected = Clip(tmp_path / "videos/69241.mp4", ("book",), signer, "train")
        assert list_clips(tmp_path / name, "words") == [expected]
    assert "5117 of its 5118 videos are missing" in caplog.text


@pytest.mark.parametrize(
    ("name", "count", "folder"),
    [
        ("2014/dev.corpus.csv", 540, "dev/01April_2010_Thursday_heute_default-1/1"),
        ("2014T/PHOENIX-2014-T.dev.corpus.csv", 519, "dev/11August_2010_Wednesday_tagesschau-2"),
    ],
)
def test_phoenix_corpus_files(slr_data, tmp_path, name, count, folder):
    (tmp_path / "annotations/manual").mkdir(parents=True)
    corpus = shutil.copy(slr_data / "phoenix-annotations" / name, tmp_path / "annotations/manual")
    clips = list_clips(tmp_path / corpus)
    assert (len(clips), clips[0].path) == (
        count,
        tmp_path / "features/fullFrame-210x260px" / folder,
    )
    assert clips[0].fps == 25 and clips[0].signer.startswith("Signer") and len(clips[0].glosses) > 2


def test_sign_language_mnist(write):
    header = ",".join(["label", *(f"pixel{at + 1}" for at in range(784))])
    row = ",".join(map(str, [10, *range(28), *[255] * 756]))
    (clip,) = list_clips(write("sign_mnist_test.csv", f"{header}\r\n{row}\r\n"), "letters")
    with open_frames(clip) as (_, frames):
        image = next(frames).image
    assert clip.glosses == ("K",) and image[0, :, 0].tolist() == list(range(28))
    with pytest.raises(slr.SlrError, match="line 2: expected a label"):
        list_clips(write("bad.csv", f"{header}\n{row[:-4]}\n"))


def test_a_folder_of_images_is_a_clip_for_words_and_photos_for_letters(tmp_path):
    for name in ("A/take/1.png", "A/take/2.png", "A/still.JPG", "A/.hidden.png", "A/notes.json"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(json.dumps({}))
    assert [clip.path.name for clip in list_clips(tmp_path, "words")] == ["still.JPG", "take"]
    assert [clip.path.name for clip in list_clips(tmp_path, "letters")] == [
        "still.JPG",
        "1.png",
        "2.png",
    ]
