"""Each text format, damaged at random, is read or refused by name."""

from pathlib import Path

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import slr
from slr.alphabet import read_alphabet
from slr.files.elan import encode_elan
from slr.files.manifest import list_clips
from slr.language import load_ngrams
from slr.recognition import Segment
from slr.settings import read_settings
from slr_ext import ctc_beam_search

ARPA = r"""\data\
ngram 1=4
ngram 2=2
\1-grams:
-1 <s> -0.3
-0.7 </s>
-0.5 A -0.2
-0.6 B
\2-grams:
-0.2 A B
-0.1 <s> A
\end\
"""
STM = ';; LABEL "f" "x"\nr1 1 ann 0.0 2.5 <f> I SEE\nr2 1 bo 0 3 YOU\n'
CTM = "r1 1 0.1 0.5 I 0.9\nr1 1 1.0 0.5 SEE\nr2 1 0.2 0.4 YOU\n"
WLASL = '[{"gloss": "book", "instances": [{"video_id": "1", "split": "train", "signer_id": 2}]}]'
MANIFEST = 'path,label,split,start,end,fps,aspect\n"1.mp4",I SEE,train,0.5,2,30000/1001,16:9\n'
ELAN = encode_elan([Segment("A", 0.5, 1, 1)], Path("videos/1.mp4"), Path("clips.eaf")).decode()


def search_with(path):
    ctc_beam_search(torch.full((1, 4, 3), 1 / 3).log(), lm=load_ngrams(path, ["A", "B"]))


FORMATS = {
    "manifest.csv": (MANIFEST, list_clips),
    "WLASL_v0.3.json": (WLASL, list_clips),
    "dev.corpus.csv": ("id|folder|signer|annotation\na|a/1/*.png|Signer01|A B\n", list_clips),
    "clips.eaf": (ELAN, list_clips),
    "reference.stm": (STM, lambda path: slr.score(path, path.with_name("clean.ctm"))),
    "hypothesis.ctm": (CTM, lambda path: slr.score(path.with_name("clean.stm"), path)),
    "words.arpa": (ARPA, search_with),
    "alphabet.yaml": ("letters:\n  - A\n  - Ґ: [ghe, g]\n", read_alphabet),
    "settings.yaml": ("model: hmm\nstates: [4, 6]\nmirror: false\n", read_settings),
}
PIECES = [
    *"\0\n\r\t \"',;|:/\\#<>[]{}&*-.0²ґ\ufeff",
    *(
        "",
        "nan",
        "inf",
        "-inf",
        "1e999",
        "-1e300",
        "9" * 5000,
        "null",
        "[]",
        "{}",
        "<s>",
        "\\ud800",
    ),
]


@st.composite
def damaged(draw, text):
    for _ in range(draw(st.integers(1, 4))):
        at, length = draw(st.integers(0, len(text))), draw(st.sampled_from([0, 1, 3, 20]))
        piece = draw(st.sampled_from([*PIECES, text[at:][:40] * 2]))
        text = text[:at] + piece + text[at + length :]
    return text


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parsers")
    (folder / "videos").mkdir()
    for name, text in {"videos/1.mp4": "", "clean.stm": STM, "clean.ctm": CTM}.items():
        (folder / name).write_text(text)
    return folder


@pytest.mark.parametrize("name", FORMATS)
def test_a_damaged_file_is_read_or_refused_by_name(folder, name):
    (clean, read), path = FORMATS[name], folder / name
    path.write_text(clean, "utf-8")
    read(path)

    @settings(max_examples=200)
    @given(damaged(clean))
    def check(text):
        path.write_text(text, "utf-8")
        try:
            read(path)
        except slr.SlrError as error:
            assert name in str(error)

    check()
