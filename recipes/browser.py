"""Drives the live page in Chromium, whose camera plays a video over and over.

python recipes/browser.py picture docs/live.png      the page, reading generated signing
python recipes/browser.py soak spelling.mp4 --minutes 20      frame rate, delay and memory
"""

import re
import shutil
import subprocess
import sys
import tempfile
import time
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

app = typer.Typer(add_completion=False)


def write_camera(path: Path, images: Iterable[np.ndarray]) -> Path:
    with av.open(str(path), "w", "yuv4mpegpipe") as container:
        stream = container.add_stream("rawvideo", RATE, width=SIZE[0], height=SIZE[1])
        for image in images:
            frame = av.VideoFrame.from_image(ImageOps.fit(Image.fromarray(image), SIZE))
            container.mux(stream.encode(frame))
    return path


def images_of(video: Path) -> list[np.ndarray]:
    return [frame.image for _, frame in sampled_frames(Clip(video), RATE)]


@contextmanager
def browser_page(camera: Path) -> Iterator[Page]:
    flags = [
        "--use-fake-ui-for-media-stream",
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-video-capture={camera}",
        "--disable-gpu",
    ]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        yield browser.new_page(viewport={"width": 1200, "height": 660})
        browser.close()


@contextmanager
def live_page(images: list[np.ndarray]) -> Iterator[tuple[Page, int, Path]]:
    """Also gives the server's process, and a folder for the time being."""
    command = [sys.executable, "-m", "slr", "live", "--no-open", "--port", "0"]
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=folder) as server,
    ):
        try:
            with browser_page(write_camera(Path(folder, "camera.y4m"), images)) as page:
                page.goto(re.search(r"http\S+", server.stdout.readline())[0])
                page.get_by_text("frames/s").wait_for()
                yield page, server.pid, Path(folder)
        finally:
            server.terminate()


@app.command()
def picture(output: Path) -> None:
    gap = np.full((40, 2, 21, 3), np.nan, np.float32)
    with live_page([np.zeros((48, 64, 3), np.uint8)]) as (page, _, folder):
        last = generate_word("WORLD", 1)
        last = last[np.isfinite(last[:, 0, 0, 0])][:-3]
        hands = [generate_word("HELLO", 1), gap, last, last[[-1] * 90]]
        np.save(folder / "generated.npy", np.concatenate(hands))
        page.set_input_files("#file", folder / "generated.npy")
        page.locator("#recent li", has_text="D").wait_for()
        page.screenshot(path=output)


@app.command()
def soak(video: Path, minutes: int = 20) -> None:
    with live_page(images_of(video)) as (page, server, _):
        page.evaluate("delays = []; addEventListener('frameshown', (e) => delays.push(e.detail))")
        meter = page.context.new_cdp_session(page)
        for minute in range(1, minutes + 1):
            started = time.monotonic()
            page.wait_for_timeout(60_000)
            delays = page.evaluate("delays.splice(0)")
            rate = len(delays) / (time.monotonic() - started)
            middle, high = np.percentile(delays, [50, 99])
            resident = re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{server}/status").read_text())[1]
            meter.send("HeapProfiler.collectGarbage")
            heap = meter.send("Runtime.getHeapUsage")["usedSize"]
            print(
                f"minute {minute}: {rate:.1f} frames/s; {middle:.0f} ms, 99% under {high:.0f} ms; "
                f"server {int(resident) / 1024:.0f} MiB, page {heap / 2**20:.1f} MiB",
                flush=True,
            )
        print(page.text_content("#transcript")[-80:])


if __name__ == "__main__":
    app()
