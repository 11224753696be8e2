"""A loopback TCP proxy to the tests' PostgreSQL, which can lose a reply or spoil a request."""

import asyncio
from contextlib import suppress
from urllib.parse import parse_qs, urlsplit

_READY = b"Z\0\0\0\5"  # One more byte follows, which is "I" outside a transaction.


class LossyProxy:
    def __init__(self, url):
        self._target = urlsplit(url)
        self._marker = self._cut_marker = None
        self._links = set()
        self._rewrite = (b"", b"")
        self.lost = self.hidden = 0
        self.hides_hangups = False

    def lose_reply_to(self, marker):
        """Let the next request that holds these bytes commit, then cut its connection."""
        self._marker = marker

    def cut_at(self, marker):
        """Cut the connection of the next request that holds these bytes, before it arrives."""
        self._cut_marker = marker

    def rewrite(self, old, new):
        """Swap these bytes, for as many others, in every request."""
        self._rewrite = old, new

    def drop(self):
        """Cut every connection, and count them."""
        for writer in self._links:
            writer.transport.abort()
        return len(self._links) // 2

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._link, "127.0.0.1", 0)
        port = self._server.sockets[0].getsockname()[1]
        user = self._target.netloc.rpartition("@")[0] or self._option("user")
        self.url = f"postgresql://{user}@127.0.0.1:{port}{self._target.path}?sslmode=disable"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        for writer in self._links:
            writer.close()

    def _option(self, name, default=""):
        return parse_qs(self._target.query).get(name, [default])[0]

    async def _connect(self):
        host = self._target.hostname or self._option("host")
        port = self._target.port or int(self._option("port", 5432))
        if host.startswith("/"):
            return await asyncio.open_unix_connection(f"{host}/.s.PGSQL.{port}")
        return await asyncio.open_connection(host, port)

    async def _link(self, from_client, to_client):
        try:
            from_server, to_server = await self._connect()
        except OSError:
            to_client.close()
            return
        self._links |= {to_client, to_server}
        withheld = None

        async def requests():
            nonlocal withheld
            while data := await from_client.read(2**20):
                if self._cut_marker and self._cut_marker in data:
                    self._cut_marker = None
                    return
                if self._marker and self._marker in data:
                    self._marker, withheld = None, b""
                to_server.write(data.replace(*self._rewrite))

        async def replies():
            nonlocal withheld
            while data := await from_server.read(2**20):
                if withheld is None:
                    to_client.write(data)
                elif (withheld := withheld + data)[:-1].endswith(_READY):
                    self.lost += withheld.endswith(b"I")
                    return
            if self.hides_hangups:
                self.hidden += 1
                await to_client.wait_closed()

        async def pump(direction):
            with suppress(OSError):
                await direction()
            to_client.close()
            to_server.close()

        await asyncio.gather(pump(requests), pump(replies))
        self._links -= {to_client, to_server}
