"""Generated video: a square whose colour is its sign, over a room of any shade."""

from fractions import Fraction

import av
import numpy as np
from PIL import Image

COLOURS = {"RED": (250, 20, 20), "GREEN": (20, 250, 20), "BLUE": (20, 20, 250)}
SIDE, SIGN_FRAMES, FPS = 32, 8, 10


def signing(glosses, seed=0):
    """(T, SIDE, SIDE, 3). The square falls during each sign."""
    rng = np.random.default_rng(seed)
    room = rng.uniform(60, 90, (SIDE, SIDE, 1)) + rng.uniform(0, 50)
    frames = np.tile(room.astype(np.uint8), (len(glosses) * SIGN_FRAMES, 1, 1, 3))
    for at, frame in enumerate(frames):
        top = 2 * (at % SIGN_FRAMES)
        frame[top : top + 16, 4:20] = COLOURS[glosses[at // SIGN_FRAMES]]
    return frames


def write_video(path, images, fps=FPS, rotation=0, times=None, **options):
    """Stores the images turned, with the tag that turns them back."""
    images = [np.ascontiguousarray(np.rot90(image, -rotation // 90)) for image in images]
    with av.open(str(path), "w", options=options) as container:
        preset = "ultrafast" if times else "veryfast"  # which stores frames out of order
        stream = container.add_stream("libx264", fps, {"crf": "12", "preset": preset})
        stream.codec_context.height, stream.codec_context.width = images[0].shape[:2]
        if rotation:
            stream.set_display_rotation(rotation)
        pictures = [av.VideoFrame.from_ndarray(image, "rgb24") for image in images]
        for packet in [
            packet for picture in (*pictures, None) for packet in stream.encode(picture)
        ]:
            if times:
                packet.time_base = Fraction(1, fps)
                packet.dts = packet.pts = times.pop(0)
            container.mux(packet)
    return path


def write_frames(folder, frames):
    folder.mkdir(parents=True)
    for at, frame in enumerate(frames):
        Image.fromarray(frame).save(folder / f"frame{at:03}.png")
    return folder


def write_videos(folder, length):
    """A manifest of clips of `length` signs: 18 to train, 3 to validate and 6 to test."""
    rng, names, rows = np.random.default_rng(0), list(COLOURS), ["path,label,split"]
    for at, split in enumerate(["train"] * 18 + ["val"] * 3 + ["test"] * 6):
        glosses = [names[(at + step) % 3] for step in [0, *rng.permutation([1, 2])][:length]]
        write_video(folder / f"{at}.mp4", signing(glosses, at))
        rows.append(f"{at}.mp4,{' '.join(glosses)},{split}")
    (folder / "all.csv").write_text("\n".join(rows))
    return folder / "all.csv"
