"""A trained model, ready to read signing."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from slr.aligning import align
from slr.alphabet import Alphabet
from slr.batching import batches_by_length
from slr.clip import Clip
from slr.decoding import LetterDecoder, Peak, around_peaks, is_one_sign, peaks_of
from slr.defaults import BEAM_SIZE, DEFAULT_FPS, DEFAULT_MODEL, MAX_BEAM_SIZE
from slr.devices import choose_device
from slr.errors import SlrError
from slr.evaluation import evaluate
from slr.features import FEATURE_KINDS
from slr.features.base import Features, LandmarkFeatures, Prepared
from slr.files.saved_model import find_model, read_model, write_model
from slr.files.text import blame
from slr.language import LanguageModel, load_ngrams
from slr.media.frames import Image
from slr.media.jobs import Tracker
from slr.models import find_system
from slr.models.system import BLANK, Network, System
from slr.models.unfilled import unfilled
from slr.recognition import Recognition, Segment, segment
from slr.scoring import PathLike, Report
from slr.streaming.recordings import read_file
from slr.streaming.stream import Stream
from slr.windows import Accumulator, Spotted
from slr_ext import ctc_beam_search

BATCH_SIZE = 32
RANKED_LABELS = 5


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
        for place in (unfilled(), torch.device("cpu")):
            with place:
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
        if isinstance(self.features, LandmarkFeatures):
            description["parts"] = self.features.parts.name.lower()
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
        split: bool = True,
        track: Tracker | None = None,
    ) -> Recognition:
        """Read the signs in media or a landmark file; raise NoSignerError if nobody is in view.

        With `split`, the stretches between pauses are read one by one.
        """
        check_beam_size(beam_size)
        clip = Clip(
            Path(path),
            start=start,
            end=end,
            fps=fps,
            aspect=aspect,
            depth=None if depth is None else Path(depth),
        )
        found = read_file(self, clip, beam_size, track) if split else None
        return found or self.read(self.prepare(clip), start, beam_size)

    def stream(
        self, frames: Iterable[Image], *, fps: float = DEFAULT_FPS, beam_size: int = BEAM_SIZE
    ) -> Iterator[Segment]:
        """Yield signs from (height, width, 3) RGB bytes as soon as they are known."""
        with self.open_stream(fps=fps, beam_size=beam_size) as stream:
            for frame in frames:
                yield from stream.push(frame)
            yield from stream.finish()

    def open_stream(self, *, fps: float = DEFAULT_FPS, beam_size: int = BEAM_SIZE) -> Stream:
        """The same, for frames that are pushed."""
        check_beam_size(beam_size)
        return Stream(self, Clip(Path(), fps=fps).fps, beam_size)

    def align(
        self,
        path: PathLike,
        glosses: str | Sequence[str],
        *,
        fps: float = DEFAULT_FPS,
        aspect: float = 1.0,
        start: float = 0.0,
        end: float | None = None,
    ) -> Recognition:
        """Time glosses that are known to be signed, in this order. Letters need no spaces."""
        clip = Clip(Path(path), start=start, end=end, fps=fps, aspect=aspect)
        return align(self, clip, glosses if isinstance(glosses, str) else " ".join(glosses))

    def evaluate(
        self, data: PathLike, *, beam_size: int = BEAM_SIZE, track: Tracker | None = None
    ) -> Report:
        """Score a data set: its test rows, if it has a split column."""
        return evaluate(self, Path(data), beam_size, track)

    @property
    def token_of(self) -> dict[str, int]:
        return {label: token for token, label in enumerate(self.labels, BLANK + 1)}

    def prepare(self, clip: Clip) -> Prepared:
        with blame(clip):
            return self.network.read(self.features, clip)

    def output_length(self, frames: Prepared) -> int:
        return int(self.network.output_lengths(torch.tensor(-(-len(frames) // self.features.step))))

    @torch.no_grad()
    def log_probs(self, clips: Sequence[Prepared]) -> list[Tensor]:
        """Return each prepared clip's (T', tokens) log-probabilities, on the CPU."""
        self.network.eval()
        results: dict[int, Tensor] = {}
        most = self.features.frames_at_once
        for batch in batches_by_length([len(clip) for clip in clips], BATCH_SIZE, most):
            inputs, lengths = self.features.batch([clips[index] for index in batch])
            logits = self.network(inputs.to(self.network.device), lengths)[-1].cpu()
            sizes = self.network.output_lengths(lengths).tolist()
            for index, scores, size in zip(batch, self.calibrated(logits), sizes, strict=True):
                results[index] = scores[:size]
        return [results[index] for index in range(len(clips))]

    def calibrated(self, logits: Tensor) -> Tensor:
        """Log-probabilities, with the temperature applied where the blank is impossible."""
        return logits.where(logits[..., :1].isfinite(), logits / self.temperature).log_softmax(-1)

    @property
    def spells_by_windows(self) -> bool:
        return bool(self.network.windows) and self.system.level == "letters"

    def read(self, frames: Prepared, start: float, beam_size: int) -> Recognition:
        """Recognize one prepared clip, which begins at `start` seconds."""
        return self.decode(start, frames, self.log_probs([frames])[0], beam_size)

    def decode(
        self, start: float, frames: Prepared, log_probs: Tensor, beam_size: int
    ) -> Recognition:
        """Search for the likeliest glosses, and give each the time around its peak."""
        check_beam_size(beam_size)
        if is_one_sign(log_probs):
            return self._classify(start, frames, log_probs[0, BLANK + 1 :])
        if windows := self.network.windows:
            sums = Accumulator(windows)
            scored = zip(windows.ends(len(frames)), log_probs.exp(), strict=True)
            letters = [letter for window in scored for letter in sums.push(*window)]
            return Recognition(self.spelt(letters + sums.finish(), start))
        if self.system.level == "letters":
            decoder = LetterDecoder(log_probs.shape[1], beam_size)
            peaks = decoder.feed(log_probs) + decoder.finish()
        else:
            guide = self.language_model.search_options if self.language_model else {}
            found = ctc_beam_search(log_probs[None], beam_size=beam_size, blank=BLANK, **guide)
            peaks = peaks_of(found[0][0], log_probs)
        return self.timed(peaks, start, frames, len(log_probs))

    def timed(self, peaks: list[Peak], start: float, frames: Prepared, outputs: int) -> Recognition:
        duration = len(frames) / self.features.frame_rate
        span = start, start + duration
        return Recognition(around_peaks(peaks, self.labels, start, duration / outputs, span))

    def spelt(self, letters: list[Spotted], start: float) -> list[Segment]:
        rate = self.features.frame_rate
        return [
            segment(self.labels[token - 1], start + first / rate, start + end / rate, probability)
            for token, first, end, probability in letters
        ]

    def _classify(self, start: float, frames: Prepared, log_probs: Tensor) -> Recognition:
        scores, indices = log_probs.topk(min(RANKED_LABELS, len(log_probs)))
        ranked = zip(indices.tolist(), scores.exp().tolist(), strict=True)
        (label, confidence), *others = [(self.labels[at], round(score, 4)) for at, score in ranked]
        first, end = self.features.active_seconds(frames)
        return Recognition([segment(label, start + first, start + end, confidence)], others)


def check_beam_size(beam_size: int) -> None:
    if not 1 <= beam_size <= MAX_BEAM_SIZE:
        raise SlrError(f"the beam size is {beam_size}; it must be from 1 to {MAX_BEAM_SIZE}")
