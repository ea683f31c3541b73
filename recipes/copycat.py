"""Measure the default sentence recognizer on CopyCat signers left out of training.

python recipes/copycat.py copycat/manifest.csv [--signer S1 ...] [--new-phrases]
"""

import random
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from statistics import mean
from typing import Annotated

import typer

import slr
from slr.clip import Clip
from slr.files.manifest import list_clips
from slr.scoring import EDITS
from split import named_signers, write_manifest

LEFT_OUT_PHRASES = 8
PHRASE_SEED = 0
ROW = "{:<8}{:>7}{:>8}{:>6}{:>6}{:>6}{:>10}{:>10}"

Phrases = set[tuple[str, ...]]


def choose_phrases(clips: list[Clip]) -> Phrases:
    phrases = sorted({clip.glosses for clip in clips})
    return set(random.Random(PHRASE_SEED).sample(phrases, min(LEFT_OUT_PHRASES, len(phrases))))


def write_fold(manifest: Path, clips: list[Clip], signer: str, left_out: Phrases) -> None:
    """Test on one signer and train on the others, keeping any left-out phrases for the test."""
    kept = [c for c in clips if not left_out or (c.signer == signer) == (c.glosses in left_out)]
    write_manifest(
        manifest, (replace(c, split="test" if c.signer == signer else "train") for c in kept)
    )


def main(
    manifest: Path,
    signer: Annotated[
        list[str] | None, typer.Option(help="A signer to test on; repeatable. Default: each.")
    ] = None,
    new_phrases: Annotated[
        bool, typer.Option("--new-phrases", help="Train without 8 phrases, and score only those.")
    ] = False,
    seed: Annotated[int, typer.Option(help="The training seed.")] = 0,
) -> None:
    """For each signer, train with default settings on the others and score that signer."""
    clips = list_clips(manifest)
    signers = named_signers(clips, signer or [])
    left_out = choose_phrases(clips) if new_phrases else set()
    for phrase in sorted(left_out):
        print("left out:", *phrase)

    print(
        ROW.format("signer", "words", "WER", "sub", "del", "ins", "with LM", "train s"), flush=True
    )
    rates, guided_rates = [], []
    for tested in signers:
        with tempfile.TemporaryDirectory() as folder:
            fold = Path(folder, "fold.csv")
            write_fold(fold, clips, tested, left_out)
            started = time.perf_counter()
            # The language model has no part in training the network.
            recognizer = slr.train("sentences", fold, seed=seed, lm=True)
            seconds = round(time.perf_counter() - started)
            guided_rates.append(recognizer.evaluate(fold)["wer"])
            recognizer.language_model = None
            report = recognizer.evaluate(fold)
        rates.append(report["wer"])
        figures = [f"{rates[-1]:.2%}", *(report[edit] for edit in EDITS), f"{guided_rates[-1]:.2%}"]
        print(ROW.format(tested, report["words"], *figures, seconds), flush=True)
    means = f"{mean(rates):.2%}", "", "", "", f"{mean(guided_rates):.2%}"
    print(ROW.format("mean", "", *means, "").rstrip())


if __name__ == "__main__":
    try:
        typer.run(main)
    except slr.SlrError as error:
        sys.exit(f"error: {error}")
