from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import slr
from slr.alphabet import in_alphabet, read_alphabet
from slr.clip import Clip
from slr.windows import Accumulator, SlidingWindow, Windows


def letters_of(alphabet, *names):
    return in_alphabet([Clip(Path("a.mp4"), names)], read_alphabet(alphabet))[0].glosses


@pytest.mark.parametrize(
    "text",
    [
        "letters: [N, Й, {Ґ: ghe}, 007]",
        "\ufeffName: mine\r\n\r\nLETTERS:\r\n  N:\r\n  И\u0306:\r\n  Ґ: [GHE, g2]\r\n  007:\r\n",
        "- N\n- Й\n- Ґ: ghe\n- '007'",
    ],
)
def test_an_alphabet_as_people_type_it_gives_the_same_letters(write, text):
    assert letters_of(write("a.yaml", text), "n", "й", "ghe", "007") == ("N", "Й", "Ґ", "007")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "needs a list"),
        ("letters: A B C", "needs a list"),
        ("letters: [A B C]", "put commas"),
        ("letters: [[A, B]]", "each entry must be"),
        ("letters: {A: x, B: x}", "x names both A and B"),
        ("letters: [A", "not valid YAML"),
        ("letters: [A, B]", r"a\.mp4: i is not in the alphabet"),
        ("letters: [I, İ]", "i is not in the alphabet"),
    ],
)
def test_a_bad_alphabet_names_its_cause(write, text, cause):
    with pytest.raises(slr.SlrError, match=cause):
        letters_of(write("a.yaml", text), "i")


def test_letters_that_no_clip_shows_are_named(write, caplog):
    assert letters_of(write("a.yaml", "[a, A, ب]"), "a", "A") == ("a", "A")
    assert "no clips show ب" in caplog.text


@given(st.integers(1, 9), st.integers(1, 9), st.integers(1, 40))
def test_a_stream_has_the_windows_of_its_clip(size, hop, length):
    windows = Windows(size, min(hop, size))
    sliding = SlidingWindow(windows)
    ends, held = zip(
        *(
            (at + 1, list(sliding.frames))
            for at in range(length)
            if sliding.push(at) or at == length - 1
        ),
        strict=True,
    )
    assert list(ends) == windows.ends(length) and len(ends) == windows.count(torch.tensor(length))
    assert [sorted(set(row)) for row in windows.frames(length).tolist()] == list(held)
    assert {frame for own in held for frame in own} == set(range(length))


@pytest.mark.parametrize(
    ("seen", "spelt"),
    [("AAAABBBB", "AB"), ("AAABAAA", "A"), ("AA---AA", "AA"), ("--B--", "B"), ("---", "")],
)
def test_probabilities_add_up_to_letters(seen, spelt):
    rows = {"-": [1.0, 0, 0], "A": [0, 0.9, 0.1], "B": [0, 0.1, 0.9]}
    scored = [(4 + 2 * at, torch.tensor(rows[name])) for at, name in enumerate(seen)]
    sums = Accumulator(Windows(4, 2, recent=3, threshold=0.5))
    found = [letter for window in scored for letter in sums.push(*window)] + sums.finish()
    assert "".join("-AB"[letter.token] for letter in found) == spelt
