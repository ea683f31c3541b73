"""Make sentence videos by joining each signer's clips of single words, in random orders.

python recipes/join_clips.py words.csv joined/

They have no coarticulation and no grammar: they show a sentence system learning, and no more.
"""

import random
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import av
import numpy as np
import typer
from PIL import Image

import slr
from slr.clip import Clip
from slr.features.video import moving_span
from slr.files.manifest import list_clips
from slr.files.text import blame
from slr.media.pictures import sampled_frames
from split import write_manifest

RATE = 15
HEIGHT = 360
LENGTHS = (2, 3, 4)


def sentences_of(clips: list[Clip], uses: int) -> Iterator[list[Clip]]:
    """Each clip is in `uses` sentences, with others of its signer and split."""
    rng, groups = random.Random(0), defaultdict(list)
    for clip in clips:
        groups[clip.signer, clip.split].append(clip)
    for own in [*groups.values()] * uses:
        left = rng.sample(own, len(own))
        while left:
            yield [left.pop() for _ in range(min(rng.choice(LENGTHS), len(left)))]


def signing_in(clip: Clip) -> np.ndarray:
    """Its frames, without the rest at either end."""
    with blame(clip):
        frames = np.stack([frame.image for _, frame in sampled_frames(clip, RATE, seek=True)])
    return frames[slice(*moving_span(frames))]


def write_video(path: Path, frames: list[np.ndarray]) -> None:
    size = round(HEIGHT * frames[0].shape[1] / frames[0].shape[0] / 2) * 2, HEIGHT
    with av.open(str(path.absolute()), "w") as container:
        options = {"preset": "veryfast", "crf": "20"}
        stream = container.add_stream("libx264", RATE, options, width=size[0], height=size[1])
        for frame in frames:
            picture = av.VideoFrame.from_image(Image.fromarray(frame).resize(size))
            container.mux(stream.encode(picture))
        container.mux(stream.encode())


def main(manifest: Path, output: Path, uses: Annotated[int, typer.Option(min=1)] = 1) -> None:
    clips = list_clips(manifest, "words")
    with blame(output):
        output.mkdir(parents=True)
    joined = []
    for number, words in enumerate(sentences_of(clips, uses)):
        path = output / f"{number}.mp4"
        write_video(path, [frame for word in words for frame in signing_in(word)])
        glosses = tuple("-".join(gloss.split()) for word in words for gloss in word.glosses)
        joined.append(Clip(path, glosses, words[0].signer, words[0].split or "train"))
    write_manifest(output / "manifest.csv", joined)


if __name__ == "__main__":
    try:
        typer.run(main)
    except slr.SlrError as error:
        sys.exit(f"error: {error}")
