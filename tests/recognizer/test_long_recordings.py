import json
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from synthetic import generate_sentence, with_body
from synthetic_video import write_video

import slr
from slr.clip import Clip, Parts, Recording
from slr.demo import generate_word
from slr.media import extraction, frames
from slr.media.landmarks import read_recording
from slr.streaming.activity import HandActivity, Splitter
from slr.streaming.readers import reader_of

SENTENCES = [("007", "<b>"), ("ÜBER",), ("NA", "ґ", "null")]


@pytest.fixture(scope="module")
def bundled():
    return slr.Recognizer.load(device="cpu")


def with_pauses(clips, seconds, still=False):
    """Between clips the hands are out of view, or else stay where they are."""
    rests = [np.nanmedian(clip[-5:], axis=0)[None] * (1 if still else np.nan) for clip in clips]
    parts = [(clip, rest.repeat(30 * seconds, 0)) for clip, rest in zip(clips, rests, strict=True)]
    return np.concatenate([part for pair in parts for part in pair])


def pushed(recognizer, hands, fps=30, size=1):
    """Each sign, with the number of frames given when it came out."""
    reader, whole, found = reader_of(recognizer, fps, 0, 10), Recording(hands[..., :2], fps), []
    for at in range(0, len(hands), size):
        found += [(sign, at + size) for sign in reader.push(whole[at : at + size])]
    return found + [(sign, len(hands)) for sign in reader.finish()]


@pytest.mark.filterwarnings("ignore:All-NaN")
@pytest.mark.parametrize("still", [False, True])
def test_sentences_are_read_between_pauses(recognizer, save, still):
    clips = [generate_sentence(glosses, 3) for glosses in SENTENCES]
    for clip in clips:
        clip[-5:] = np.nanmedian(clip[:2], axis=0)
    hands = with_pauses(clips, 4, still)
    found = recognizer.recognize(save(hands))
    assert found.glosses == sum(SENTENCES, ())
    assert found.segments[2].start > len(clips[0]) / 30 + 3.5
    streamed = pushed(recognizer, hands)
    assert [sign for sign, _ in streamed] == found.segments
    assert streamed[0][1] < len(clips[0]) + 90
    assert recognizer.recognize(save(hands), start=5).glosses == found.glosses[2:]


def test_an_hour_takes_the_memory_of_minutes(recognizer, save):
    unit = with_pauses([generate_sentence(SENTENCES[2], 3)], 27).astype(np.float32)
    peaks = []
    for minutes in (6, 60):
        path = save(np.tile(unit, (2 * minutes, 1, 1, 1)))
        tracemalloc.start()
        found = recognizer.recognize(path)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert found.glosses == SENTENCES[2] * 2 * minutes
    assert peaks[1] < 1.5 * peaks[0] and found.segments[-1].end > 3500
    with pytest.raises(slr.SlrError, match="the limit is 600 s"):
        recognizer.recognize(path, split=False)
    with pytest.raises(slr.NoSignerError):
        recognizer.recognize(save(np.full((3000, 2, 21, 2), np.nan)))


@settings(max_examples=12)
@given(st.integers(0, 99), st.sampled_from([15, 25, 30, 60]), st.sampled_from([1, 7, 500]))
def test_letters_come_as_they_are_spelled_and_as_they_do_offline(bundled, seed, fps, size):
    hands = np.concatenate([generate_word(word, seed) for word in ("HELLO", "JAZZ")]).astype(float)
    hands = hands[(np.arange(len(hands) * fps // 30) * 30 // fps), ..., :2]
    offline = bundled.read(bundled.features.prepare(Recording(hands, fps)), 0, 10)
    streamed = pushed(bundled, hands, fps, size)
    assert tuple(sign.label for sign, _ in streamed) == offline.glosses
    for (sign, given_by_then), same in zip(streamed, offline.segments, strict=True):
        assert sign.confidence == pytest.approx(same.confidence, abs=2e-3)
        assert size > 1 or given_by_then / fps < same.end + 1


def test_a_hand_that_hangs_low_spells_nothing(bundled):
    hanging = (generate_word("Q")[[10] * 40, ..., :2] * 40 + [300, 420]).astype(float)
    assert bundled.read(bundled.features.prepare(Recording(hanging, 30)), 0, 10).segments
    assert not reader_of(bundled, 30, 0, 10).push(Recording(hanging, 30, height=480))


def test_with_a_body_a_held_sign_is_no_pause_and_a_fidget_is_no_sign():
    sign = generate_sentence(["SEE"], 0)
    level = 0.55 - np.nanmean(sign[22, ..., 1], axis=-1)[np.isfinite(sign[22, :, 0, 0])].min()
    held = np.concatenate([sign[:22], sign[[22] * 90], sign[22:]]) + np.array([0, level])
    low = sign[[2, 3] * 45] + [0, 0.6]

    def parts(hands):
        splitter, states = Splitter(30, 0.6), HandActivity(30, holds=False)(with_body(hands))
        return [*filter(None, [*(splitter.push(0, state) for state in states), splitter.finish()])]

    assert len(parts(held)) == 1 and not parts(low)


def test_a_long_video_is_cached_in_pieces_that_join_up(slr_data, tmp_path, monkeypatch):
    with frames.open_frames(Clip(slr_data / "asl-fingerspelled-words/bear.mp4")) as (_, found):
        images = [frame.image[::2, ::2] for frame in found][20:50:2]
    video = write_video(tmp_path / "a.mp4", images * 3, fps=5)
    whole = read_recording(Clip(video))
    monkeypatch.setattr(extraction, "LONGEST_WHOLE", 5)
    monkeypatch.setattr(extraction, "PIECE", 3)
    assert len(extraction.cache_jobs(Clip(video), Parts.HANDS)) == 3
    assert len(extraction.cache_jobs(Clip(video, start=4, end=5), Parts.HANDS)) == 1
    part = read_recording(Clip(video, start=2, end=7.4)).frames
    assert len(part) == 27 and len(read_recording(Clip(video)).frames) == 45
    assert np.nanmedian(np.abs(part - whole.frames[10:37])) < 1


def test_known_glosses_are_timed(bundled, recognizer, sentence, save, run_slr):
    aligned = recognizer.align(sentence.path, sentence.text.lower())
    assert aligned.glosses == sentence.glosses
    for at, sign in enumerate(aligned.segments):
        assert sign.start < 0.7 + 0.77 * at < sign.end
    word = save(generate_word("WORLD"))
    segments = json.loads(run_slr("align", word, "world", "--json").out)["segments"]
    read = bundled.recognize(word).segments
    assert [sign["start"] for sign in segments] == pytest.approx([s.start for s in read], abs=0.1)
    assert "does not know 7" in run_slr("align", word, "W7").err
    assert "too short for 400 glosses" in run_slr("align", word, "AB" * 200).err
