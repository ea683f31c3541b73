import math

import numpy as np
import pytest
import torch
from ctc_inputs import enumerate_paths, published, random_log_probs
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from slr_ext import ctc_beam_search, reference


def test_a_prefix_sums_its_alignments(device):
    log_probs = torch.tensor([[[0.6, 0.4]] * 2], device=device).log()
    first, second = ctc_beam_search(log_probs, nbest=5)[0]
    assert (first.tokens, second.tokens) == ([1], [])
    assert [math.exp(first.score), math.exp(second.score)] == pytest.approx([0.64, 0.36])
    assert (first.ctc_score, first.lm_score) == (first.score, 0)


@pytest.mark.parametrize("blank", [0, 1, 3])
@pytest.mark.parametrize("impossible", [None, 0, 2])
def test_equals_enumeration(every_device, blank, impossible):
    log_probs = random_log_probs(4, 4, spread=5)
    if impossible is not None:
        log_probs[:, impossible] = -math.inf
    expected = enumerate_paths(log_probs, blank)
    options = {"beam_size": 128, "blank": blank}
    found = ctc_beam_search(log_probs[None].to(every_device), nbest=128, **options)[0]
    assert {tuple(h.tokens): h.score for h in found} == pytest.approx(expected, abs=1e-12)
    assert [h.score for h in found] == sorted((h.score for h in found), reverse=True)
    assert ctc_beam_search(log_probs[None].to(every_device), **options)[0] == found[:1]


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(0, 14), st.integers(1, 90), st.integers(1, 12), st.data())
def test_equals_the_twin(every_device, steps, tokens, beam_size, data):
    torch.manual_seed(data.draw(st.integers(0, 100)))
    options = {"beam_size": beam_size, "blank": data.draw(st.integers(0, tokens - 1))}
    log_probs = random_log_probs(steps, tokens, spread=data.draw(st.sampled_from([0.1, 2, 8])))
    log_probs = log_probs.to(data.draw(st.sampled_from([torch.float32, torch.float64])))
    expected = reference.ctc_beam_search(log_probs, **options)
    found = ctc_beam_search(log_probs[None].to(every_device), nbest=beam_size, **options)[0]
    assert [h.tokens for h in found] == [tokens for tokens, _ in expected]
    assert [h.score for h in found] == pytest.approx([score for _, score in expected], abs=1e-9)


def test_long_sequences_do_not_underflow(device):
    log_probs = random_log_probs(900, 5, spread=0.3)
    best = ctc_beam_search(log_probs[None].to(device), beam_size=2)[0][0]
    tokens, score = reference.ctc_beam_search(log_probs, beam_size=2)[0]
    assert score < -745 and (best.tokens, best.score) == (tokens, pytest.approx(score))


@pytest.mark.parametrize("padding", [math.nan, 0.0])
def test_padding_is_never_read(device, padding):
    log_probs = random_log_probs(3, 20, 6).to(device)
    log_probs[0, 5:, 2] = padding
    lengths = [5, 20, 0]
    alone = [ctc_beam_search(log_probs[i, None, :n], nbest=3)[0] for i, n in enumerate(lengths)]
    assert ctc_beam_search(log_probs, torch.tensor(lengths).int(), nbest=3) == alone
    assert ctc_beam_search(log_probs, torch.tensor(lengths, device=device), nbest=3) == alone
    assert alone[2] == [([], 0, [], 0, 0)]
    assert ctc_beam_search(log_probs[:0]) == []


def test_items_in_parallel():
    log_probs = random_log_probs(9, 100, 30)
    torch.set_num_threads(4)
    assert ctc_beam_search(log_probs) == [ctc_beam_search(item[None])[0] for item in log_probs]
    log_probs[[7, 4], 3, 0] = math.nan
    with pytest.raises(ValueError, match="item 4: log_probs holds NaN at frame 3"):
        ctc_beam_search(log_probs)


def test_frames_increase_on_flat_scores(device):
    log_probs = random_log_probs(2, 50, 4, spread=0.05).to(device)
    for length, found in zip([50, 31], ctc_beam_search(log_probs, [50, 31], nbest=10), strict=True):
        for hypothesis in found:
            assert len(hypothesis.frames) == len(hypothesis.tokens) > 5
            assert (np.diff([-1, *hypothesis.frames, length]) > 0).all()


def test_frames_are_the_peaks(device):
    token = torch.tensor([0.01, 0.7, 0.99, 0.8, 0.001, 0.001, 0.95, 0.6, 0.01], device=device)
    best = ctc_beam_search(torch.stack([1 - token, token], -1).log()[None])[0][0]
    assert (best.tokens, best.frames) == ([1, 1], [2, 6])


def test_views_types_and_gradients(device):
    log_probs = random_log_probs(2, 12, 5).bfloat16().to(device)
    expected = ctc_beam_search(log_probs.float(), beam_size=50)
    for axes in ((0, 1), (1, 2)):
        view = log_probs.float().transpose(*axes).contiguous().transpose(*axes)
        assert ctc_beam_search(view.requires_grad_(), beam_size=50) == expected
    assert ctc_beam_search(log_probs, beam_size=50) == expected


@pytest.mark.parametrize("position", [0, 1, 17, 69])
def test_nan_is_found_anywhere(every_device, position):
    log_probs = random_log_probs(1, 3, 70).float()
    log_probs[0, 2, position] = math.nan
    with pytest.raises(ValueError, match="NaN at frame 2"):
        ctc_beam_search(log_probs.to(every_device))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"log_probs": torch.full((1, 4, 3), 1 / 3)}, "not probabilities"),
        ({"log_probs": torch.full((1, 4, 3), math.inf)}, "positive"),
        ({"log_probs": torch.full((1, 4, 3), -math.inf)}, "-inf for every token"),
        ({"log_probs": torch.zeros(4, 3)}, "3 dimensions"),
        ({"log_probs": torch.zeros(1, 4, 3).long()}, "floating-point"),
        ({"blank": 3}, "blank must be one of the 3 tokens"),
        ({"blank": -1}, "blank must be"),
        ({"beam_size": 0}, "beam_size"),
        ({"beam_size": 10**9}, "beam_size"),
        ({"nbest": 11}, "nbest"),
        ({"beam_threshold": math.nan}, "beam_threshold"),
        ({"lengths": [5]}, "lengths must be from 0 to 4"),
        ({"lengths": [1, 1]}, "lengths must have shape"),
    ],
)
def test_bad_inputs(device, change, message):
    arguments = {"log_probs": random_log_probs(1, 4, 3), **change}
    with pytest.raises(ValueError, match=message):
        ctc_beam_search(arguments.pop("log_probs").to(device), **arguments)


@pytest.mark.parametrize("beam_size", [10, 25, 100])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("iam_line", "the fak friend of the fomcly hae tC"),
        ("iam_word", "aircrapt"),
        (
            "libri",
            "i have a good deal of will you remember and what i have set my mind upon "
            "no doubt i shall some day achieve",
        ),
    ],
)
def test_published_decodings(slr_data, name, text, beam_size):
    log_probs, alphabet = published(slr_data, name)
    options = {"beam_size": beam_size, "blank": len(alphabet)}
    best = ctc_beam_search(log_probs[None], **options)[0][0]
    unpruned = ctc_beam_search(log_probs[None], beam_threshold=math.inf, **options)[0][0]
    assert "".join(alphabet[token] for token in best.tokens) == text
    assert (best.tokens, best.score) == (unpruned.tokens, pytest.approx(unpruned.score, abs=0.01))
