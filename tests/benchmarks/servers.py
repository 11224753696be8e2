"""The PostgreSQL that a benchmark runs on: near, or behind a relay that makes it far."""

import select
import socket
import tempfile
import time
from collections import deque
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from psycopg.conninfo import conninfo_to_dict

from durable.store.local import LocalDatabase
from tests.benchmarks import harness


@contextmanager
def server(url=None, distance=None):
    """Yield `url`, or a private server's. `distance` adds milliseconds to each round trip."""
    with ExitStack() as stack:
        if url is None:
            database = LocalDatabase(Path(stack.enter_context(tempfile.TemporaryDirectory())))
            stack.callback(database.stop)
            url = database.start()
        if distance:
            parts, folder = (
                conninfo_to_dict(url),
                stack.enter_context(tempfile.TemporaryDirectory()),
            )
            ends = [f"{at}/.s.PGSQL.{parts.get('port', 5432)}" for at in (folder, parts["host"])]
            stack.enter_context(harness.processes(1, relay, *ends, distance / 1000))
            url = f"postgresql://{parts['user']}@/{parts['dbname']}?host={folder}"
        yield url


def relay(pipe, near_path, far_path, delay):
    """Pass bytes both ways, holding each reply back. An event loop's timers are too coarse."""
    listener = socket.create_server(near_path, family=socket.AF_UNIX)
    pipe.send("ready")
    partners, far_ends, held = {}, set(), deque()
    while True:
        patience = max(held[0][0] - time.perf_counter(), 0) if held else None
        for ready in select.select([listener, *partners], [], [], patience)[0]:
            if ready is listener:
                near, far = listener.accept()[0], socket.socket(socket.AF_UNIX)
                far.connect(far_path)
                partners |= {near: far, far: near}
                far_ends.add(far)
            elif ready in partners:
                with suppress(OSError):
                    if data := ready.recv(2**20):
                        if ready in far_ends:
                            held.append((time.perf_counter() + delay, partners[ready], data))
                        else:
                            partners[ready].sendall(data)
                        continue
                for end in (partners.pop(partners[ready]), partners.pop(ready)):
                    end.close()
        while held and held[0][0] <= time.perf_counter():
            _, near, data = held.popleft()
            with suppress(OSError):
                near.sendall(data)
