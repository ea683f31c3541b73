import gzip
import itertools
import math

import pytest
from checks import unsanitized
from hypothesis import given, settings
from hypothesis import strategies as st

from slr_ext import NgramLM

VOCABULARY = ["", "NA", "ґ", "007"]
ARPA = """\\data\\
ngram 1=5
ngram 2=2

\\1-grams:
-99\t<s>\t-0.5
-1\t</s>
-2\t<unk>
-0.25\tNA\t-0.125
-0.75\tґ

\\2-grams:
-0.1\t<s> NA
-0.2\tNA </s>

\\end\\
"""


def log10_scores(lm, tokens):
    return [score / math.log(10) for score in lm.scores(tokens)]


@unsanitized
def test_scores_are_kenlms(slr_data):
    words = ["", "the", "cat", "sat", "on", "mat"]
    lm = NgramLM.load(slr_data / "ctc-decoder-inputs/lm/english_3gram.arpa.gz", words)
    scores = log10_scores(lm, [1, 2, 3, 4, 1, 5])
    expected = [-1.05971, -4.19448, -3.33383, -2.76726, -1.16237, -4.64589]
    assert scores[:-1] == pytest.approx(expected, abs=1e-5)
    assert sum(scores) == pytest.approx(-19.5123, abs=1e-4)


def test_a_real_gloss_model_loads(slr_data):
    lm = NgramLM.load(slr_data / "boston104/ukn.3.lm", ["", "JOHN", "LOVE", "MARY"])
    assert lm.order == 3 and sum(lm.scores([1, 2, 3])) > sum(lm.scores([2, 2, 1]))


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("plain.arpa", ARPA.encode()),
        ("packed.arpa.GZ", gzip.compress(ARPA.encode())),
        ("windows.lm", ARPA.replace("\n", "\r\n").encode("utf-8-sig")),
        ("spaces.lm", ARPA.replace("\t", "  ").replace("\n", " \n\n").encode()),
        ("titled.lm", ("My model\n\n" + ARPA.replace("grams", "GRAMS")).encode()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_back_off_and_unknown_words(tmp_path, name, data):
    (tmp_path / name).write_bytes(data)
    lm = NgramLM.load(tmp_path / name, VOCABULARY)
    assert log10_scores(lm, [1]) == pytest.approx([-0.1, -0.2])
    assert log10_scores(lm, [2, 1, 3]) == pytest.approx([-1.25, -0.25, -2.125, -1])


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a", b"", "no .data. section"),
        ("a", ARPA[: ARPA.index("-0.2\t")].encode(), "declares 2 2-grams but holds 1"),
        ("a", ARPA.replace("-0.75", "-0,75").encode(), "line 10 should hold"),
        ("a", ARPA.replace("-0.75", "nan").encode(), "line 10 should hold"),
        ("a", ARPA.replace("NA", "na").replace("ґ", "Ґ").encode(), "letter case"),
        ("a", gzip.compress(ARPA.encode()), "not a readable ARPA file"),
        ("a.gz", gzip.compress(ARPA.encode())[:40], "not a readable ARPA file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files(tmp_path, name, data, message):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(ValueError, match=message):
        NgramLM.load(tmp_path / name, VOCABULARY)


@settings(max_examples=15)
@given(
    st.lists(st.lists(st.sampled_from(VOCABULARY[1:]), max_size=5), min_size=1, max_size=8),
    st.integers(1, 4),
)
def test_estimates_sum_to_one_and_survive_saving(tmp_path_factory, sentences, order):
    vocabulary, path = [*VOCABULARY, "<unk>"], tmp_path_factory.mktemp("lm") / "lm.arpa.gz"
    lm = NgramLM.estimate(sentences, vocabulary, order=order)
    lm.save(path)
    loaded = NgramLM.load(path, vocabulary)
    for context in [(), (1,), *itertools.product([1, 2, 3], repeat=3)]:
        following = [lm.scores([*context, token])[-2] for token in range(1, 5)]
        assert sum(map(math.exp, [*following, lm.scores(context)[-1]])) == pytest.approx(
            1, abs=1e-5
        )
        assert loaded.scores(context) == lm.scores(context)


def test_estimates_prefer_what_they_saw():
    lm = NgramLM.estimate(["NA ґ"] * 3 + ["007"], VOCABULARY)
    assert sum(lm.scores([1, 2])) > sum(lm.scores([3])) > sum(lm.scores([2, 1]))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([], VOCABULARY), "at least one sentence"),
        ((["NA X"], VOCABULARY), "outside the vocabulary, such as 'X'"),
        ((["NA"], ["", "NA", "two words"]), "cannot have the word 'two words'"),
    ],
)
def test_bad_sentences(arguments, message):
    with pytest.raises(ValueError, match=message):
        NgramLM.estimate(*arguments)
