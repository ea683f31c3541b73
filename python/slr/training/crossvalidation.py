"""Trains and scores once for each signer, or each fold, left out."""

import logging
import random
from dataclasses import replace
from pathlib import Path
from typing import Any

from slr.clip import Clip
from slr.defaults import BEAM_SIZE
from slr.errors import SlrError
from slr.evaluation import Outcome, judge_clips, report_on
from slr.files.manifest import list_clips
from slr.media.jobs import Tracker
from slr.scoring import PathLike, Report
from slr.training import train_on

log = logging.getLogger("slr")


def crossval(
    level: str,
    data: PathLike | list[Clip],
    *,
    folds: int | None = None,
    seed: int = 0,
    track: Tracker | None = None,
    **options: Any,
) -> Report:
    """Score every clip by a model that never saw it. Test rows are left out altogether.

    Each signer is a fold, unless `folds` is given: then signers are dealt into that many, or clips
    are if there are too few signers. The other options are `train`'s.
    """
    listed = data if isinstance(data, list) else list_clips(Path(data), level)
    clips = [replace(clip, split=None) for clip in listed if clip.split != "test"]
    groups = _folds(clips, folds, seed)
    outcomes: list[Outcome] = []
    figures = []
    for number, tested in enumerate(groups, 1):
        log.info("Fold %d of %d", number, len(groups))
        marked = [replace(clip, split="test") if clip in tested else clip for clip in clips]
        recognizer = train_on(level, marked, seed=seed, track=track, **options)
        left_out = [clip for clip in clips if clip in tested]
        recognizer.features.prefetch(left_out, track)
        own = judge_clips(recognizer, left_out, BEAM_SIZE)
        report = report_on(own, level)
        figures.append({key: report[key] for key in ("count", "accuracy", "wer") if key in report})
        outcomes += own
    return report_on(outcomes, level) | {"folds": figures}


def _folds(clips: list[Clip], count: int | None, seed: int) -> list[set[Clip]]:
    signers = sorted({clip.signer for clip in clips if clip.signer is not None})
    all_named = all(clip.signer is not None for clip in clips)
    if count is None and not (all_named and len(signers) > 1):
        raise SlrError(
            "leaving out signers needs two or more, and one on every row; or give --folds"
        )
    count = len(signers) if count is None else count
    files = list({(clip.path, clip.image): clip for clip in clips}.values())
    if all_named and 2 <= count <= len(signers):
        return [
            {clip for clip in clips if clip.signer in signers[fold::count]} for fold in range(count)
        ]
    if not 2 <= count <= len(files):
        raise SlrError(f"folds is {count}; it must be from 2 to the number of files, {len(files)}")
    # Dealt label by label, so that each fold has its share of each. A file's parts stay together.
    random.Random(seed).shuffle(files)
    files.sort(key=lambda clip: clip.glosses)
    fold_of = {(clip.path, clip.image): at % count for at, clip in enumerate(files)}
    return [
        {clip for clip in clips if fold_of[clip.path, clip.image] == fold} for fold in range(count)
    ]
