"""Prefix beam search with dictionaries and no short cuts."""

import math
from collections import defaultdict

import numpy as np
from torch import Tensor

from slr_ext.ctc.beam_search import DEFAULT_LM_WEIGHT
from slr_ext.ctc.ngram import NgramLM

Prefix = tuple[int, ...]


def ctc_beam_search(
    log_probs: Tensor,
    *,
    beam_size: int = 10,
    blank: int = 0,
    lm: NgramLM | None = None,
    lm_weight: float = DEFAULT_LM_WEIGHT,
    insertion_bonus: float = 0.0,
) -> list[tuple[list[int], float]]:
    """The final beam for one sequence (T, V), as (tokens, score), best first."""

    def score_of(prefix: Prefix, parts: list[float], ended: bool = False) -> float:
        lm_score = sum(lm.scores(prefix)[: len(prefix) + ended]) if lm else 0
        return (
            float(np.logaddexp.reduce(parts)) + lm_weight * lm_score + insertion_bonus * len(prefix)
        )

    beam: dict[Prefix, list[float]] = {(): [0.0, -math.inf]}  # ends in blank, ends in a token
    for frame in log_probs.tolist():
        grown: dict[Prefix, list[float]] = defaultdict(lambda: [-math.inf, -math.inf])
        for prefix, (ends_in_blank, ends_in_token) in beam.items():
            total = np.logaddexp(ends_in_blank, ends_in_token)
            ways = [(prefix, 0, total + frame[blank])]
            for token, score in enumerate(frame):
                if prefix[-1:] == (token,):
                    ways.append((prefix, 1, ends_in_token + score))
                    ways.append(((*prefix, token), 1, ends_in_blank + score))
                elif token != blank:
                    ways.append(((*prefix, token), 1, total + score))
            for target, ending, score in ways:
                if score > -math.inf:
                    grown[target][ending] = np.logaddexp(grown[target][ending], score)
        beam = dict(sorted(grown.items(), key=lambda entry: -score_of(*entry))[:beam_size])
    final = [(list(prefix), score_of(prefix, parts, ended=True)) for prefix, parts in beam.items()]
    return sorted(final, key=lambda hypothesis: -hypothesis[1])
