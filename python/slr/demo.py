"""Trains on generated signing and recognizes a new sentence, with no file and no network."""

import tempfile
from pathlib import Path

import numpy as np

from slr.fitting import Progress
from slr.recognizer import Recognition
from slr.synthetic import generate_sentence, write_corpus
from slr.training import train

SENTENCES = 200
EPOCHS = 12
# Longer than any training sentence, so the model cannot have seen it.
SENTENCE = ("TODAY", "I", "WANT", "SEE", "HOUSE")


def run_demo(progress: Progress | None = None) -> Recognition:
    with tempfile.TemporaryDirectory(prefix="slr-demo-") as name:
        folder = Path(name)
        manifest = write_corpus(folder, SENTENCES)
        recognizer = train("sentences", manifest, epochs=EPOCHS, device="cpu", progress=progress)
        np.save(folder / "new.npy", generate_sentence(SENTENCE, seed=1))
        return recognizer.recognize(folder / "new.npy")
