"""Other CTC decoders behind one call: make(log_probs, beam_size, arpa) gives decode() -> tokens.

Each gets its input in the form it wants before timing starts, and prunes at least as hard as ours.
Token 0 is the blank. `arpa` is None, or a model whose words are the tokens' letters.
"""

import itertools
import sys

import numpy as np
import pytest
import torch

FIRST_LETTER = 0x4E00
LM_WEIGHT = 0.5


def letters(tokens):
    return [chr(FIRST_LETTER + token) for token in range(tokens)]


def tokens_of(text):
    return [ord(letter) - FIRST_LETTER for letter in text if ord(letter) >= FIRST_LETTER]


def fast_ctc_decode(log_probs, beam_size, arpa):
    if arpa:
        pytest.skip("it takes no language model")
    if sys.version_info >= (3, 14):
        pytest.skip("its wheel for this Python crashes on any call")
    module = pytest.importorskip("fast_ctc_decode")
    probabilities, alphabet = log_probs.exp().numpy(), letters(log_probs.size(1))
    cut = 0.99 / len(alphabet)  # the most that it accepts
    return lambda: tokens_of(module.beam_search(probabilities, alphabet, beam_size, cut)[0])


def like_pyctcdecode(name):
    def make(log_probs, beam_size, arpa):
        build, words = pytest.importorskip(name).build_ctcdecoder, letters(log_probs.size(1))[1:]
        if arpa and name == "pyctcdecode":
            pytest.importorskip("kenlm")
        if arpa:  # ▁ makes each token start a word
            labels = ["", *(f"▁{word}" for word in words), "▁⁇▁"]
            decoder = build(labels, str(arpa), words, alpha=LM_WEIGHT, beta=0)
            log_probs = torch.nn.functional.pad(log_probs, (0, 1), value=-100)
        else:
            decoder = build(["", *words])
        scores = log_probs.numpy()
        return lambda: tokens_of(decoder.decode(scores, beam_width=beam_size))

    return make


def flashlight(log_probs, beam_size, arpa):
    module = pytest.importorskip("flashlight.lib.text.decoder")
    options = module.LexiconFreeDecoderOptions(
        beam_size=beam_size,
        beam_size_token=min(beam_size, 10),
        beam_threshold=10,
        lm_weight=LM_WEIGHT * np.log(10),
        sil_score=0,
        log_add=True,
        criterion_type=module.CriterionType.CTC,
    )
    lm = module.ZeroLM()
    if arpa:
        from flashlight.lib.text.dictionary import Dictionary

        kenlm = pytest.importorskip("flashlight.lib.text.decoder.kenlm", exc_type=ImportError)
        lm = kenlm.KenLM(str(arpa), Dictionary(letters(log_probs.size(1))))
    decoder = module.LexiconFreeDecoder(options, lm, 0, 0, [])
    scores = np.ascontiguousarray(log_probs.numpy())

    def decode():
        path = decoder.decode(scores.ctypes.data, *scores.shape)[0].tokens
        return [token for token, _ in itertools.groupby(path) if token > 0]

    return decode


CPU_PEERS = {
    "fast-ctc-decode": fast_ctc_decode,
    "ctc-beam-decoder": like_pyctcdecode("ctc_beam_decoder"),
    "flashlight-text": flashlight,
    "pyctcdecode": like_pyctcdecode("pyctcdecode"),
}


def trained_looking(steps, tokens, labels):
    """Scores like a trained network's: sure blanks, and spikes with rivals and soft edges."""
    logits = 1.5 * torch.randn(steps, tokens)
    sure = 7 + np.log(tokens)
    logits[:, 0] += sure
    for index, label in enumerate(labels):
        at = int((index + torch.rand(()) / 2) * (steps - 2) / len(labels))
        logits[at : at + 2, 0] -= torch.tensor([6, 2])
        logits[at : at + 2, label] += sure - torch.tensor([0, 3])
        logits[at, torch.randint(1, tokens, (3,))] += sure - 4
    return logits.log_softmax(-1)
