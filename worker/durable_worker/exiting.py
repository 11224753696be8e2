"""How a worker process ends."""

import logging
import os
import sys
import threading
from collections.abc import Callable
from typing import NoReturn

from durable.errors import DurableError

log = logging.getLogger("durable.worker")

_EXIT_SECONDS = 5


def exit_after(serve: Callable[[], int]) -> NoReturn:
    """Exit with what `serve` returns, or with 1 and a plain message for the library's errors."""
    try:
        status = serve()
    except DurableError as error:
        log.error("%s", error)
        status = 1
    except Exception:  # From the app's own code, such as its lifespan.
        log.exception("The worker failed.")
        status = 1
    except KeyboardInterrupt:
        status = 130
    # Python waits for every thread before it exits, and an abandoned handler's may never end.
    last_resort = threading.Timer(_EXIT_SECONDS, os._exit, [status])
    last_resort.daemon = True
    last_resort.start()
    sys.exit(status)
