"""Every error that the library raises on purpose."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any


class DurableError(Exception):
    """The base of every error that the library raises on purpose."""


class ConfigurationError(DurableError):
    """The program is set up wrongly: a missing URL, a bad option, a malformed step type."""


class CodecError(ConfigurationError):
    """Payloads are stored through a codec that this process lacks, or whose key it lacks."""


class DatabaseUnavailable(DurableError):
    """PostgreSQL could not be reached, or it refused the connection."""

    database: str | None = None
    """Which one, as the message names it."""


class SchemaMismatch(DurableError):
    """The engine's tables are missing, or belong to another release."""


class InvalidInput(DurableError, ValueError):
    """An input, payload or argument was refused. Nothing was stored."""


class LimitExceeded(InvalidInput):
    """A value is past one of the documented limits."""


@dataclass(frozen=True, slots=True)
class Finding:
    """One thing that is wrong with a graph.

    `path` is a dotted JSON path: inside the node where there is one, else from the graph's top.
    """

    code: str
    node: str | None
    path: str
    message: str

    def __str__(self) -> str:
        node = f'node "{self.node}"' if self.node is not None else ""
        place = ", ".join(filter(None, [node, self.path]))
        return f"{place}: {self.message}" if place else self.message


class InvalidGraph(DurableError):
    """A graph was refused. `findings` lists everything that is wrong with it."""

    def __init__(self, findings: Sequence[Finding], source: str | None = None) -> None:
        super().__init__(findings, source)
        self.findings = list(findings)
        self.source = source

    def __str__(self) -> str:
        prefix = f"{self.source}: " if self.source else ""
        return "\n".join(f"{prefix}{finding}" for finding in self.findings)


class UnknownDefinition(DurableError, LookupError):
    """No definition has this key, or for a start no active one."""


class UnknownVersion(DurableError, LookupError):
    """The definition has no version of this number, or no draft."""


class DefinitionConflict(DurableError):
    """The key is taken, or the draft has changed since the caller read it. Nothing was stored."""


class UnknownInstance(DurableError, LookupError):
    """No instance has this id."""


class UnknownSubject(DurableError, LookupError):
    """No record of this subject type has this id, or none that this client's owner may see."""


class NotAllowed(DurableError):
    """The call is the application's to make, and this client is confined to an owner."""


class UnknownHook(DurableError, LookupError):
    """No active definition has a webhook trigger with this key or id."""


class InvalidSignature(DurableError):
    """A request to a webhook is unsigned, stale, or signed with another secret."""


class IdempotencyConflict(DurableError):
    """An idempotency key was used again with a different input."""


class InstanceEnded(DurableError):
    """The call needs a live instance, and this one has ended."""


class InstanceFailed(DurableError):
    """The instance failed. `code` is a `FailureCode`, or a handler's own string."""

    def __init__(
        self, instance_id: str, code: str, message: str, details: Any, node: str | None
    ) -> None:
        super().__init__(instance_id, code, message, details, node)
        self.instance_id = instance_id
        self.code = code
        self.message = message
        self.details = details
        self.node = node

    def __str__(self) -> str:
        place = f' at node "{self.node}"' if self.node is not None else ""
        cause = f"{self.code}: {self.message}" if self.message else self.code
        return f"Instance {self.instance_id} failed{place} with {cause}"


class InstanceCancelled(DurableError):
    """The instance was cancelled or terminated."""

    def __init__(self, instance_id: str, reason: str | None) -> None:
        super().__init__(instance_id, reason)
        self.instance_id = instance_id
        self.reason = reason

    def __str__(self) -> str:
        reason = f": {self.reason}" if self.reason else "."
        return f"Instance {self.instance_id} was cancelled{reason}"


class ResultTimeout(DurableError, TimeoutError):
    """The instance did not end in time. It goes on running, as `instance_id`."""

    instance_id: str


class ResultMismatch(DurableError):
    """The instance completed, but its output does not fit the type that was asked for."""


class NotRetryable(DurableError):
    """The instance has no failed visit to run again."""


class NotForkable(DurableError):
    """The instance has made no such visit, or a fork there would inherit a compensated one."""


class UnknownApproval(DurableError, LookupError):
    """No request for approval has this id, or none that this client's owner may see."""


class NotAnApprover(DurableError):
    """The request is not waiting for this user: they were never asked, or were replaced."""


class AlreadyDecided(DurableError):
    """This user's decision has been recorded, and cannot be changed."""


class ApprovalClosed(DurableError):
    """The request, or the stage, takes no more decisions."""


class LeaseLost(DurableError):
    """This attempt no longer holds its instance, so it can record nothing."""


class ReplayMismatch(DurableError):
    """A history does not fit the graph that it was replayed on."""


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """Return a sentence, with a leading space, that offers the nearest known name, or ""."""
    nearest = get_close_matches(name[:200], list(known), n=1)
    return f' Did you mean "{nearest[0]}"?' if nearest else ""
