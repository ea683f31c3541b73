"""Beam search with a language model or a word list, and over a stream."""

import itertools
import math

import pytest
import torch
from checks import unsanitized
from ctc_inputs import enumerate_paths, published, random_log_probs
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from slr_ext import NgramLM, StreamingDecoder, WordList, ctc_beam_search, reference

VOCABULARY = ["_", "a", "b", "c"]
LM = NgramLM.estimate(["a b c", "a b", "a b b a", "c"], VOCABULARY)
WEIGHTS = {"lm": LM, "lm_weight": 0.8, "insertion_bonus": 0.7}


def test_scores_equal_enumeration(every_device):
    log_probs = random_log_probs(4, 4)
    expected = [
        (
            tokens,
            ctc + 0.8 * sum(LM.scores(tokens)) + 0.7 * len(tokens),
            ctc,
            sum(LM.scores(tokens)),
        )
        for tokens, ctc in enumerate_paths(log_probs, 0).items()
    ]
    expected.sort(key=lambda row: -row[1])
    (found,) = ctc_beam_search(log_probs[None].to(every_device), beam_size=99, nbest=99, **WEIGHTS)
    assert [tuple(h.tokens) for h in found] == [row[0] for row in expected]
    for hypothesis, (_, *scores) in zip(found, expected, strict=True):
        assert [hypothesis.score, hypothesis.ctc_score, hypothesis.lm_score] == pytest.approx(
            scores
        )


@settings(max_examples=20, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(1, 12), st.integers(1, 6), st.floats(0, 2), st.floats(-2, 3), st.integers(0, 99))
def test_equals_the_twin(device, steps, beam_size, lm_weight, insertion_bonus, seed):
    torch.manual_seed(seed)
    log_probs = random_log_probs(steps, 4)
    options = {"lm": LM, "lm_weight": lm_weight, "insertion_bonus": insertion_bonus}
    expected = reference.ctc_beam_search(log_probs, beam_size=beam_size, **options)
    batch = log_probs[None].to(device)
    (found,) = ctc_beam_search(batch, beam_size=beam_size, nbest=beam_size, **options)
    assert [(h.tokens, pytest.approx(h.score)) for h in found] == expected


def test_a_back_off_above_one_is_not_pruned_away(device, tmp_path):
    (tmp_path / "lm").write_text(
        "\\data\\\nngram 1=4\n\\1-grams:\n-99 <s> 5\n-1 </s>\n-1 a\n-1 b\n\\end\\\n"
    )
    options = {"lm": NgramLM.load(tmp_path / "lm", "_ab"), "lm_weight": 1, "beam_size": 1}
    log_probs = torch.tensor([[[0.99, 0.009, 0.001]]], device=device).log()
    assert ctc_beam_search(log_probs, **options)[0][0].tokens == [1]


@pytest.mark.parametrize(("tokens", "beam_size"), [(4, 128), (1100, 7), (40, 129)])
def test_every_device_gives_the_cpus_results_and_frames(device, tokens, beam_size):
    log_probs, options = random_log_probs(2, 7, tokens, spread=1), {"blank": 2, "nbest": 5}
    found = ctc_beam_search(log_probs.to(device), beam_size=beam_size, **options)
    for item, hypotheses in zip(log_probs, found, strict=True):
        on_cpu = StreamingDecoder(tokens, beam_size=beam_size, **options)
        on_cpu.feed(item)
        assert [(h.tokens, pytest.approx(h.score), h.frames) for h in on_cpu.finish()] == [
            hypothesis[:3] for hypothesis in hypotheses
        ]


@pytest.mark.parametrize("separator", [None, "c"])
def test_a_word_list_allows_only_its_words(device, separator):
    words = WordList(["ab", "abba", "b"], VOCABULARY, separator=separator)
    log_probs = random_log_probs(5, 4)
    expected = {}
    for tokens, score in enumerate_paths(log_probs, 0).items():
        text = "".join(VOCABULARY[token] for token in tokens)
        if set(text.split(separator or " ")) <= {"", "ab", "abba", "b"}:
            expected[tokens] = score
    (found,) = ctc_beam_search(log_probs[None].to(device), beam_size=128, nbest=128, words=words)
    assert {tuple(h.tokens): h.score for h in found} == pytest.approx(expected)


def test_a_word_list_that_rules_everything_out(device):
    log_probs = torch.tensor([[[0.0, 0, 0, 1]] * 2], device=device).log()
    assert ctc_beam_search(log_probs, words=WordList(["ab"], VOCABULARY)) == [[]]


def test_published_lexicon_decoding(slr_data):
    log_probs, alphabet = published(slr_data, "iam_word")
    lexicon = (slr_data / "ctc-decoder-inputs/iam_word/corpus.txt").read_text().split()
    words = WordList(lexicon, [*alphabet, "<blank>"])
    best = ctc_beam_search(log_probs[None], blank=len(alphabet), words=words)[0][0]
    assert "".join(alphabet[token] for token in best.tokens) == "aircraft"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: WordList(["ax"], VOCABULARY), "holds 'x'"),
        (lambda: WordList("ab", VOCABULARY), "not one string"),
        (lambda: WordList([], VOCABULARY), "empty"),
        (lambda: WordList(["a"], VOCABULARY, separator=" "), "not in the vocabulary"),
        (lambda: StreamingDecoder(5, lm=LM), "vocabulary has 4 tokens, but log_probs has 5"),
        (lambda: StreamingDecoder(4, lm_weight=-1), "lm_weight"),
        (lambda: StreamingDecoder(4, insertion_bonus=math.nan), "insertion_bonus"),
        (lambda: StreamingDecoder(4, commit_every=0), "commit_every"),
        (lambda: StreamingDecoder(4).feed(torch.zeros(3, 5)), "must have 4 tokens"),
    ],
)
def test_bad_options(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@settings(max_examples=20)
@given(st.lists(st.integers(0, 9), max_size=6))
def test_a_stream_gives_the_offline_result_however_it_is_cut(sizes):
    decoder = StreamingDecoder(4, nbest=3, **WEIGHTS)
    for _ in range(2):
        log_probs = random_log_probs(sum(sizes), 4)
        assert not any(decoder.feed(chunk) for chunk in log_probs.split(sizes or 1))
        assert decoder.finish() == ctc_beam_search(log_probs[None], nbest=3, **WEIGHTS)[0]


def test_a_refused_chunk_leaves_the_stream_as_it_was():
    decoder, log_probs = StreamingDecoder(4), random_log_probs(9, 4)
    decoder.feed(log_probs)
    before = decoder.partial()
    log_probs[5, 1] = math.nan
    with pytest.raises(ValueError, match="NaN at frame 14"):
        decoder.feed(log_probs)
    assert decoder.partial() == before


def test_commits_hand_over_every_token_once():
    shown = torch.randint(4, (200,)).repeat_interleave(3)
    log_probs = (30 * torch.nn.functional.one_hot(shown).double()).log_softmax(-1)
    decoder = StreamingDecoder(4, commit_every=25, **WEIGHTS)
    pieces = [piece for chunk in log_probs.split(40) for piece in decoder.feed(chunk)]
    assert len(pieces) == 23 and len(decoder.partial()[0].tokens) < 12
    pieces += decoder.finish()
    whole = ctc_beam_search(log_probs[None], **WEIGHTS)[0][0]
    assert list(itertools.chain(*(piece.tokens for piece in pieces))) == whole.tokens
    assert list(itertools.chain(*(piece.frames for piece in pieces))) == whole.frames
    for part in ("score", "ctc_score", "lm_score"):
        total = sum(getattr(piece, part) for piece in pieces)
        assert total == pytest.approx(getattr(whole, part), abs=1e-6)


@unsanitized
def test_search_runs_inside_compiled_code(device):
    def decode(logits):
        return ctc_beam_search(logits.log_softmax(-1), lm=LM)[0][0].tokens

    torch.compiler.reset()
    logits = torch.randn(1, 9, 4, device=device)
    assert torch.compile(decode, backend="aot_eager")(logits) == decode(logits)
