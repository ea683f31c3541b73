import numpy as np
import pytest

from slr import SlrError
from slr.clip import Clip
from slr.media.landmarks import read_recording


def test_start_end_and_aspect_are_applied_and_depth_is_dropped(save):
    hands = np.random.default_rng(0).random((100, 2, 21, 3)).astype(">f2")
    recording = read_recording(Clip(save(hands), start=1, end=2.5, fps=20, aspect=2))
    np.testing.assert_array_equal(recording.frames, hands[20:50, ..., :2] * [2, 1])


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.zeros((5, 21, 2)), "has shape"),
        (np.zeros(5), "has shape"),
        (np.float32(1), "has shape"),
        (np.zeros((0, 2, 21, 2)), "no frames"),
        (np.array([["a"]]), "not real numbers"),
        (np.array([[{}]]), "not a complete .npy array of numbers"),
        (np.full((5, 3), 1e300), "mark missing values with NaN"),
        (np.zeros((18_001, 1)), "limit is 600 s"),
        (np.zeros((1, 8193)), "limit is 8192"),
    ],
)
def test_bad_arrays_name_the_cause(save, array, cause):
    with pytest.raises(SlrError, match=cause):
        read_recording(Clip(save(array)))


@pytest.mark.parametrize("size", [0, 5, 40, 500])
def test_truncated_files_are_refused(save, size):
    path = save(np.ones((50, 2, 21, 2)))
    path.write_bytes(path.read_bytes()[:size])
    with pytest.raises(SlrError, match="not a complete"):
        read_recording(Clip(path))


def test_a_short_clip_of_a_long_file_is_read(save):
    path = save(np.arange(30_000)[:, None])
    assert read_recording(Clip(path, start=900, end=901)).frames[0, 0] == 27_000


def test_a_start_after_the_end_of_the_file_is_refused(save):
    with pytest.raises(SlrError, match="lasts 2 s"):
        read_recording(Clip(save(np.ones((60, 3))), start=60))
