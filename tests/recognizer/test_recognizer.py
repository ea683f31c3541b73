import json
import math
import shutil

import numpy as np
import pytest
import torch
from synthetic import generate_sentence

import slr
from slr.clip import Clip
from slr.files import saved_model


def test_a_new_sentence_is_read_with_its_labels_kept_as_text(recognizer, sentence):
    result = recognizer.recognize(sentence.path)
    assert result.text == sentence.text
    times = [time for segment in result.segments for time in (segment.start, segment.end)]
    assert times == sorted(times)
    assert times[0] >= 0 and times[-1] <= len(sentence.hands) / 30 + 1e-3
    assert all(0.5 < segment.confidence <= 1 for segment in result.segments)


@pytest.mark.parametrize("fps", [15, 24, 60])
def test_the_frame_rate_changes_neither_signs_nor_times(recognizer, sentence, save, fps):
    result = recognizer.recognize(save(generate_sentence(sentence.glosses, 5, fps)), fps=fps)
    assert result.text == sentence.text
    usual = recognizer.recognize(sentence.path)
    assert [s.end for s in result.segments] == pytest.approx(
        [s.end for s in usual.segments], abs=0.4
    )


@pytest.mark.parametrize(
    ("factors", "aspect"), [((9 / 16, 1), 16 / 9), ((16 / 9, 1), 9 / 16), ((-720, 720), 1)]
)
def test_framing_unit_and_mirroring_give_the_same_scores(
    recognizer, sentence, save, factors, aspect
):
    clips = Clip(sentence.path), Clip(save(sentence.hands * factors + 3), aspect=aspect)
    usual, changed = recognizer.log_probs([recognizer.prepare(clip) for clip in clips])
    torch.testing.assert_close(changed, usual, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("frames", [3, 41, 42, 43, 44])
def test_a_clip_scores_the_same_alone_and_beside_a_longer_one(recognizer, sentence, frames):
    long = recognizer.prepare(Clip(sentence.path))
    alone = recognizer.log_probs([long[:frames]])[0]
    beside = recognizer.log_probs([long, long[:frames]])[1]
    torch.testing.assert_close(beside, alone, atol=1e-4, rtol=1e-4)


def test_times_of_a_part_count_from_the_start_of_the_file(recognizer, sentence, save):
    path = save(np.concatenate([np.full((300, 2, 21, 2), np.nan), sentence.hands]))
    part, usual = recognizer.recognize(path, start=10), recognizer.recognize(sentence.path)
    assert [s.start - 10 for s in part.segments] == pytest.approx(
        [s.start for s in usual.segments], abs=2e-3
    )


def test_a_hand_lost_throughout_gives_finite_scores(recognizer, sentence, save):
    sentence.hands[sentence.hands[..., 0].mean(-1) > np.nanmean(sentence.hands[..., 0])] = np.nan
    frames = recognizer.prepare(Clip(save(sentence.hands)))
    assert recognizer.log_probs([frames])[0].isfinite().all()


@pytest.mark.parametrize("filler", [np.nan, 0.0, -1.0, math.inf])
def test_nobody_in_view(recognizer, save, filler):
    with pytest.raises(slr.NoSignerError, match=r"clip\.npy: no signer found"):
        recognizer.recognize(save(np.full((60, 2, 21, 3), filler)))


def test_features_of_another_form_are_refused(recognizer, save):
    with pytest.raises(slr.SlrError, match="7 features a frame, but the model reads hand"):
        recognizer.recognize(save(np.ones((60, 7))))


@pytest.fixture
def moved(model_folder, tmp_path):
    return shutil.copytree(model_folder, tmp_path / "else where")


def test_a_moved_model_runs(moved, recognizer, sentence):
    loaded = slr.Recognizer.load(moved, device="cpu")
    assert loaded.recognize(sentence.path) == recognizer.recognize(sentence.path)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format_version": 99}, "format version 99"),
        ({"system": "other"}, "unknown model 'other'"),
        ({"labels": ["A"]}, "does not fit"),
        ({"network": {"channels": 10**6}}, "does not fit"),
        ({"weights": None}, "not the description"),
    ],
)
def test_a_wrong_description_is_refused(moved, change, cause):
    path = moved / "model.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()) | change))
    with pytest.raises(slr.SlrError, match=cause):
        slr.Recognizer.load(moved)


def test_damaged_weights_are_refused(moved):
    (path,) = moved.glob("*.safetensors")
    path.write_bytes(path.read_bytes()[:-4] + b"oops")
    with pytest.raises(slr.SlrError, match="damaged"):
        slr.Recognizer.load(moved)


def test_a_failed_save_leaves_the_old_model_whole(moved, recognizer, monkeypatch):
    changed = slr.Recognizer.load(moved)
    changed.network.heads[0].bias.data += 1
    write = saved_model.write_atomically

    def fill_the_disk(path, data):
        if path.name == "model.json":
            raise OSError(28, "No space left on device")
        write(path, data)

    with monkeypatch.context() as patch, pytest.raises(slr.SlrError, match="No space left"):
        patch.setattr(saved_model, "write_atomically", fill_the_disk)
        changed.save(moved, overwrite=True)
    kept = slr.Recognizer.load(moved, device="cpu").network.heads[0].bias
    assert torch.equal(kept, recognizer.network.heads[0].bias)

    changed.save(moved, overwrite=True)
    assert torch.equal(slr.Recognizer.load(moved, device="cpu").network.heads[0].bias, kept + 1)
    assert len(list(moved.iterdir())) == 2
