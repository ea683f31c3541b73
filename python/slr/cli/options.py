"""The arguments that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from slr.defaults import MAX_BEAM_SIZE

Level = Annotated[str, Argument(metavar="LEVEL", help="letters, words or sentences.")]
Data = Annotated[
    Path, Argument(metavar="DATA", help="A CSV manifest, or a folder of class folders.")
]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Device = Annotated[str, Option(help="cpu, cuda, cuda:N, or auto: CUDA where it is usable.")]
SystemName = Annotated[str | None, Option(help="The system to train; see `slr info`.")]
Cell = Annotated[str | None, Option(help="The LSTM variant; see `slr info`.")]
Backbone = Annotated[str | None, Option(help="A timm model, for svgg, hmm, mobilenet3d and mnm.")]
Config = Annotated[Path | None, Option(help="A YAML file of settings; see `slr settings`.")]
Assignments = Annotated[
    list[str] | None,
    Option("--set", metavar="NAME=VALUE", help="A setting; repeatable. NAME=A,B tries each."),
]
Epochs = Annotated[int | None, Option(help="Passes over the data.")]
Init = Annotated[Path | None, Option(help="A saved model to start from.")]
Seed = Annotated[int, Option(help="Seeds every random choice.")]
NoMirror = Annotated[
    bool, Option("--no-mirror", help="Tell signs from their mirror images, as LEFT and RIGHT.")
]
Alphabet = Annotated[Path | None, Option(help="A YAML file of letters, in any script.")]
Lm = Annotated[bool, Option("--lm", help="Add a trigram model of the labels.")]
NoLm = Annotated[bool, Option("--no-lm", help="Leave out the model's language model.")]
BeamSize = Annotated[int, Option(min=1, max=MAX_BEAM_SIZE, help="Width of the beam search.")]
Fps = Annotated[float, Option(help="Frames per second of files that do not record it.")]
Confusion = Annotated[Path | None, Option(help="Save the confusion matrix in this picture.")]
Aspect = Annotated[
    str, Option(help="Width over height, as 16:9, if x and y are fractions of the image.")
]
Model = Annotated[str, Option(help="A saved model.")]
Output = Annotated[
    Path | None, Option("--output", "-o", help="Save as .eaf, .srt, .vtt, .csv, .json or .mp4.")
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the output if it exists.")]
