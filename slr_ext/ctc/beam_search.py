"""CTC prefix beam search, over whole sequences or a stream."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from slr_ext._native import native, uses_cuda_kernels
from slr_ext._tensors import Indices, as_indices, dense_rows, lengths_on, widened
from slr_ext.ctc.ngram import NgramLM
from slr_ext.ctc.word_list import WordList

DEFAULT_LM_WEIGHT = 0.5
DEFAULT_BEAM_THRESHOLD = 10.0


class Hypothesis(NamedTuple):
    """One reading of a sequence. Scores are natural logarithms."""

    tokens: list[int]
    score: float  # ctc_score + lm_weight·lm_score + insertion_bonus·len(tokens)
    frames: list[int]  # where each token peaks, strictly increasing
    ctc_score: float  # the summed probability of the alignments that stayed in the beam
    lm_score: float  # unweighted, with the sentence's end; 0 without a model


def _options(*numbers: float, guides: tuple[NgramLM | None, WordList | None]) -> tuple[Any, ...]:
    """The compiled module's SearchOptions."""
    return *numbers, *[guide and guide.automaton.native for guide in guides]


def _frames(log_probs: Tensor) -> Tensor:
    return dense_rows(widened(torch.as_tensor(log_probs).detach()))


def _hypotheses(found: list[tuple[Any, ...]]) -> list[Hypothesis]:
    return list(map(Hypothesis._make, found))


def _search_on_gpu(
    frames: Tensor, lengths: Tensor | None, options: tuple[Any, ...], automata: list[Tensor | None]
) -> Any:
    shapes = native.beam_search_cuda_shapes(frames, options)
    summaries, records, beams = (frames.new_empty(shape, dtype=torch.int64) for shape in shapes)
    if lengths is not None:
        lengths = lengths_on(frames, lengths, frames.size(1))
    native.beam_search_cuda(frames, lengths, options, (*automata, summaries, records, beams))
    beams = beams.cpu()
    used = max(beams[:, 0].tolist(), default=0)
    return native.read_beams(beams, records[:, :used].contiguous().cpu(), options, frames.size(2))


def ctc_beam_search(
    log_probs: Tensor,
    lengths: Indices | None = None,
    *,
    beam_size: int = 10,
    blank: int = 0,
    nbest: int = 1,
    lm: NgramLM | None = None,
    lm_weight: float = DEFAULT_LM_WEIGHT,
    insertion_bonus: float = 0.0,
    words: WordList | None = None,
    beam_threshold: float = DEFAULT_BEAM_THRESHOLD,
) -> list[list[Hypothesis]]:
    """For each item of ``log_probs`` (B, T, V), up to ``nbest`` hypotheses, best first.

    Args:
        lengths: the frames of each item, on any device. Padding is never read.
        lm, lm_weight: a language model, and the factor on its log-probabilities.
        insertion_bonus: added to the score for each token, with or without a model.
        words: allows only these spellings. An item's list is empty if none stayed in the beam.
        beam_threshold: once the beam has been full, prefixes that score this far below the
            ``nbest``-th are dropped. Infinity turns that off.
    """
    numbers = (blank, beam_size, nbest, beam_threshold, lm_weight, insertion_bonus)
    options = _options(*numbers, guides=(lm, words))
    frames = _frames(log_probs)
    if lengths is not None:
        lengths = as_indices("lengths", lengths)
    if uses_cuda_kernels(frames) and beam_size <= native.max_cuda_beam:
        automata = [guide.automaton.on(frames.device) if guide else None for guide in (lm, words)]
        found = _search_on_gpu(frames, lengths, options, automata)
    else:
        lengths = None if lengths is None else lengths.cpu().contiguous()
        found = native.beam_search_cpu(frames.cpu(), lengths, options, torch.get_num_threads())
    return list(map(_hypotheses, found))


class StreamingDecoder:
    """``ctc_beam_search`` for one sequence of ``vocabulary_size`` tokens that arrives in chunks.

    An utterance of up to ``commit_every`` frames gets exactly the offline result, however it is
    cut. A longer one is committed every ``commit_every`` frames, which bounds memory: the best
    prefix is kept, the rest of the beam is dropped, and ``feed`` hands over that prefix's tokens
    but for the last, which may still be going on. The language model's context carries on.
    The other arguments are ``ctc_beam_search``'s.
    """

    def __init__(
        self,
        vocabulary_size: int,
        *,
        beam_size: int = 10,
        blank: int = 0,
        nbest: int = 1,
        lm: NgramLM | None = None,
        lm_weight: float = DEFAULT_LM_WEIGHT,
        insertion_bonus: float = 0.0,
        words: WordList | None = None,
        beam_threshold: float = DEFAULT_BEAM_THRESHOLD,
        commit_every: int = 9000,
    ) -> None:
        numbers = (blank, beam_size, nbest, beam_threshold, lm_weight, insertion_bonus)
        options = _options(*numbers, guides=(lm, words))
        self._stream = native.Stream(options, vocabulary_size, commit_every)

    def feed(self, log_probs: Tensor) -> list[Hypothesis]:
        """Takes frames (T, V), and returns the pieces committed meanwhile: usually none."""
        return _hypotheses(self._stream.feed(_frames(log_probs).cpu()))

    def partial(self) -> list[Hypothesis]:
        """The best readings so far of what is not yet committed. Later frames may change them."""
        return _hypotheses(self._stream.partial())

    def finish(self) -> list[Hypothesis]:
        """Ends the utterance and returns its uncommitted part. Frames count from 0 again."""
        return _hypotheses(self._stream.finish())
