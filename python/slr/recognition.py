"""What a recognizer reads from a recording."""

from dataclasses import dataclass, field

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


def segment(label: str, start: float, end: float, confidence: float) -> Segment:
    return Segment(label, round(start, 3), round(end, 3), round(confidence, 4))
