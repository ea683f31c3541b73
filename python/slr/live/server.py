"""Serves the page on loopback, to that page alone."""

import asyncio
import json
import tempfile
import webbrowser
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import torch
from aiohttp import WSMsgType, web
from aiohttp.typedefs import Handler

from slr.errors import SlrError
from slr.features.base import LandmarkFeatures
from slr.files.kinds import kind_of_file
from slr.live.replay import replay
from slr.live.session import MAX_MESSAGE_BYTES, Session
from slr.live.workshop import Workshop

PAGE = Path(__file__).with_name("page")
ADDRESS = "127.0.0.1"
MAX_UPLOAD_BYTES = 500 << 20
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}
WORKSHOP = web.AppKey("workshop", Workshop)
SOCKETS = web.AppKey("sockets", set[web.WebSocketResponse])


@web.middleware
async def _only_our_page(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Another site can reach loopback from its scripts, or by pointing its own name at it."""
    port = request.transport.get_extra_info("sockname")[1] if request.transport else 0
    host, origin = request.headers.get("Host"), request.headers.get("Origin")
    if host not in (f"{ADDRESS}:{port}", f"localhost:{port}"):
        raise web.HTTPForbidden(text="unknown host name")
    only_reads = request.method == "GET" and request.path != "/socket"
    if origin != f"http://{host}" and (origin or not only_reads):
        raise web.HTTPForbidden(text="unknown origin")
    return await handler(request)


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(HEADERS)


async def _page(request: web.Request) -> web.FileResponse:
    return web.FileResponse(PAGE / "index.html")


async def _socket(request: web.Request) -> web.WebSocketResponse:
    socket = web.WebSocketResponse(max_msg_size=MAX_MESSAGE_BYTES, compress=False)
    await socket.prepare(request)
    request.app[SOCKETS].add(socket)
    session = Session(request.app[WORKSHOP], socket.send_json)
    try:
        await session.greet()
        async for message in socket:
            if message.type in (WSMsgType.BINARY, WSMsgType.TEXT):
                await session.receive(message.data)
    except ConnectionError:
        pass  # the page was closed
    finally:
        request.app[SOCKETS].discard(socket)
        await session.close()
    return socket


async def _file(request: web.Request) -> web.StreamResponse:
    """Play an uploaded file through the model: a line of JSON for each frame."""
    name = Path("upload").with_suffix(Path(request.query.get("name", "")).suffix[:10])
    if kind_of_file(name) is None:
        raise web.HTTPUnsupportedMediaType(text="not a video, a photo or a landmark file")
    if request.content_length is None:
        raise web.HTTPLengthRequired
    if request.content_length > MAX_UPLOAD_BYTES:
        text = f"larger than the limit of {MAX_UPLOAD_BYTES >> 20} MiB; use `slr recognize`"
        raise web.HTTPRequestEntityTooLarge(MAX_UPLOAD_BYTES, request.content_length, text=text)

    response = web.StreamResponse(headers={"Content-Type": "application/x-ndjson"})
    with tempfile.TemporaryDirectory(prefix="slr-live-") as folder:
        try:
            with Path(folder, name).open("wb") as file:
                async for chunk in request.content.iter_any():
                    file.write(chunk)
            await response.prepare(request)
            with closing(replay(request.app[WORKSHOP].recognizer, Path(folder, name))) as updates:
                while update := await asyncio.to_thread(next, updates, None):
                    await response.write(json.dumps(update).encode() + b"\n")
        except ConnectionError:
            pass  # the page stopped it
    return response


async def _close_sockets(app: web.Application) -> None:
    for socket in list(app[SOCKETS]):
        await socket.close()


def make_app(workshop: Workshop) -> web.Application:
    # A compressed upload could unpack to far more than its declared length.
    app = web.Application(middlewares=[_only_our_page], handler_args={"auto_decompress": False})
    app[WORKSHOP], app[SOCKETS] = workshop, set()
    app.add_routes([web.get("/", _page), web.get("/socket", _socket), web.post("/file", _file)])
    app.router.add_static("/page", PAGE)
    app.on_response_prepare.append(_add_headers)
    app.on_shutdown.append(_close_sockets)
    return app


async def serve(workshop: Workshop, port: int, opens: bool, say: Callable[[str], None]) -> None:
    """Until it is cancelled."""
    if isinstance(workshop.recognizer.features, LandmarkFeatures):
        torch.set_num_threads(1)  # idle threads spin, on cores that the detector needs
    runner = web.AppRunner(make_app(workshop), shutdown_timeout=2)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, ADDRESS, port).start()
        except OSError as error:
            raise SlrError(f"cannot use port {port} ({error.strerror}); pass --port") from None
        url = f"http://{ADDRESS}:{runner.addresses[0][1]}/"
        say(f"Open {url} in a browser. Ctrl+C stops it.")
        if opens:
            await asyncio.to_thread(webbrowser.open, url)
        await asyncio.Event().wait()
    finally:
        await runner.cleanup()
