"""Measure `sconv` on Sign Language MNIST with each signer left out in turn.

python recipes/sign_mnist.py sign-mnist/ [--epochs N]

The set names no signers. The folder must hold inferred_signers.npz, whose `signer_train` and
`signer_test` give each row the signer of its nearest photo in the ASL 7 users set.
"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

import slr
from slr import display
from slr.files.manifest import list_clips


def main(folder: Annotated[Path, typer.Argument(exists=True)], epochs: int = 3) -> None:
    signers = np.load(folder / "inferred_signers.npz")
    clips = [
        replace(clip, signer=str(signer))
        for part in ("train", "test")
        for clip, signer in zip(
            list_clips(folder / f"sign_mnist_{part}.csv"), signers[f"signer_{part}"], strict=True
        )
    ]
    report = slr.crossval("letters", clips, model="sconv", epochs=epochs, mirror=False)
    display.show_evaluation(report)


if __name__ == "__main__":
    typer.run(main)
