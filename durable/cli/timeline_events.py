"""The rows of a timeline that are not attempts, each as a word and its detail."""

from durable.cli import terminal
from durable.client.description import WaitingFor, engine_topic
from durable.graph.wording import listed, show
from durable.machine import events
from durable.machine.records import Parking, SignalKind
from durable.store.approval_requests import ApprovalRequest, AuditEntry

_OF_ATTEMPTS = (
    events.FactRead,
    events.StepCompleted,
    events.StepFailed,
    events.StepInterrupted,
    events.CleanedUp,
    events.ChildrenUndoable,
    events.Ended,
)
_WOKEN_BY = {
    SignalKind.TIMER: "by its timer",
    SignalKind.TIMEOUT: "by its timeout",
    SignalKind.PROBE: "by its probe",
}


def is_told(event: events.Event) -> bool:
    """Say whether an event needs a row, besides those of the attempts."""
    match event:
        case events.Started(origin=origin):
            return bool(origin and origin.restarts)
        case events.Signalled():
            return event.kind is not SignalKind.RETRY
    return not isinstance(event, _OF_ATTEMPTS)


def of_event(event: events.Event) -> tuple[str, str]:
    """Word an event that is told."""
    by = _by(getattr(event, "by", None))
    match event:
        case events.Started(origin=origin) if origin:
            return "restarted", f"into life {origin.restarts + 1:,}; earlier histories are not kept"
        case events.StepParked():
            return "waits", f"for {', or '.join(_awaited(event.parking))}"
        case events.Signalled():
            return "woken", f"{_waker(event)}{by and f', sent {by}'}"
        case events.Escalated():
            return "escalated", f"to level {event.level}"
        case events.StepIsolated():
            return "isolated", "to run alone, since workers kept dying in it"
        case events.CancelRequested():
            return "cancel", _because(by, event.reason)
        case events.TimedOut():
            return "timed out", "by settings.timeout"
        case events.Recalled():
            return "recalled", f"by its parent, to {'undo its steps' if event.undo else 'go on'}"
        case events.Forked():
            where = _words(f"from {event.original} onto v{event.version}", by)
            return "forked", f"{where}; the rows above are inherited"
        case events.Upgraded():
            return "upgraded", _words(f"from v{event.from_version} to v{event.version}", by)
        case events.UpgradeRefused():
            return "not upgraded", _because(_words(f"to v{event.version}", by), event.reason)
    return event.type, by


def of_approval(request: ApprovalRequest, entry: AuditEntry) -> tuple[str, str]:
    """Word one entry of an approval's trail."""
    parts = [
        show(request.title) if request.title and entry is request.trail[0] else "",
        _by(entry.user),
        f"{'to' if entry.action == 'reassigned' else 'from'} {listed(entry.approvers)}"
        if entry.approvers
        else "",
        f"in stage {entry.stage}" if len(request.stages) > 1 else "",
    ]
    return entry.action, _because(_words(*parts), entry.comment)


def _awaited(parking: Parking) -> list[str]:
    parts = [
        str(WaitingFor(SignalKind.EVENT, on.event, on.correlation)) for on in parking.listeners
    ]
    if parking.condition is not None:
        parts.append(f"the condition {terminal.glimpse(parking.condition, 80)}")
    for kind, due_at in (("timer", parking.until), ("timeout", parking.timeout)):
        if due_at:
            parts.append(f"its {kind} at {terminal.moment(due_at)}")
    return parts or ["its probe"]


def _waker(event: events.Signalled) -> str:
    if event.kind is SignalKind.CONDITION:
        return f"by its condition, with {terminal.glimpse(event.payload, 80)}"
    if event.kind is not SignalKind.EVENT:
        return _WOKEN_BY[event.kind]
    if topic := engine_topic(event.key or ""):
        return f"by its {topic}"
    return f"by an event, as {show(event.key)}: {terminal.glimpse(event.payload, 80)}"


def _by(user: str | None) -> str:
    return "" if user is None else f"by {show(user)}"


def _words(*parts: str) -> str:
    return " ".join(filter(None, parts))


def _because(who: str, reason: str | None) -> str:
    return ": ".join(filter(None, [who, reason]))
