"""Letter recognizers, and the bundled fingerspelling model."""

import string

import numpy as np
import pytest
import torch

import slr
from slr.clip import Clip
from slr.demo import HANDSHAPES, generate_word
from slr.files.saved_model import find_model
from slr.models.speller import LOOKAHEAD

SHAPES = dict(zip(string.ascii_uppercase, np.load(HANDSHAPES), strict=True))


def photo(letter, noise=0.0, seed=0):
    hand = SHAPES[letter] + np.random.default_rng(seed).normal(0, noise, (21, 3))
    return np.stack([hand, hand * np.nan])[None]


@pytest.fixture(scope="module")
def bundled():
    return slr.Recognizer.load(device="cpu")


@pytest.fixture
def letter_folders(save, tmp_path):
    for letter in "ABLY":
        for seed in range(10):
            save(photo(letter, 0.03, seed), f"letters/{letter}/{seed}.npy")
    return tmp_path / "letters"


def test_the_bundled_model_is_small():
    assert sum(path.stat().st_size for path in find_model("asl-fingerspelling").iterdir()) < 3e6


@pytest.mark.parametrize("side", [1, -1])
def test_it_reads_each_still_letter_of_either_hand(bundled, save, side):
    letters = [letter for letter in SHAPES if letter not in "JZ"]
    assert [bundled.recognize(save(photo(c) * [side, 1, 1])).text for c in letters] == letters


@pytest.mark.parametrize("word", ["JAZZ", "HELLO", "FLY"])
def test_it_spells_with_strokes_and_doubled_letters(bundled, save, word):
    results = [bundled.recognize(save(generate_word(word, seed))) for seed in range(9)]
    assert sum(result.glosses == tuple(word) for result in results) >= 5
    for result in results:
        times = [time for segment in result.segments for time in (segment.start, segment.end)]
        assert times == sorted(times)


def test_a_held_letter_is_read_once(bundled, save):
    held = np.concatenate([photo("L", 0.005, seed) for seed in range(150)])
    assert bundled.recognize(save(held)).text == "L"


def test_it_looks_no_further_ahead_than_it_says(bundled, save):
    word = generate_word("CAB")
    changed = np.concatenate([word[:20], 3 * generate_word("WHY")[:, ::-1] + 5])
    first, second = (
        bundled.log_probs([bundled.prepare(Clip(save(x)))])[0] for x in (word, changed)
    )
    assert LOOKAHEAD <= 4
    torch.testing.assert_close(first[: 20 - LOOKAHEAD], second[: 20 - LOOKAHEAD], atol=1e-4, rtol=0)
    assert not torch.allclose(first[20 - LOOKAHEAD], second[20 - LOOKAHEAD], atol=1e-4, rtol=0)


def test_photos_and_words_score_the_same_alone_and_in_a_batch(bundled, save):
    arrays = photo("B"), generate_word("BY"), generate_word("LONGER")
    clips = [bundled.prepare(Clip(save(array))) for array in arrays]
    for clip, scores in zip(clips, bundled.log_probs(clips), strict=True):
        torch.testing.assert_close(scores, bundled.log_probs([clip])[0], atol=1e-4, rtol=1e-4)


def test_the_lower_hand_is_ignored_whatever_its_slot(bundled, save):
    word = generate_word("BOY")
    expected = bundled.recognize(save(word))
    word[:, 1] = word[:, 0] * 0 + SHAPES["A"] + [3, 12, 0]
    word[::3] = word[::3, ::-1]
    assert bundled.recognize(save(word)) == expected


@pytest.mark.parametrize("model", ["handshape", "speller"])
def test_training_on_class_folders(letter_folders, save, tmp_path, model):
    slr.train("letters", letter_folders, tmp_path / "model", model=model, epochs=60, device="cpu")
    recognizer = slr.Recognizer.load(tmp_path / "model")
    for letter in "ABLY":
        assert recognizer.recognize(save(photo(letter)[..., :2] * [-90, 90])).text == letter


def test_options_that_do_not_apply_are_refused(letter_folders, save):
    with pytest.raises(slr.SlrError, match="takes no cell"):
        slr.train("letters", letter_folders, cell="lstm3")
    with pytest.raises(slr.SlrError, match="only sentences take a language model"):
        slr.train("letters", letter_folders, lm=True)
    save(photo("A"), "letters/A B/0.npy")
    with pytest.raises(slr.SlrError, match="has several letters"):
        slr.train("letters", letter_folders)
