"""Train on RWTH-PHOENIX-Weather 2014 as downloaded, and score it by its authors' rules.

python recipes/phoenix.py phoenix2014-release/ run/ --model mnm

It has been tested on a small stand-in, and has not been run on the full corpus.
"""

import json
import logging
import re
import sys
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

import slr
from slr import display
from slr.clip import Clip
from slr.evaluation import judge_clips
from slr.files.manifest import list_clips
from slr.files.text import blame
from slr.ranks import rank
from slr.scoring import Report
from slr.settings import parse_options
from slr.training import train_on
from slr.training.checkpoints import remove_checkpoints

SUBSET = "phoenix-2014-multisigner"
# The corpus's evaluatePhoenix2014.sh removes these from the output, and leaves the reference alone.
MARKS = re.compile("(loc|cl|qu|poss|lh)-|-PLUSPLUS|(?<=[A-Z]{2})RAUM|__(EMOTION|PU|LEFTHAND)__")
RENAMED = {"S0NNE": "SONNE", "HABEN2": "HABEN", "ZEIGEN$": "ZEIGEN-BILDSCHIRM"}
DROPPED = "__EPENTHESIS__"
NOTHING = "[EMPTY]"  # sclite needs a word for each recording


def simplified(glosses: Iterable[str]) -> list[str]:
    """The script reads a gloss a line, so its rules that join neighbours never apply."""
    words = [MARKS.sub("", gloss) for gloss in glosses if DROPPED not in gloss]
    for old, new in RENAMED.items():
        words = [re.sub(old, new, word) for word in words]
    return [word for word in words if word]


def score(sentences: dict[str, Iterable[str]], reference: Path, ctm: Path) -> Report:
    """Write each recording's glosses as sclite reads them, and score that file."""
    lines = [
        f"{name} 1 {at / 100:.2f} 0.01 {word}\n"
        for name in sorted(sentences)
        for at, word in enumerate(simplified(sentences[name]) or [NOTHING])
    ]
    ctm.write_text("".join(lines), "utf-8")
    return slr.score(reference, ctm)


def find_corpus(folder: Path) -> Path:
    for root in (folder, folder / SUBSET, folder / "phoenix2014-release" / SUBSET):
        if (root / "annotations/manual/train.corpus.csv").is_file():
            return root
    raise slr.SlrError(f"{folder}: holds no {SUBSET}/annotations/manual")


def clips_of(root: Path, name: str) -> list[Clip]:
    clips = list_clips(root / f"annotations/manual/{name}.corpus.csv")
    if missing := [clip.path for clip in clips if not clip.path.is_dir()]:
        raise slr.SlrError(f"{len(missing)} {name} recordings are missing, such as {missing[0]}")
    return clips


def main(
    corpus: Path,
    output: Annotated[Path, typer.Argument(help="A model already here is scored, not replaced.")],
    model: str = "mnm",
    epochs: int | None = None,
    config: Path | None = None,
    assignments: Annotated[list[str] | None, typer.Option("--set")] = None,
    device: str = "auto",
    beam_size: Annotated[int, typer.Option(min=1, max=1000)] = 10,
) -> None:
    root = find_corpus(corpus)
    clips = {name: clips_of(root, name) for name in ("train", "dev", "test")}
    references = {
        name: root / f"evaluation/phoenix2014-groundtruth-{name}.stm" for name in ("dev", "test")
    }
    for path in references.values():
        with blame(path):
            path.stat()
    with blame(output):
        output.mkdir(parents=True, exist_ok=True)

    if not (output / "model/model.json").exists():
        # It learns the glosses that will be scored. The dev set chooses the epoch.
        rows = [
            replace(clip, glosses=tuple(words), split=split)
            for name, split in (("train", "train"), ("dev", "val"))
            for clip in clips[name]
            if (words := simplified(clip.glosses))
        ]
        options = {"model": model, "epochs": epochs, "config": config, "device": device}
        with display.training_progress() as progress:
            trained = train_on(
                "sentences",
                rows,
                settings=parse_options(assignments or []),
                progress=progress,
                track=display.extraction_progress,
                resume_in=output,
                **options,
            )
        if not rank():
            trained.save(output / "model")
            remove_checkpoints(output)
    else:
        display.note(f"Scoring the model already in {output / 'model'}")

    if rank():  # under torchrun, the first process scores
        return
    recognizer = slr.Recognizer.load(output / "model", device=device)
    for name, reference in references.items():
        recognizer.features.prefetch(clips[name], display.extraction_progress)
        outcomes = judge_clips(recognizer, clips[name], beam_size)
        sentences = {outcome.clip.path.parent.name: outcome.glosses for outcome in outcomes}
        report = score(sentences, reference, output / f"{name}.ctm")
        (output / f"{name}.json").write_text(json.dumps(report, indent=2))
        display.say(f"{name} (its signers are seen in training)")
        display.show_scores(report)


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    try:
        typer.run(main)
    except slr.SlrError as error:
        sys.exit(f"error: {error}")
