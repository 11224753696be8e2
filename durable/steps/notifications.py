"""What the host's notifier is asked to send."""

from dataclasses import dataclass

from durable.machine.records import Subject
from durable.payloads import Json
from durable.steps.results import Retry


@dataclass(frozen=True, slots=True)
class Notification:
    """What the notifier is called with, for a `notify` step or an escalation's action."""

    name: str
    """The graph's `notification`, by which the host chooses a template."""
    recipients: list[str]
    """User ids, each once. There is always at least one."""
    data: Json
    owner: str | None
    subject: Subject | None
    instance_id: str
    node: str
    idempotency_key: str
    """The same if the notifier is called again for this notification, and for no other."""


class PartlySent(Retry):
    """A notifier's `Retry` after which the users in `reached` are not notified again."""

    def __init__(self, code: str, message: str, reached: list[str]) -> None:
        super().__init__(code, message)
        self.reached = reached
