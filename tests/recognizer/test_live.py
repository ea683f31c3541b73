import asyncio
import http.client
import json
import re
import shutil
import threading
from contextlib import suppress
from queue import Queue

import aiohttp
import numpy as np
import pytest
import torch
from playwright.sync_api import expect

import browser
import slr
from slr.clip import Clip
from slr.files.manifest import list_clips
from slr.live import server, workshop
from slr.live.session import HEADER
from slr.media.frames import open_frames

needs_chromium = pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
expect.set_options(timeout=120_000)
WALL = np.full((480, 640, 3), 120, np.uint8)


@pytest.fixture
def url(tmp_path):
    """A server with the bundled model, in a thread of its own."""
    said, threads = Queue(), torch.get_num_threads()
    shop = workshop.Workshop(tmp_path / "signs", "asl-fingerspelling", "cpu")
    loop = asyncio.new_event_loop()
    task = loop.create_task(server.serve(shop, 0, False, said.put))

    def run():
        with suppress(asyncio.CancelledError):
            loop.run_until_complete(task)

    (thread := threading.Thread(target=run)).start()
    yield re.search(r"(http\S+)/", said.get(timeout=60))[1]
    loop.call_soon_threadsafe(task.cancel)
    thread.join()
    loop.close()
    torch.set_num_threads(threads)


@pytest.fixture
def bear(slr_data):
    return slr_data / "asl-fingerspelled-words/bear.mp4"


def request(url, method, path, body=None, **headers):
    connection = http.client.HTTPConnection(url.removeprefix("http://"), timeout=60)
    connection.request(method, path, body, {k.replace("_", "-"): v for k, v in headers.items()})
    response = connection.getresponse()
    return response.status, response.read().decode()


def converse(url, *messages):
    """The replies up to that of a last `stop`."""

    async def talk():
        async with (
            aiohttp.ClientSession() as client,
            client.ws_connect(f"{url}/socket", origin=url) as socket,
        ):
            for message in (*messages, {"do": "stop"}):
                await (socket.send_bytes if type(message) is bytes else socket.send_json)(message)
            replies = []
            while "last" not in (reply := await socket.receive_json(timeout=120)):
                replies.append(reply)
            return [*replies, {"frame": reply["last"]}]

    return asyncio.run(talk())


def as_message(image, seconds):
    return HEADER.pack(seconds, *image.shape[1::-1]) + np.dstack([image, image[..., 0]]).tobytes()


def test_other_origins_and_host_names_are_refused(url):
    assert request(url, "GET", "/")[0] == 200
    assert request(url, "GET", "/", Host=f"other.test:{url.rpartition(':')[2]}")[0] == 403
    for method, path in (("GET", "/socket"), ("POST", "/file?name=a.mp4")):
        for headers in ({}, {"Origin": "null"}, {"Origin": "http://127.0.0.1:1"}):
            assert request(url, method, path, **headers) == (403, "unknown origin")
    assert request(url, "GET", "/page/..%2fserver.py")[0] in (403, 404)


def test_uploads_are_capped_and_checked(url):
    def upload(name, body, **headers):
        return request(url, "POST", f"/file?name={name}", body, Origin=url, **headers)

    assert upload("a.mp4", b"", Content_Length=str(2**30))[0] == 413
    assert upload("a.mp4", iter([b"no length"]))[0] == 411
    assert upload("a.exe", b"x")[0] == 415
    assert json.loads(upload("../a.mp4", b"text")[1])["error"].startswith("not a readable video")


def test_bad_messages_get_errors_and_end_nothing(url):
    bad = [b"", as_message(WALL, np.nan), as_message(WALL, 0)[:-1], [], {"do": "use", "model": "/"}]
    bad += [{"do": "record", "label": label, "seconds": 2} for label in (" ", "=1+1")]
    replies = converse(url, *bad, as_message(WALL, 0))[1:]
    assert [next(iter(reply)) for reply in replies] == ["error"] * len(bad) + ["frame"] * 2
    assert replies[-2]["frame"] == {"lines": [], "signs": [], "waiting": False}


def test_with_no_frame_dropped_the_transcript_is_the_offline_one(url, bear):
    recognizer = slr.Recognizer.load()
    offline = [(sign.label, sign.confidence) for sign in recognizer.recognize(bear).segments]
    with open_frames(Clip(bear)) as (_, frames):
        images = [frame.image for frame in frames]
    replies = converse(url, *(as_message(image, 7 + at / 30) for at, image in enumerate(images)))
    lines = request(url, "POST", "/file?name=B.MP4", bear.read_bytes(), Origin=url)[1].splitlines()
    for updates in ([reply["frame"] for reply in replies[1:]], map(json.loads, lines)):
        signs = [sign for update in updates for sign in update["signs"]]
        assert [sign["label"] for sign in signs] == [label for label, _ in offline] == list("BEAR")
        assert [s["confidence"] for s in signs] == pytest.approx([c for _, c in offline], abs=0.01)

    with recognizer.open_stream() as stream:
        signs = [sign for at in range(0, 62, 2) for sign in stream.push(images[at], at / 30)]
    assert [sign.label for sign in signs] == list("BEAR")


def test_recordings_join_a_manifest_and_replace_nothing(url, tmp_path):
    (tmp_path / "signs/clips").mkdir(parents=True)
    (tmp_path / "signs/clips/0001.mp4").write_text("mine")
    manifest, before = tmp_path / "signs/manifest.csv", "Label;Path;Split\r\nA;clips/0002.mp4;train"
    manifest.write_bytes(before.encode())
    frames = [as_message(WALL[:33, :47], at / 10) for at in range(12)]
    for label in ("a", 'so; "<b>"'):
        converse(url, {"do": "record", "label": label, "seconds": 1}, *frames)
    assert manifest.read_bytes().startswith(before.encode())
    assert (tmp_path / "signs/clips/0001.mp4").read_text() == "mine"
    clips = list_clips(manifest, "words")[1:]
    assert [(c.path.stem, *c.glosses) for c in clips] == [("0003", "A"), ("0004", 'so; "<b>"')]
    with open_frames(clips[0]) as (fps, found):
        assert [frame.index / fps for frame in found][-1] == pytest.approx(1, abs=0.15)


@needs_chromium
def test_the_page_is_quiet_until_a_video_is_dropped(url, bear, tmp_path):
    with browser.browser_page(browser.write_camera(tmp_path / "camera.y4m", [WALL])) as page:
        asked, problems = [], []
        page.on("request", lambda request: asked.append(request.url))
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(error))
        page.goto(url)
        expect(page.locator("#rate")).to_contain_text("ms behind")
        page.wait_for_timeout(1000)
        expect(page.get_by_role("log")).to_be_empty()

        page.evaluate(
            """(bytes) => {
                const dataTransfer = new DataTransfer();
                dataTransfer.items.add(new File([new Uint8Array(bytes)], "<i>.mp4"));
                dispatchEvent(new DragEvent("drop", { dataTransfer }));
            }""",
            list(bear.read_bytes()),
        )
        expect(page.locator("#news")).to_have_text("Finished <i>.mp4.")
        expect(page.get_by_role("log")).to_have_text("BEAR")
        expect(page.locator("#recent li").first).to_have_text(re.compile(r"B \d+%"))
    assert not problems and all(each.startswith((url, "data:")) for each in asked)


@needs_chromium
def test_signs_are_recorded_learnt_and_tried_from_the_keyboard(url, bear, tmp_path, monkeypatch):
    monkeypatch.setattr(workshop, "STEPS", 20)
    camera = browser.write_camera(tmp_path / "camera.y4m", browser.images_of(bear)[:50])
    with browser.browser_page(camera) as page:

        def tab_to(name):
            for _ in range(20):
                if page.evaluate("document.activeElement.id") == name:
                    return
                page.keyboard.press("Tab")
            pytest.fail(f"the keyboard does not reach {name}")

        page.goto(url)
        expect(page.get_by_role("log")).not_to_be_empty()
        tab_to("seconds")
        page.keyboard.type("1")
        for label in ("<b>", "<i>"):
            tab_to("label")
            page.keyboard.press("Control+A")
            page.keyboard.type(f"{label}\n")
            expect(page.locator("#examples")).to_contain_text(f"{label} × 1")
        tab_to("train")
        page.keyboard.press("Enter")
        expect(page.locator("#news, #problem").filter(has_text=re.compile("."))).to_contain_text(
            "Trained"
        )
        expect(page.locator("#waiting")).to_be_visible()
        page.wait_for_timeout(2000)
        tab_to("toggle")
        page.keyboard.press("Space")
        expect(page.get_by_role("log")).to_have_text(re.compile("<[bi]>"))
    assert slr.Recognizer.load(tmp_path / "signs/model-1").labels == ["<b>", "<i>"]
