"""When a listener, an endpoint or a trigger's loader fails: what to say, and when to try again."""

from datetime import timedelta

from durable import payloads
from durable.errors import DurableError
from durable.graph.failures import EvaluationError
from durable.graph.retries import policy_in_force
from durable.runtime.jitter import jitter
from durable.steps.results import Fail, Retry
from durable.store.database import Database


def cause(error: BaseException) -> str:
    """Return an error as short, valid text. It may quote a payload."""
    text = str(error) if isinstance(error, DurableError) else repr(error)
    if isinstance(error, EvaluationError | Fail | Retry):
        text = str(error.message or error.code)
    return payloads.storable(text, 1_000).replace("\0", "\\0")


def stored_cause(error: BaseException, db: Database) -> str:
    """Return the same for a `last_error` column, which does not go through the codec."""
    if db.sealer.active:
        return f"{type(error).__name__}, whose message is in the worker's log."
    return cause(error)


def backoff(failures: int) -> timedelta:
    """Return the pause after so many failures, as for a step with no policy of its own."""
    return timedelta(seconds=policy_in_force().delay(failures, jitter()))
