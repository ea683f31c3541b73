"""One open page: its camera's frames, and its commands."""

import asyncio
import json
import math
import struct
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress

import numpy as np

from slr.errors import SlrError
from slr.live.take import Take
from slr.live.updates import Update, update_of
from slr.live.workshop import Workshop
from slr.streaming.stream import Stream

# A frame is its time in seconds, its width and its height, and then its RGBA bytes.
HEADER = struct.Struct("<dII")
MAX_SIDE = 1280
MAX_MESSAGE_BYTES = HEADER.size + 4 * MAX_SIDE**2
MAX_SECONDS = 1e9


class Session:
    def __init__(self, workshop: Workshop, send: Callable[[Update], Awaitable[None]]) -> None:
        self._workshop, self._send = workshop, send
        self._resources = ExitStack()
        self._stream: Stream | None = None
        self._first_time = 0.0
        self._take: Take | None = None
        self._training: asyncio.Task[None] | None = None

    async def greet(self, **news: str) -> None:
        await self._send({"state": self._workshop.describe(), **news})

    async def receive(self, message: bytes | str) -> None:
        """Every frame gets one reply, for which the page waits."""
        try:
            if isinstance(message, str):
                await self._obey(message)
            else:
                await self._send({"frame": await asyncio.to_thread(self._see, message)})
                if self._take and self._take.is_complete:
                    take, self._take = self._take, None
                    await self.greet(saved=await asyncio.to_thread(self._workshop.keep, take))
        except SlrError as error:
            self._take = None
            await self._send({"error": str(error), "stops": not isinstance(message, str)})

    async def close(self) -> None:
        if self._training:
            self._training.cancel()
        self._end_stream()

    async def _obey(self, text: str) -> None:
        try:
            command = json.loads(text)
        except ValueError, RecursionError:
            command = None
        match command:
            case {"do": "stop"}:
                self._take = None
                await self._send({"last": await asyncio.to_thread(self._finish)})
            case {"do": "record", "label": str(label), "seconds": int() | float() as seconds}:
                self._take = Take(label, seconds)
            case {"do": "use", "model": str(name)}:
                await self._use(name)
            case {"do": "train"}:
                if not self._training or self._training.done():
                    self._training = asyncio.create_task(self._train())
            case _:
                raise SlrError("not a command")

    async def _use(self, name: str, **news: str) -> None:
        await asyncio.to_thread(self._workshop.use, name)
        await self.greet(**news)

    async def _train(self) -> None:
        with suppress(ConnectionError):
            try:
                name = await self._workshop.train(lambda line: self._send({"progress": line}))
                await self._use(name, trained=name)
            except SlrError as error:
                await self._send({"error": str(error)})

    def _see(self, message: bytes) -> Update:
        seconds, width, height = HEADER.unpack_from(message.ljust(HEADER.size))
        fits = min(width, height) > 1 and len(message) == HEADER.size + 4 * width * height
        if not (fits and math.fabs(seconds) < MAX_SECONDS):
            raise SlrError("not a frame")
        pixels = np.frombuffer(message, np.uint8, offset=HEADER.size).reshape(height, width, 4)
        image = np.stack([pixels[..., channel] for channel in range(3)], axis=-1)

        recognizer = self._workshop.recognizer
        if not self._stream or self._stream.recognizer is not recognizer:
            self._end_stream()
            self._stream = self._resources.enter_context(recognizer.open_stream())
            self._first_time = seconds
        if self._take:
            self._take.add(image, seconds)
        segments = self._stream.push(image, seconds - self._first_time)
        waiting = self._stream.is_waiting
        return update_of(segments, self._stream.seen, (width, height), waiting=waiting)

    def _finish(self) -> Update:
        update = update_of(self._stream.finish() if self._stream else [])
        self._end_stream()
        return update

    def _end_stream(self) -> None:
        self._resources.close()
        self._stream = None
