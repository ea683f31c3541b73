"""Reads a generated word with the bundled model, with no file and no network."""

import itertools
import logging
import tempfile
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from slr.errors import MissingLibraryError
from slr.features.spelling import spell
from slr.features.timing import FRAME_RATE
from slr.files.saved_model import BUNDLED
from slr.outputs.pictures import check_picture_path, save_skeletons
from slr.recognition import Recognition
from slr.recognizer import Recognizer

WORD = "WELCOME"
# Each letter's mean right hand, (26, 21, 3), in palm lengths from the wrist.
HANDSHAPES = BUNDLED / "asl-handshapes.npy"


def generate_word(word: str, seed: int = 0) -> NDArray[np.float32]:
    """(T, 2, 21, 3) landmarks of one hand that spells capital letters."""
    shapes = np.load(HANDSHAPES)[[ord(letter) - ord("A") for letter in word.replace("J", "I")]]
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        hand = spell(torch.from_numpy(shapes)[None], [list(word)])[0][0].numpy()
    return np.stack([hand, hand * np.nan], axis=1)


def run_demo(picture: Path | None = None) -> tuple[Recognition, Path | None]:
    """Without a `picture` to write, it takes a free name in the current folder."""
    names = (
        Path(f"slr-demo{f'-{number}' if number > 1 else ''}.png") for number in itertools.count(1)
    )
    picture = picture or next(name for name in names if not name.exists())
    check_picture_path(picture)
    hands = generate_word(WORD)
    with tempfile.TemporaryDirectory(prefix="slr-demo-") as folder:
        np.save(Path(folder, "word.npy"), hands)
        recognition = Recognizer.load(device="cpu").recognize(Path(folder, "word.npy"))

    seen = np.flatnonzero(np.isfinite(hands[:, 0, 0, 0]))
    middles = [(segment.start + segment.end) / 2 * FRAME_RATE for segment in recognition.segments]
    shown = [hands[seen[np.abs(seen - middle).argmin()], 0] for middle in middles]
    try:
        save_skeletons(
            shown, recognition.glosses, "Generated signing, and the letters read", picture
        )
    except MissingLibraryError as error:
        logging.getLogger("slr").warning("no picture was drawn: %s", error)
        return recognition, None
    return recognition, picture
