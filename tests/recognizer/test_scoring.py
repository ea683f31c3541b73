from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import slr
from slr.scoring import EDITS, count_edits

STM = "a 1 Ann 0 10 I SEE HOUSE\nb 1 Bo 0 10 <b> 007\n"
CTM = "a 1 0.0 0.1 I\na 1 0.1 0.1 WANT\na 1 0.2 0.1 HOUSE\nb 1 0.0 0.1 007 0.9\n"


def edits(report):
    return tuple(report[edit] for edit in EDITS)


@cache
def every_alignment(reference, hypothesis):
    if not reference or not hypothesis:
        return {(0, len(reference), len(hypothesis))}
    wrong = reference[0] != hypothesis[0]
    return (
        {(s + wrong, d, i) for s, d, i in every_alignment(reference[1:], hypothesis[1:])}
        | {(s, d + 1, i) for s, d, i in every_alignment(reference[1:], hypothesis)}
        | {(s, d, i + 1) for s, d, i in every_alignment(reference, hypothesis[1:])}
    )


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.text("abc", max_size=7), st.text("abc", max_size=7))
def test_edits_are_those_of_the_best_alignment(reference, hypothesis):
    best = min(every_alignment(reference, hypothesis), key=lambda counts: (sum(counts), counts[0]))
    assert count_edits(list(reference), list(hypothesis)) == best


@pytest.mark.parametrize(
    ("reference", "hypothesis", "words", "expected"),
    [
        ("2014T/PHOENIX-2014-T-groundtruth-test.stm", "tfnet_2014T_test", 4264, (458, 242, 127)),
        ("2014/phoenix2014-groundtruth-dev.stm", "mstnet_2014_dev", 5540, (963, 685, 142)),
    ],
)
def test_phoenix_totals_equal_sclites(slr_data, reference, hypothesis, words, expected):
    folder = slr_data / "phoenix-annotations"
    report = slr.score(folder / reference, folder / f"system_output/{hypothesis}.ctm")
    assert (report["words"], edits(report)) == (words, expected)


@pytest.mark.parametrize(("split", "errors", "words"), [("dev", 733, 3748), ("test", 895, 4264)])
def test_phoenix_plain_lines(slr_data, split, errors, words):
    stem = slr_data / f"phoenix-annotations/system_output/stmc_2014T_{split}"
    report = slr.score(stem.with_suffix(".ref"), stem.with_suffix(".gloss"))
    assert (report["errors"], report["words"]) == (errors, words)


@pytest.mark.parametrize(
    "retype",
    [
        str,
        str.lower,
        lambda text: "\ufeff;; a comment\r\n\r\n" + text.replace("\n", "\r\n"),
        lambda text: text.replace(" ", " \t"),
        lambda text: text.replace(".", ","),
        lambda text: "\n".join(reversed(text.splitlines())),
    ],
)
def test_timed_transcripts_as_people_save_them(write, retype):
    report = slr.score(write("r.STM", STM), write("h.ctm", retype(CTM)))
    assert (report["wer"], edits(report)) == (2 / 5, (1, 1, 0))
    assert {name: row["wer"] for name, row in report["signers"].items()} == {
        "Ann": 1 / 3,
        "Bo": 1 / 2,
    }


def test_words_go_to_the_sentence_that_holds_their_time(write):
    stm = "a 1 s 0 2 <o,f0> A B\na 1 s 2 4 IGNORE_TIME_SEGMENT_IN_SCORING\na 1 s 4 6 C\nb 1 s 0 1 D"
    ctm = "a 1 0 1 A\na 1 2.5 1 X\na 1 4 1 B\na 1 7 1 C"
    report = slr.score(write("r.stm", stm), write("h.ctm", ctm))
    assert (report["words"], edits(report)) == (4, (0, 2, 1))


@pytest.mark.parametrize(("name", "text"), [("t.stm", STM), ("t.ctm", CTM), ("t.txt", "A B\nC")])
def test_a_transcript_matches_itself(write, name, text):
    assert slr.score(write(name, text), write(name, text))["wer"] == 0


def test_an_empty_line_is_an_empty_sentence_and_case_can_count(write):
    files = write("r.txt", "A B\nC\nD\n\n\n"), write("h.txt", "a B\n\nD")
    assert edits(slr.score(*files)) == (0, 1, 0)
    assert edits(slr.score(*files, case_sensitive=True)) == (1, 1, 0)


@pytest.mark.parametrize(
    ("reference", "hypothesis", "cause"),
    [
        (("r.txt", "A\nB"), ("h.txt", "A"), "has 2 lines but"),
        (("r.txt", "A"), ("h.txt", "\n"), "h.txt: holds no glosses"),
        (("r.stm", STM), ("h.txt", "A\nB"), "cannot pair"),
        (("r.stm", STM), ("h.ctm", ";; nothing"), "only comments"),
        (("r.stm", STM), ("h.ctm", "c 1 0 1 A"), "'c 1' are not in"),
        (("r.stm", STM), ("h.ctm", "a 1 0 1"), "h.ctm: line 1: expected"),
        (("r.stm", STM), ("h.ctm", "a 1 0 1 I SEE"), "confidence 'SEE' is not a number"),
        (("r.stm", "a 1 s 0 1"), ("h.ctm", "a 1 0 1 A"), "no glosses to score against"),
    ],
)
def test_scoring_that_fails_is_an_error_not_a_rate(write, reference, hypothesis, cause):
    with pytest.raises(slr.SlrError, match=cause):
        slr.score(write(*reference), write(*hypothesis))
