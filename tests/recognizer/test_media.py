"""Photos, videos and folders of frames, from decoding to letters."""

import json
import shutil
import subprocess
import sys
from importlib import resources

import numpy as np
import pytest
import synthetic_video
from PIL import Image
from pose_format import Pose

import slr
from slr.clip import Clip, Parts
from slr.media import detector, extraction, frames
from slr.media.landmarks import read_recording


def write_video(path, images, fps=30, **options):
    return synthetic_video.write_video(path, images, fps, **options)


def greys(count):
    return [np.full((32, 48, 3), 8 * at % 256, np.uint8) for at in range(count)]


def decoded(path):
    with frames.open_frames(Clip(path)) as (fps, found):
        return fps, list(found)


@pytest.fixture(scope="module")
def bundled():
    return slr.Recognizer.load(device="cpu")


@pytest.fixture
def hand_photo(slr_data):
    return slr_data / "asl-7users/Dataset/user_3/L0.jpg"


@pytest.fixture(scope="module")
def spelt(slr_data):
    return [frame.image for frame in decoded(slr_data / "asl-fingerspelled-words/bear.mp4")[1]]


@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
def test_rotation_tags_are_undone(tmp_path, rotation):
    image = np.zeros((32, 64, 3), np.uint8)
    image[:16, :16] = 255
    exif = Image.Exif()
    exif[0x0112] = {0: 1, 90: 8, 180: 3, 270: 6}[rotation]
    Image.fromarray(np.rot90(image, -rotation // 90)).save(tmp_path / "a.jpg", exif=exif)
    for path in (
        tmp_path / "a.jpg",
        write_video(tmp_path / "a.mp4", [image] * 2, rotation=rotation),
    ):
        frame = decoded(path)[1][0]
        assert frame.size == (64, 32) and np.abs(frame.image - image.astype(int)).mean() < 4


@pytest.mark.parametrize(
    ("times", "places"),
    [
        ([0, 1, 1, 1, 2], [0, 1, 2, 3, 4]),
        ([-3, -2, -1, 0, 1], [0, 1, 2, 3, 4]),
        ([0, 1, 4, 5, 6], [0, 1, 4, 5, 6]),
    ],
    ids=["repeated", "negative", "dropped"],
)
def test_timestamps(tmp_path, times, places):
    _, found = decoded(write_video(tmp_path / "a.mkv", greys(5), 25, times=list(times)))
    assert [frame.index for frame in found] == places


def test_frames_of_a_folder_come_in_numerical_order(tmp_path):
    for at, image in enumerate(greys(12)):
        Image.fromarray(image).save(tmp_path / f"f{at}.png")
    assert [frame.image[0, 0, 0] for frame in decoded(tmp_path)[1]] == list(range(0, 96, 8))


def test_faulty_media_is_refused(tmp_path):
    whole = write_video(tmp_path / "whole.mp4", greys(300), movflags="faststart").read_bytes()
    Image.fromarray(greys(1)[0]).save(tmp_path / "whole.png")
    faults = {
        "empty.mp4": b"",
        "half.mp4": whole[: len(whole) * 2 // 3],
        "text.jpg": b"text",
        "half.png": (tmp_path / "whole.png").read_bytes()[:60],
        "huge.ppm": b"P6 9000 9000 255\n",
        "playlist.mp4": b"ffconcat version 1.0\nfile whole.mp4\n",
    }
    for name, data in faults.items():
        (tmp_path / name).write_bytes(data)
        with pytest.raises(slr.SlrError, match=r"not a readable|cut short|the limit"):
            decoded(tmp_path / name)


def test_too_long_a_clip_is_refused_before_extraction(bundled, tmp_path, monkeypatch):
    monkeypatch.setattr(extraction, "open_frames", None)
    with pytest.raises(slr.SlrError, match="lasts 700 s; the limit"):
        bundled.recognize(write_video(tmp_path / "long.mp4", greys(700), fps=1), split=False)
    bundled.features.prefetch([Clip(tmp_path / "long.mp4")], track=pytest.fail)


def test_nobody_in_view(bundled, tmp_path, capfd):
    Image.fromarray(greys(9)[-1]).save(tmp_path / "wall.png")
    for path in (tmp_path / "wall.png", write_video(tmp_path / "wall.mp4", greys(5))):
        capfd.readouterr()
        with pytest.raises(slr.NoSignerError):
            bundled.recognize(path)
        assert capfd.readouterr().err == ""


def test_a_photo_gives_its_letter_mirrored_cropped_or_reframed(run_slr, hand_photo, tmp_path):
    photo = Image.open(hand_photo)
    points = read_recording(Clip(hand_photo)).frames.reshape(-1, 2)
    photo.crop((*np.nanmin(points, 0) - 8, *np.nanmax(points, 0) + 8)).save(tmp_path / "tight.png")
    photo.transpose(Image.FLIP_LEFT_RIGHT).save(tmp_path / "left.png")
    photo.crop((0, -160, 320, 409)).save(tmp_path / "tall.webp")
    result = run_slr("recognize", hand_photo, *tmp_path.iterdir(), "--json")
    assert [json.loads(line)["text"] for line in result.out.splitlines()] == ["L"] * 4


def test_a_process_that_read_a_photo_ends_quietly(tmp_path):
    Image.fromarray(greys(7)[-1]).save(tmp_path / "wall.png")
    command = [sys.executable, "-m", "slr", "extract", tmp_path / "wall.png", "-o", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0 and "Traceback" not in done.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="reads an ELF library")
def test_mediapipe_cannot_open_a_connection():
    library = resources.files("mediapipe.tasks.c") / "libmediapipe.so"
    listed = subprocess.check_output(["nm", "-D", "--undefined-only", library], text=True)
    imported = {line.split()[-1].partition("@")[0] for line in listed.splitlines()}
    assert "malloc" in imported and not imported & {"socket", "connect", "getaddrinfo"}


def test_landmarks_are_those_of_the_graphs_that_the_models_were_made_for(hand_photo, spelt):
    """The figures are from MediaPipe 0.10.14. They show the repairs in mediapipe_models.py hold."""
    hand = np.nanmax(read_recording(Clip(hand_photo)).frames[0], axis=0)
    expected = [[162.7, 136.3], [226.6, 110.3], [194.3, 30.3], [176.1, 107.8]]
    np.testing.assert_allclose(hand[[0, 4, 8, 20]], expected, atol=0.2)
    face = detector.Detector(Parts.FACE, still=True).detect(spelt[20]).face
    expected = [[0.463, 0.171], [0.468, 0.478], [0.537, 0.312]]
    np.testing.assert_allclose(face[[10, 152, 454], :2], expected, atol=0.01)


def test_a_body_is_followed_through_frames_of_different_sizes(spelt, tmp_path):
    for at in range(3):
        Image.fromarray(spelt[20 + at][: -1 - 9 * at]).save(tmp_path / f"{at}.png")
    assert np.isfinite(read_recording(Clip(tmp_path), Parts.BODY).body[:, 0]).all()


def test_portraits_are_seldom_taken_for_hands(slr_data):
    portraits = sorted((slr_data / "pointing04").rglob("*.jpg"))[::20]
    seen = [np.isfinite(read_recording(Clip(path)).frames).any() for path in portraits]
    assert len(seen) > 60 and np.mean(seen) < 0.05


def test_the_cache_is_keyed_by_content_and_settings(hand_photo, tmp_path, monkeypatch):
    first = read_recording(Clip(hand_photo))
    renamed = Clip(tmp_path / shutil.copy(hand_photo, tmp_path / "other.jpg"))
    monkeypatch.setattr(extraction, "open_frames", None)
    np.testing.assert_array_equal(read_recording(renamed).frames, first.frames)
    before = extraction.cache_jobs(renamed, Parts.HANDS)[0].destination
    assert extraction.cache_jobs(renamed, Parts.BODY)[0].destination != before
    renamed.path.write_bytes(hand_photo.read_bytes() + b"\0")
    assert extraction.cache_jobs(renamed, Parts.HANDS)[0].destination != before


def test_a_word_is_the_same_mirrored_turned_reframed_and_at_other_rates(bundled, spelt, tmp_path):
    expected = bundled.recognize(write_video(tmp_path / "plain.mp4", spelt))
    versions = [
        write_video(tmp_path / "left.mp4", [image[:, ::-1] for image in spelt], rotation=90),
        write_video(
            tmp_path / "tall.mp4", [np.pad(i, ((200, 300), (0, 0), (0, 0))) for i in spelt]
        ),
        write_video(tmp_path / "15.mp4", spelt[::2], 15),
        write_video(tmp_path / "60.mp4", [image for image in spelt for _ in range(2)], 60),
    ]
    assert len(expected.segments) >= 3
    assert [bundled.recognize(path).text for path in versions] == [expected.text] * 4


def test_extract_resumes_and_outlives_a_bad_file(run_slr, spelt, hand_photo, tmp_path):
    (tmp_path / "in/deep").mkdir(parents=True)
    write_video(tmp_path / "in/a.mp4", spelt[20:26], 25)
    write_video(tmp_path / "in/b.mp4", spelt[40:44], 25)
    shutil.copy(tmp_path / "in/a.mp4", tmp_path / "in/deep/c.mp4")
    shutil.copy(hand_photo, tmp_path / "in")
    (tmp_path / "in/bad.mov").write_text("text")
    command = "extract", tmp_path / "in", "-o", tmp_path / "out", "--parts", "face"

    first = run_slr(*command)
    assert first.code == 1 and "bad.mov: not a readable video" in first.err
    assert "4 written, 0 already there, 1 failed" in first.out
    assert "0 written, 4 already there" in run_slr(*command).out
    written = (tmp_path / "out/a.pose").read_bytes()
    assert written == (tmp_path / "out/deep/c.pose").read_bytes()  # nothing carries over
    pose = Pose.read(written)
    assert [len(part.points) for part in pose.header.components] == [33, 76, 21, 21]
    assert (pose.body.fps, len(pose.body.data), pose.header.dimensions.width) == (25, 6, 852)
    assert pose.body.confidence[:, 0, 33:109].all() and pose.body.confidence[:, 0, -21:].all()
    assert slr.Recognizer.load().recognize(tmp_path / "out/L0.pose").text == "L"


def test_extract_refuses_two_files_of_one_name(tmp_path):
    for name in ("a.mp4", "a.jpg"):
        (tmp_path / name).touch()
    with pytest.raises(slr.SlrError, match="would both be written"):
        slr.extract(tmp_path, tmp_path / "out")


def test_a_lone_file_is_extracted_in_another_process(hand_photo, run_slr, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.delattr(detector, "Detector")  # in this process only
    assert run_slr("recognize", hand_photo).out == f"{hand_photo}: L\n"


@pytest.mark.parametrize("parts", [Parts.HANDS, Parts.TORSO])
def test_a_video_leaves_nothing_behind_for_the_next(slr_data, parts):
    first, other = sorted(slr_data.glob("arsl10-videos/user0[13]/G01/R01.mp4"))
    jobs = [extraction.pose_job(Clip(path), parts, None) for path in (first, other, first)]
    alone, _, again = (b"".join(job.content(job.clip)) for job in jobs)
    assert alone == again
