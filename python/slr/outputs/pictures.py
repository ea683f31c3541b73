"""Draws confusion matrices and hand skeletons."""

import io
import warnings
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slr import extras
from slr.clip import Recording
from slr.errors import SlrError
from slr.files.atomic import write_atomically
from slr.files.text import blame
from slr.scoring import Report

FORMATS = (".png", ".svg", ".pdf")
MOST_LABELS = 100
OTHER = "(other)"
FINGERS = [[0, *range(first, first + 4)] for first in range(1, 21, 4)]
ARMS = [[1, 2], [1, 3], [3, 5], [2, 4], [4, 6]]  # of BODY_POINTS


def check_picture_path(path: Path) -> None:
    if path.suffix.lower() not in FORMATS:
        raise SlrError(f"{path}: a picture's name must end in {', '.join(FORMATS)}")
    if not path.parent.is_dir():
        raise SlrError(f"{path}: its folder does not exist")


def save_confusion_matrix(report: Report, path: Path) -> None:
    """Rows are true labels. Of a large vocabulary, it shows those with the most errors."""
    if "accuracy" not in report:
        raise SlrError("a confusion matrix needs one letter or word in each clip")
    pairs = [(clip["label"], clip["text"]) for clip in report["clips"]]
    errors = Counter(truth for truth, found in pairs if truth != found)
    labels = sorted(
        sorted({truth for truth, _ in pairs}, key=lambda name: (-errors[name], name))[:MOST_LABELS]
    )
    place = {label: at for at, label in enumerate(labels)}
    counts = np.zeros((len(labels), len(labels) + 1), int)
    for truth, found in pairs:
        if truth in place:
            counts[place[truth], place.get(found, -1)] += 1
    shares = counts / counts.sum(axis=1, keepdims=True)

    side = 2.5 + 0.25 * len(labels)
    figure = _figure(side, side)
    axes = figure.subplots()
    axes.imshow(np.sqrt(shares), cmap="Blues", vmin=0, vmax=1)
    for row, column in zip(*counts.nonzero(), strict=True):
        colour = "white" if shares[row, column] > 0.4 else "black"
        axes.text(column, row, counts[row, column], ha="center", va="center", size=7, color=colour)
    names = [label[:24] for label in labels]
    turn = 90 if max(map(len, names)) > 2 else 0
    axes.set_xticks(range(len(names) + 1), [*names, OTHER], rotation=turn, parse_math=False)
    axes.get_xticklabels()[-1].set_rotation(90)
    axes.set_yticks(range(len(names)), names, parse_math=False)
    axes.set(xlabel="read as", ylabel="true label", title=f"accuracy {report['accuracy']:.1%}")
    _save(figure, path)


def skeleton_lines(recording: Recording, frame: int) -> list[NDArray[Any]]:
    """The (points, 2) lines of a frame's fingers and arms, where they are known."""
    lines = [hand[finger] for hand in recording.frames[frame] for finger in FINGERS]
    if recording.body is not None:
        lines += [recording.body[frame, bone] for bone in ARMS]
    return [line for line in lines if np.isfinite(line).all()]


def save_skeletons(
    hands: Sequence[NDArray[Any]], captions: Sequence[str], title: str, path: Path
) -> None:
    """A row of (21, 2 or 3) hands, each under its caption."""
    figure = _figure(2 * max(len(hands), 2), 3)
    figure.suptitle(title)
    panels = figure.subplots(1, len(hands), squeeze=False, sharex=True, sharey=True)[0]
    for axes, hand, caption in zip(panels, hands, captions, strict=True):
        for finger in FINGERS:
            axes.plot(
                hand[finger, 0] - hand[0, 0], hand[0, 1] - hand[finger, 1], "o-", markersize=4
            )
        axes.set_title(caption, parse_math=False)
        axes.set_aspect("equal")
        axes.axis("off")
    _save(figure, path)


def _figure(width: float, height: float) -> Any:
    return extras.load("matplotlib.figure").Figure((width, height), layout="constrained")


def _save(figure: Any, path: Path) -> None:
    check_picture_path(path)
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # a label in a script that the font lacks
        figure.savefig(buffer, format=path.suffix[1:].lower())
    with blame(path):
        write_atomically(path, buffer.getvalue())
