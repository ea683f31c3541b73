"""Train the bundled ASL fingerspelling model, or measure it on a source left out.

python recipes/fingerspelling.py DATA [--leave-out SOURCE]

DATA holds roboflow-asl-letters/ and asl-letter-landmarks/; the model card names their origins.
"""

import csv
import gzip
import io
import json
import string
import tempfile
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
import typer
from PIL import Image
from sklearn.linear_model import Ridge
from sklearn.neighbors import NearestNeighbors

import slr
from slr import display
from slr.clip import Parts
from slr.demo import HANDSHAPES
from slr.features.handshapes import HandshapeFeatures
from slr.features.shape_augmentation import in_palm_lengths
from slr.features.spelling import right_handed
from slr.files.manifest import list_clips
from slr.files.saved_model import find_model
from slr.media.landmarks import fill_cache, read_recording
from slr.models.speller import synthetic_words

# The tables record no image shape. These give their flat hands a real palm's proportions.
ASPECTS = {"graudt": 16 / 9, "nejohnson": 4 / 3, "signn": 0.9}
# Their neighbouring frames are near copies.
MOST_PER_LETTER = {"graudt": 25, "nejohnson": 20}
# Drawn as skeletons, these are not the hands of those letters.
MISSHAPEN = {"graudt": "JZ", "nejohnson": "PZ"}
CAMERAS = (12, 160), (-12, 256)  # degrees of tilt, and pixels
TRIAL_BATCHES = 40


def read_sources(data):
    """{source: [(letter, (21, 3) points)]}"""
    tables = data / "asl-letter-landmarks"
    with np.load(tables / "graudt.npz") as graudt:
        sources = {"graudt": list(zip(graudt["letter"].tolist(), graudt["landmarks"], strict=True))}
    with gzip.open(tables / "nejohnson_asl_landmarks.csv.gz", "rt") as file:
        rows = list(csv.reader(file))[1:]
        sources["nejohnson"] = [(row[0], np.array(row[2:], float).reshape(21, 3)) for row in rows]
    sources["signn"] = read_signn(tables / "signn_training_data.json")
    for name, aspect in ASPECTS.items():
        sources[name] = thinned([(c, p * [aspect, 1, aspect]) for c, p in sources[name]], name)
    photos = list_clips(data / "roboflow-asl-letters/manifest.csv")
    photos += [retaken(clip, *camera) for camera in CAMERAS for clip in photos]
    return sources | {"roboflow": list(read_photos(photos))}


def read_signn(path):
    """Leaves out the stale detections that it lists under several letters."""
    letters_of = defaultdict(set)
    for letter, rows in json.loads(path.read_bytes()).items():
        for row in rows:
            letters_of[tuple(row)].add(letter)
    flat = [
        (*letters, np.reshape(row, (21, 2)))
        for row, letters in letters_of.items()
        if len(letters) == 1
    ]
    return [(letter, np.pad(points, ((0, 0), (0, 1)))) for letter, points in flat]


def retaken(clip, angle, side):
    """The same photo from a tilted, coarser camera, on which the detector errs differently."""
    with Image.open(clip.path) as photo, io.BytesIO() as file:
        photo.rotate(angle, Image.Resampling.BILINEAR, True).resize((side, side)).save(file, "PNG")
        return replace(clip, image=file.getvalue())


def read_photos(clips):
    fill_cache(clips, Parts.HANDS, display.extraction_progress)
    for clip in clips:
        try:
            yield clip.glosses[0], HandshapeFeatures().prepare(read_recording(clip))[0].numpy()
        except slr.NoSignerError:
            continue


def thinned(samples, source):
    kept = []
    for letter in sorted(set(string.ascii_uppercase) - set(MISSHAPEN.get(source, ""))):
        own = [sample for sample in samples if sample[0] == letter]
        count = min(len(own), MOST_PER_LETTER.get(source, len(own)))
        kept += [own[at * len(own) // count] for at in range(count)]
    return kept


def stacked(samples):
    hands = torch.tensor(np.stack([points for _, points in samples]), dtype=torch.float32)
    return np.array([letter for letter, _ in samples]), right_handed(in_palm_lengths(hands)).numpy()


def plausible(letters, hands):
    """False for failed detections: those whose nearest neighbours are mostly other letters."""
    flat = hands[..., :2].reshape(len(hands), -1)
    nearest = NearestNeighbors(n_neighbors=10).fit(flat).kneighbors(return_distance=False)
    return (letters[nearest] == letters[:, None]).sum(axis=1) >= 2


def with_depth(letters, hands):
    """Give flat hands the depth that their letter's other samples have in such a pose."""
    flat = ~hands[..., 2].any(axis=1)
    for letter in set(letters[flat]):
        known, wanted = (letters == letter) & ~flat, (letters == letter) & flat
        model = Ridge(5).fit(hands[known, :, :2].reshape(-1, 42), hands[known, :, 2])
        hands[wanted, :, 2] = model.predict(hands[wanted, :, :2].reshape(-1, 42))
    return hands


def write_clips(folder, rows):
    """rows: (label, (T, 21, 3) points, split). Returns their manifest."""
    folder.mkdir()
    lines = ["path,label,split"]
    for index, (label, hand, split) in enumerate(rows):
        np.save(folder / f"{index}.npy", np.stack([hand, hand * np.nan], axis=1))
        lines.append(f"{index}.npy,{label},{split}")
    (folder / "manifest.csv").write_text("\n".join(lines))
    return folder / "manifest.csv"


def trial_words(letters, hands):
    torch.manual_seed(0)
    for _ in range(TRIAL_BATCHES):
        chosen = torch.randperm(len(hands))[:28].numpy()
        clips, lengths, words = synthetic_words(
            list(torch.tensor(hands[chosen, None])), list(letters[chosen])
        )
        for clip, length, word in zip(clips, lengths, words, strict=True):
            yield " ".join(word), clip[:length].numpy(), "test"


def main(
    data: Path,
    leave_out: Annotated[str | None, typer.Option(help="Score this source; save nothing.")] = None,
    epochs: int | None = None,
) -> None:
    sources = read_sources(data)
    tested = sources.pop(leave_out) if leave_out else None
    letters, hands = stacked([sample for samples in sources.values() for sample in samples])
    kept = plausible(letters, hands)
    letters, hands = letters[kept], with_depth(letters[kept], hands[kept])
    with tempfile.TemporaryDirectory() as name:
        rows = [(letter, hand[None], "train") for letter, hand in zip(letters, hands, strict=True)]
        recognizer = slr.train(
            "letters", write_clips(Path(name, "train"), rows), model="speller", epochs=epochs
        )
        if not tested:
            recognizer.save(find_model("asl-fingerspelling"), overwrite=True)
            means = [hands[letters == letter].mean(axis=0) for letter in string.ascii_uppercase]
            return np.save(HANDSHAPES, np.stack(means))

        letters, hands = stacked(tested)
        hands[~hands[..., 2].any(axis=1), :, 2] = np.nan
        stills = [
            (c, hand[None], "test") for c, hand in zip(letters, hands, strict=True) if c not in "JZ"
        ]
        for title, rows in (("stills", stills), ("words", trial_words(letters, hands))):
            print(f"{leave_out} {title}:")
            display.show_evaluation(recognizer.evaluate(write_clips(Path(name, title), rows)))


if __name__ == "__main__":
    typer.run(main)
