"""A web server on the loopback interface, which keeps what it is sent."""

import asyncio
import json
from contextlib import suppress
from dataclasses import dataclass

OK = b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n"


@dataclass
class Received:
    path: str
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Receiver:
    """`replies` maps a path to the bytes of its next replies. Once they are used up, it says OK.

    It never hangs up first, so b"" is a reply that never comes.
    """

    def __init__(self):
        self.requests = []
        self.replies = {}
        self._writers = set()

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.address = f"127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_):
        self.hang_up()
        self._server.close()

    def hang_up(self):
        for writer in self._writers:
            writer.close()

    def at(self, path):
        return [request for request in self.requests if request.path == path]

    async def _serve(self, reader, writer):
        self._writers.add(writer)
        with suppress(ConnectionError, asyncio.IncompleteReadError):
            first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
            headers = {k.lower(): v for k, v in (line.split(": ", 1) for line in lines)}
            path = first.split()[1]
            body = await reader.readexactly(int(headers.get("content-length", 0)))
            self.requests.append(Received(path, headers, body))
            writer.write(self.replies[path].pop(0) if self.replies.get(path) else OK)
            await reader.read()
        writer.close()
