"""Train the head-pose network on Pointing'04: measure it on people left out, or save it.

python recipes/head_pose.py pointing04/ --folds 5
python recipes/head_pose.py pointing04/ -o python/slr/bundled/head-pose
"""

import sys
from pathlib import Path
from typing import Annotated

import torch
import typer

import slr
from slr.files.pointing04 import Portrait, list_portraits
from slr.files.saved_model import check_destination
from slr.head_pose import EPOCHS, HeadPose, portrait_heads

BOXES = ("the database's boxes", "the detector's boxes")


def errors_of(model: HeadPose, portraits: list[Portrait]) -> list[list[torch.Tensor]]:
    """For each kind of box, the error in pitch and yaw of each portrait that has one."""
    errors: list[list[torch.Tensor]] = [[] for _ in BOXES]
    for portrait in portraits:
        found = model.angles(portrait_heads(portrait))
        for own, angles in zip(errors, found, strict=False):
            own.append((angles - torch.tensor([portrait.pitch, portrait.yaw])).abs().float())
    return errors


def crossval(portraits: list[Portrait], folds: int, epochs: int) -> None:
    people = sorted({portrait.person for portrait in portraits})
    if not 2 <= folds <= len(people):
        raise slr.SlrError(f"folds must be from 2 to the number of people, {len(people)}")
    everything: list[list[torch.Tensor]] = [[] for _ in BOXES]
    for fold in range(folds):
        left_out = people[fold::folds]
        model = HeadPose.train([p for p in portraits if p.person not in left_out], epochs=epochs)
        errors = errors_of(model, [p for p in portraits if p.person in left_out])
        everything = [old + new for old, new in zip(everything, errors, strict=True)]
        report(f"people {left_out}", errors)
    report("all", everything)


def report(who: str, errors: list[list[torch.Tensor]]) -> None:
    for boxes, own in zip(BOXES, errors, strict=True):
        if own:
            pitch, yaw = torch.stack(own).mean(dim=0).tolist()
            print(f"{who}, {len(own)} in {boxes}: pitch {pitch:.1f}°, yaw {yaw:.1f}°", flush=True)


def main(
    data: Path,
    output: Annotated[Path | None, typer.Option("-o", help="Train on all, and save here.")] = None,
    folds: int = 5,
    epochs: Annotated[int, typer.Option(min=1)] = EPOCHS,
    overwrite: bool = False,
) -> None:
    portraits = list_portraits(data)
    if output is None:
        return crossval(portraits, folds, epochs)
    check_destination(output, overwrite=overwrite)
    HeadPose.train(portraits, epochs=epochs).save(output, overwrite=overwrite)


if __name__ == "__main__":
    try:
        typer.run(main)
    except slr.SlrError as error:
        sys.exit(f"error: {error}")
