"""The n-gram model that may guide a recognizer's search, and the choice of its weight."""

import itertools
import logging
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import Tensor

from slr.defaults import BEAM_SIZE
from slr.errors import SlrError
from slr.models.system import BLANK
from slr.scoring import count_edits
from slr_ext import NgramLM, ctc_beam_search

log = logging.getLogger("slr")

# In order of preference, for when validation cannot tell them apart.
WEIGHTS = (0.5, 0.25, 0.75, 1.0, 1.5, 2.0, 0.0)
INSERTION_BONUSES = (0.0, 0.5, 1.0, 2.0, 3.0, -1.0)


@contextmanager
def _as_slr_error() -> Iterator[None]:
    try:
        yield
    except (ValueError, OSError) as error:
        raise SlrError(f"language model: {error}") from None


def load_ngrams(path: Path, labels: Sequence[str]) -> NgramLM:
    with _as_slr_error():
        return NgramLM.load(path, ["", *labels])


def estimate_ngrams(sentences: Iterable[Sequence[str]], labels: Sequence[str]) -> NgramLM:
    with _as_slr_error():
        return NgramLM.estimate(sentences, ["", *labels], blank=BLANK)


@dataclass(frozen=True)
class LanguageModel:
    ngrams: NgramLM
    weight: float = WEIGHTS[0]
    insertion_bonus: float = INSERTION_BONUSES[0]

    @property
    def search_options(self) -> dict[str, Any]:
        return {
            "lm": self.ngrams,
            "lm_weight": self.weight,
            "insertion_bonus": self.insertion_bonus,
        }

    def score(self, tokens: Sequence[int]) -> float:
        """What the search adds to a sentence's log-probability."""
        return self.weight * sum(self.ngrams.scores(tokens)) + self.insertion_bonus * len(tokens)

    def arpa(self) -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            self.ngrams.save(Path(folder, "lm.arpa"))
            return Path(folder, "lm.arpa").read_bytes()


def tuned(
    ngrams: NgramLM, log_probs: Sequence[Tensor], truths: Sequence[Sequence[str]]
) -> LanguageModel:
    """Weight the n-grams so that these validation clips are read with the fewest errors."""

    def errors(model: LanguageModel) -> int:
        options = {"beam_size": BEAM_SIZE, "blank": BLANK, **model.search_options}
        found = (ctc_beam_search(scores[None], **options)[0][0].tokens for scores in log_probs)
        return sum(
            sum(count_edits(truth, [ngrams.vocabulary[token] for token in tokens]))
            for truth, tokens in zip(truths, found, strict=True)
        )

    settings = itertools.product(WEIGHTS, INSERTION_BONUSES)
    best = min((LanguageModel(ngrams, *setting) for setting in settings), key=errors)
    log.info("Language model: weight %g, insertion bonus %g", best.weight, best.insertion_bonus)
    return best
