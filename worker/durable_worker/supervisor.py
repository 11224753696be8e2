"""`--processes`: keeping several worker processes running."""

import logging
import multiprocessing
import os
import signal
import threading
import time
from contextlib import suppress
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from typing import Any

from durable_worker.exiting import exit_after
from durable_worker.logs import configure_logging
from durable_worker.options import Options
from durable_worker.process import build_worker, run_until_stopped
from durable_worker.stopping import HURRY, STOP_SIGNALS
from durable_worker.worker import Worker

log = logging.getLogger("durable.worker")

_REPORT_SECONDS = 0.5
_RESTART_SECONDS = 1


class Supervisor:
    """Starts the processes, replaces any that die, and passes stop signals on."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._context = multiprocessing.get_context("spawn")
        # When each child last found itself healthy, by a clock that processes share.
        self._healthy_at = self._context.RawArray("d", options.processes)
        self._children: dict[int, BaseProcess] = {}
        self._stopping = False

    def healthy(self) -> bool:
        """Say whether every process is."""
        return float(min(self._healthy_at)) > max(time.monotonic() - 6 * _REPORT_SECONDS, 0)

    def run(self) -> int:
        """Return the exit status once all have stopped. It is 1 if one could never start."""
        for number in STOP_SIGNALS:
            signal.signal(number, lambda *_: self._stop())
        for slot in range(self._options.processes):
            self._start(slot)
        status = 0
        while self._children:
            wait([child.sentinel for child in self._children.values()])
            for slot, child in list(self._children.items()):
                if child.is_alive():
                    continue
                del self._children[slot]
                if self._stopping:
                    continue
                if child.exitcode == 1 and not any(self._healthy_at):
                    status = 1  # It has said why, and its replacement would fare no better.
                    self._stop()
                    continue
                log.warning("Process %s ended with %s. Replacing it.", child.pid, child.exitcode)
                time.sleep(_RESTART_SECONDS)
                if not self._stopping:
                    self._start(slot)
        return status

    def _start(self, slot: int) -> None:
        child = self._context.Process(target=_child, args=(self._options, self._healthy_at, slot))
        child.start()
        self._children[slot] = child
        if self._stopping:
            child.terminate()

    def _stop(self) -> None:
        number = HURRY if self._stopping else signal.SIGTERM
        self._stopping = True
        for child in list(self._children.values()):
            if child.pid:
                with suppress(ProcessLookupError):
                    os.kill(child.pid, number)


def _child(options: Options, healthy_at: Any, slot: int) -> None:
    # Out of the terminal's group, so that its keys reach the supervisor alone.
    os.setpgid(0, 0)
    configure_logging(options.log_format, options.log_level)
    threading.Thread(target=_end_with_supervisor, daemon=True).start()

    def serve() -> int:
        worker = build_worker(options)
        reporter = threading.Thread(target=_report, args=(worker, healthy_at, slot), daemon=True)
        run_until_stopped(worker, options, reporter.start)
        return 0

    exit_after(serve)


def _report(worker: Worker, healthy_at: Any, slot: int) -> None:
    while True:
        if worker.healthy:
            healthy_at[slot] = time.monotonic()
        time.sleep(_REPORT_SECONDS)


def _end_with_supervisor() -> None:
    if supervisor := multiprocessing.parent_process():
        supervisor.join()
        os.kill(os.getpid(), signal.SIGTERM)
