"""Drives the live page in Chromium, whose camera plays a video over and over.

python recipes/browser.py docs/live.png

saves a picture of the page as it reads generated signing.
"""

import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import av
import numpy as np
import typer
from PIL import Image, ImageOps
from playwright.sync_api import Page, sync_playwright

from slr.clip import Clip
from slr.demo import generate_word
from slr.media.pictures import sampled_frames

SIZE, RATE = (640, 480), 30


def write_camera(path: Path, images: Iterable[np.ndarray]) -> Path:
    with av.open(str(path), "w", "yuv4mpegpipe") as container:
        stream = container.add_stream("rawvideo", RATE, width=SIZE[0], height=SIZE[1])
        for image in images:
            frame = av.VideoFrame.from_image(ImageOps.fit(Image.fromarray(image), SIZE))
            container.mux(stream.encode(frame))
    return path


def images_of(video: Path) -> list[np.ndarray]:
    return [frame.image for _, frame in sampled_frames(Clip(video), RATE)]


def camera_flags(camera: Path) -> list[str]:
    return [
        "--use-fake-ui-for-media-stream",
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-video-capture={camera}",
        "--disable-gpu",
    ]


@contextmanager
def browser_page(camera: Path) -> Iterator[Page]:
    with sync_playwright() as playwright:
        program = shutil.which("chromium")
        browser = playwright.chromium.launch(executable_path=program, args=camera_flags(camera))
        yield browser.new_page(viewport={"width": 1280, "height": 640})
        browser.close()


@contextmanager
def live_server(*options: str) -> Iterator[tuple[str, int, Path]]:
    """Gives its address, its process, and the temporary folder in which it runs."""
    command = [sys.executable, "-m", "slr", "live", "--no-open", "--port", "0", *options]
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=folder) as server,
    ):
        try:
            yield re.search(r"http\S+", server.stdout.readline())[0], server.pid, Path(folder)
        finally:
            server.terminate()


def main(output: Path) -> None:
    gap, last = np.full((40, 2, 21, 3), np.nan, np.float32), generate_word("WORLD", 1)
    last = last[np.isfinite(last[:, 0, 0, 0])][:-3]
    hands = np.concatenate([generate_word("HELLO", 1), gap, last, last[[-1] * 90]])
    with live_server() as (url, _, folder):
        np.save(folder / "generated.npy", hands)
        dark = write_camera(folder / "camera.y4m", [np.zeros((48, 64, 3), np.uint8)])
        with browser_page(dark) as page:
            page.goto(url)
            page.get_by_text("frames/s").wait_for()
            page.set_input_files("#file", folder / "generated.npy")
            page.locator("#recent li", has_text="D").wait_for()
            page.screenshot(path=output)


if __name__ == "__main__":
    typer.run(main)
