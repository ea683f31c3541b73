"""The live page's frame rate, its delay from capture to display, and memory, minute by minute.

PYTHONPATH=recipes python bench/live_rates.py spelling.mp4 --minutes 20

Chromium is run directly: Playwright would copy every frame that the page sends.
"""

import asyncio
import os
import re
import subprocess
import time
from pathlib import Path

import aiohttp
import numpy as np
import typer

from browser import camera_flags, images_of, live_server, write_camera
from slr.defaults import DEFAULT_MODEL

QUIET = [
    "--headless",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]
WATCH = "delays = []; addEventListener('frameshown', (event) => delays.push(event.detail))"


def resident_mib(process):
    return int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{process}/status").read_text())[1]) / 1024


def renderers_mib(folder):
    found = subprocess.run(["pgrep", "-f", f"type=renderer.*{folder}"], capture_output=True)
    return sum(map(resident_mib, found.stdout.decode().split()))


async def watch(folder, server, minutes):
    await asyncio.sleep(10)
    port = (folder / "profile/DevToolsActivePort").read_text().split()[0]
    async with aiohttp.ClientSession() as client:
        targets = await (await client.get(f"http://127.0.0.1:{port}/json")).json()
        page = next(target for target in targets if target["type"] == "page")
        socket = await client.ws_connect(page["webSocketDebuggerUrl"])

        async def evaluate(expression):
            options = {"expression": expression, "returnByValue": True}
            await socket.send_json({"id": 1, "method": "Runtime.evaluate", "params": options})
            return (await socket.receive_json())["result"]["result"].get("value")

        await evaluate(WATCH)
        for minute in range(1, minutes + 1):
            started = time.monotonic()
            await asyncio.sleep(60)
            delays = await evaluate("delays.splice(0)")
            middle, high = np.percentile(delays, [50, 99])
            print(
                f"minute {minute}: {len(delays) / (time.monotonic() - started):.1f} frames/s; "
                f"{middle:.0f} ms, 99% under {high:.0f} ms; "
                f"server {resident_mib(server):.0f} MiB, page {renderers_mib(folder):.0f} MiB",
                flush=True,
            )
        print(await evaluate("document.getElementById('transcript').textContent.slice(-80)"))


def main(video: Path, minutes: int = 20, model: str = DEFAULT_MODEL):
    with live_server("--model", model) as (url, server, folder):
        camera = write_camera(folder / "camera.y4m", images_of(video))
        flags = [*QUIET, *camera_flags(camera), *["--no-sandbox"] * (os.geteuid() == 0)]
        flags += ["--remote-debugging-port=0", f"--user-data-dir={folder}/profile"]
        command = ["chromium", *flags, "--window-size=1280,720", url]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as browser:
            try:
                asyncio.run(watch(folder, server, minutes))
            finally:
                browser.terminate()


if __name__ == "__main__":
    typer.run(main)
