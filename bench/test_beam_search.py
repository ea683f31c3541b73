import functools
import math
import random
from collections import defaultdict

import pytest
import torch

from ceilings import Work
from decoders import CPU_PEERS, LM_WEIGHT, letters, trained_looking
from ratios import OURS, Row
from slr_ext import NgramLM, ctc_beam_search, ctc_loss

# (T, V, tokens in the sentence)
SHAPES = [(141, 1296, 11), (400, 60, 70), (1411, 27, 131)]
BEAMS = [4, 10, 100]
# The peers run first. Our beam is widened if that is needed to find a result as likely as theirs.
PEERS_SCORES = defaultdict(list)


@functools.cache
def language(tokens, length):
    """A trigram model of a random Markov chain, and a sentence that the model has not seen."""
    draw, words = random.Random(0), letters(tokens)
    followers = [draw.choices(range(1, tokens), k=12) for _ in range(tokens)]

    def sentence():
        token = 0
        return [token := draw.choice(followers[token]) for _ in range(length)]

    corpus = [[words[token] for token in sentence()] for _ in range(60_000 // length)]
    return NgramLM.estimate(corpus, words), sentence()


def exact_score(log_probs, tokens, lm):
    loss = ctc_loss(log_probs[None].double(), [tokens], reduction="sum").item()
    return (LM_WEIGHT * sum(lm.scores(tokens)) if lm else 0) - loss


@pytest.mark.parametrize("who", [*CPU_PEERS, OURS])
@pytest.mark.parametrize("beam_size", BEAMS)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("with_lm", [False, True], ids=["alone", "n-gram"])
def test_one_sequence(threads, measure, device, tmp_path, with_lm, shape, beam_size, who):
    if device == "cuda":
        pytest.skip("a CPU row")
    steps, tokens, length = shape
    lm, sentence = language(tokens, length)
    log_probs = trained_looking(steps, tokens, sentence)
    batch, arpa = log_probs[None], tmp_path / "lm.arpa" if with_lm else None
    if with_lm:
        lm.save(arpa)
    else:
        lm = None

    def ours(width):
        return ctc_beam_search(batch, beam_size=width, lm=lm, lm_weight=LM_WEIGHT)[0][0].tokens

    found = PEERS_SCORES[with_lm, shape, beam_size]
    if who == OURS:
        least = max(found, default=-math.inf) - 1e-9
        widths = range(beam_size, 2 * beam_size + 1)
        width = next(w for w in widths if exact_score(log_probs, ours(w), lm) >= least)
        decode = functools.partial(ours, width)
    else:
        decode = CPU_PEERS[who](log_probs, beam_size, arpa)
        found.append(exact_score(log_probs, decode(), lm))
    row = Row("beam search, n-gram", 3, None) if with_lm else Row("beam search", 5, None)
    measure(decode, who, [row], f"{shape[:2]}, beam {beam_size}", Work(bytes=batch.nbytes))


@pytest.mark.parametrize("who", ["torchaudio", OURS])
@pytest.mark.parametrize("beam_size", BEAMS)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_a_batch_on_the_gpu(threads, measure, device, shape, beam_size, who):
    if device != "cuda":
        pytest.skip("a GPU row")
    steps, tokens, length = shape
    sentences = torch.randint(1, tokens, (32, length))
    batch = torch.stack([trained_looking(steps, tokens, own) for own in sentences]).cuda()
    lengths = torch.full((len(batch),), steps, dtype=torch.int32, device=device)
    decode = functools.partial(ctc_beam_search, beam_size=beam_size)
    if who != OURS:
        module = pytest.importorskip("torchaudio.models.decoder")
        decode = module.cuda_ctc_decoder(letters(tokens), beam_size=beam_size)
    case = f"{tuple(batch.shape)}, beam {beam_size}"
    measure(lambda: decode(batch, lengths), who, [Row("beam search", None, 2)], case)
