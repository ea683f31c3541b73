"""A trained model, ready to read signing."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from slr.alphabet import Alphabet
from slr.batching import batches_by_length
from slr.clip import Clip
from slr.defaults import BEAM_SIZE, DEFAULT_FPS, DEFAULT_MODEL, MAX_BEAM_SIZE
from slr.devices import choose_device
from slr.errors import SlrError
from slr.features import FEATURE_KINDS
from slr.features.base import Features, Prepared
from slr.files.saved_model import find_model, read_model, write_model
from slr.files.text import blame
from slr.language import LanguageModel, load_ngrams
from slr.media.frames import Image
from slr.media.jobs import Tracker
from slr.models import find_system
from slr.models.system import BLANK, Network, System
from slr.scoring import PathLike, Report
from slr.streaming import scored_windows
from slr_ext import ctc_beam_search

BATCH_SIZE = 32
RANKED_LABELS = 5
LONGEST_SIGN = 1.2  # seconds


@dataclass(frozen=True)
class Segment:
    """One sign, with times in seconds from the start of the file."""

    label: str
    start: float
    end: float
    confidence: float


@dataclass(frozen=True)
class Recognition:
    segments: list[Segment]
    alternatives: list[tuple[str, float]] = field(default_factory=list)
    """For a single letter or word, the next likeliest labels and their confidences."""

    @property
    def glosses(self) -> tuple[str, ...]:
        return tuple(segment.label for segment in self.segments)

    @property
    def text(self) -> str:
        return " ".join(self.glosses)


@dataclass(eq=False)
class Recognizer:
    system: System
    labels: list[str]
    features: Features
    network: Network = field(repr=False)
    signers: list[str] = field(default_factory=list)
    """The named signers whose clips trained or chose the weights."""
    has_unnamed_signers: bool = False
    history: dict[str, Any] = field(default_factory=dict)
    language_model: LanguageModel | None = None
    temperature: float = 1.0
    """Divides the scores of a single letter or word, to calibrate its confidence."""
    alphabet: Alphabet = field(default_factory=dict)

    @classmethod
    def load(
        cls, folder: PathLike = DEFAULT_MODEL, *, device: str = "auto", lm: bool = True
    ) -> Recognizer:
        """Open a saved or bundled model. With `lm=False`, its language model is left out."""
        target = choose_device(device)
        saved, weights, ngrams = read_model(find_model(folder))
        with blame(folder):
            try:
                recognizer = cls._rebuild(saved, weights)
                if lm and ngrams:
                    weighting = float(saved["lm_weight"]), float(saved["insertion_bonus"])
                    recognizer.language_model = LanguageModel(
                        load_ngrams(ngrams, recognizer.labels), *weighting
                    )
            except (KeyError, TypeError, ValueError, RuntimeError) as error:
                cause = " ".join(f"{type(error).__name__}: {error}".split())[:200]
                raise SlrError(f"its description does not fit its system ({cause})") from None
        recognizer.network.to(target, torch.float32).eval()
        return recognizer

    @classmethod
    def _rebuild(cls, saved: dict[str, Any], weights: dict[str, Tensor]) -> Recognizer:
        system = find_system(saved["level"], saved["system"])
        features = FEATURE_KINDS[saved["feature_kind"]](**saved["features"])
        labels = [str(label) for label in saved["labels"]]
        # Sizes that the description claims cost no memory until the weights confirm them.
        for place in ("meta", "cpu"):
            with torch.device(place):
                network = system.network(features.size, len(labels) + 1, **saved["network"])
            network.load_state_dict(weights, assign=True)
            if not any(buffer.is_meta for buffer in network.buffers()):  # some are not saved
                break
        signers, unnamed = list(saved["signers"]), saved["has_unnamed_signers"]
        temperature = float(saved["temperature"])
        if not temperature > 0:
            raise ValueError("the temperature must be positive")
        alphabet = {str(name): str(to) for name, to in dict(saved.get("alphabet", {})).items()}
        learnt = signers, unnamed, saved["history"], None, temperature, alphabet
        return cls(system, labels, features, network, *learnt)

    def save(self, folder: PathLike, *, overwrite: bool = False) -> None:
        description: dict[str, Any] = {
            "level": self.system.level,
            "system": self.system.name,
            "labels": self.labels,
            "feature_kind": self.features.kind,
            "features": vars(self.features),
            "network": self.network.settings,
            "temperature": self.temperature,
            "signers": self.signers,
            "has_unnamed_signers": self.has_unnamed_signers,
            "history": self.history,
        }
        if self.alphabet:
            description["alphabet"] = self.alphabet
        if lm := self.language_model:
            description |= {"lm_weight": lm.weight, "insertion_bonus": lm.insertion_bonus}
        weights, arpa = self.network.state_dict(), lm.arpa() if lm else None
        write_model(Path(folder), description, weights, arpa, overwrite=overwrite)

    def recognize(
        self,
        path: PathLike,
        *,
        fps: float = DEFAULT_FPS,
        aspect: float = 1.0,
        start: float = 0.0,
        end: float | None = None,
        depth: PathLike | None = None,
        beam_size: int = BEAM_SIZE,
    ) -> Recognition:
        """Read the signs in media or a landmark file; raise NoSignerError if nobody is in view."""
        clip = Clip(
            Path(path),
            start=start,
            end=end,
            fps=fps,
            aspect=aspect,
            depth=None if depth is None else Path(depth),
        )
        frames = self.prepare(clip)
        return self.decode(clip, frames, self.log_probs([frames])[0], beam_size)

    def stream(self, frames: Iterable[Image], *, fps: float = DEFAULT_FPS) -> Iterator[Segment]:
        """Yield letters as they are spelled in (height, width, 3) RGB bytes, in bounded memory."""
        if not self.network.windows or self.system.level != "letters":
            raise SlrError("only a mobilenet3d model of letters reads a stream")
        return self._spelt(scored_windows(self, frames, Clip(Path(), fps=fps).fps), 0)

    def evaluate(
        self, data: PathLike, *, beam_size: int = BEAM_SIZE, track: Tracker | None = None
    ) -> Report:
        """Score a data set: its test rows, if it has a split column."""
        from slr.evaluation import evaluate  # It imports this module.

        return evaluate(self, Path(data), beam_size, track)

    @property
    def token_of(self) -> dict[str, int]:
        return {label: token for token, label in enumerate(self.labels, BLANK + 1)}

    def prepare(self, clip: Clip) -> Prepared:
        with blame(clip):
            return self.network.read(self.features, clip)

    def output_length(self, frames: Prepared) -> int:
        return int(self.network.output_lengths(torch.tensor(-(-len(frames) // self.features.step))))

    def log_probs(self, clips: Sequence[Prepared]) -> list[Tensor]:
        """Return each prepared clip's (T', tokens) log-probabilities, on the CPU."""
        results: dict[int, Tensor] = {}
        most = self.features.frames_at_once
        for batch in batches_by_length([len(clip) for clip in clips], BATCH_SIZE, most):
            scores = self.score(*self.features.batch([clips[index] for index in batch]))
            results |= zip(batch, scores, strict=True)
        return [results[index] for index in range(len(clips))]

    @torch.no_grad()
    def score(self, inputs: Tensor, lengths: Tensor) -> list[Tensor]:
        """The same, for a batch of the network's inputs."""
        logits = self.network.eval()(inputs.to(self.network.device), lengths)[-1].cpu()
        logits = logits.where(logits[..., :1].isfinite(), logits / self.temperature)
        sizes = self.network.output_lengths(lengths).tolist()
        return [own[:size] for own, size in zip(logits.log_softmax(dim=-1), sizes, strict=True)]

    def decode(
        self, clip: Clip, frames: Prepared, log_probs: Tensor, beam_size: int
    ) -> Recognition:
        """Search for the likeliest glosses, and give each the time around its peak."""
        if not 1 <= beam_size <= MAX_BEAM_SIZE:
            raise SlrError(f"the beam size is {beam_size}; it must be from 1 to {MAX_BEAM_SIZE}")
        if is_one_sign(log_probs):
            return self._classify(clip, frames, log_probs[0, BLANK + 1 :])
        if windows := self.network.windows:
            scored = zip(windows.ends(len(frames)), log_probs.exp(), strict=True)
            return Recognition(list(self._spelt(scored, clip.start)))
        guide = self.language_model.search_options if self.language_model else {}
        best = ctc_beam_search(log_probs[None], beam_size=beam_size, blank=BLANK, **guide)[0][0]
        duration = len(frames) / self.features.frame_rate
        peaks = [(frame + 0.5) * duration / len(log_probs) for frame in best.frames]
        edges = [0.0, *((a + b) / 2 for a, b in pairwise(peaks)), duration]
        segments = [
            Segment(
                label=self.labels[token - 1],
                start=round(clip.start + max(edges[i], peaks[i] - LONGEST_SIGN / 2), 3),
                end=round(clip.start + min(edges[i + 1], peaks[i] + LONGEST_SIGN / 2), 3),
                confidence=round(log_probs[best.frames[i], token].exp().item(), 4),
            )
            for i, token in enumerate(best.tokens)
        ]
        return Recognition(segments)

    def _spelt(self, scored: Iterable[tuple[int, Tensor]], start: float) -> Iterator[Segment]:
        assert self.network.windows
        for token, *span, probability in self.network.windows.spot(scored):
            first, end = (round(start + frame / self.features.frame_rate, 3) for frame in span)
            yield Segment(self.labels[token - 1], first, end, round(probability, 4))

    def _classify(self, clip: Clip, frames: Prepared, log_probs: Tensor) -> Recognition:
        scores, indices = log_probs.topk(min(RANKED_LABELS, len(log_probs)))
        ranked = zip(indices.tolist(), scores.exp().tolist(), strict=True)
        (label, confidence), *others = [(self.labels[at], round(score, 4)) for at, score in ranked]
        start, end = (round(clip.start + time, 3) for time in self.features.active_seconds(frames))
        return Recognition([Segment(label, start, end, confidence)], others)


def is_one_sign(log_probs: Tensor) -> bool:
    """Whether these are a classifier's scores, not a sequence's."""
    return len(log_probs) == 1 and log_probs[0, BLANK].item() == -math.inf
