"""What the doctor looks for among instances, and what it says of each."""

from dataclasses import dataclass

from durable.store import symptoms


@dataclass(frozen=True, slots=True)
class Ailment:
    """The texts may use `{label}`, `{count}`, `{age}` and `{cause}` of a symptom."""

    code: str
    statement: str
    message: str
    remedy: str
    harmless: bool = False
    """It may be just what the operator wants, so it is a warning and not a problem."""


_TIMERS = (
    "Run a worker with the timers role. If one is running, read its log, and look for a "
    "transaction that has locked the engine's rows."
)

AILMENTS = (
    Ailment(
        "unserved_step_type",
        symptoms.UNSERVED,
        "No live worker serves {label}. Instances that have waited for it, up to {age}: {count}.",
        "Start a worker whose app has that step type or subject type, and check its --queues.",
    ),
    Ailment(
        "backlog",
        symptoms.BACKLOG,
        "Instances queued for {label}, for up to {age}: {count}.",
        "Add workers, or raise --concurrency, or the step type's own concurrency or rate.",
        harmless=True,
    ),
    Ailment(
        "late_timers",
        symptoms.LATE_TIMERS,
        "Timers and admissions that are late, by up to {age}: {count}.",
        _TIMERS,
    ),
    Ailment(
        "undelivered_events",
        symptoms.UNDELIVERED,
        "Events that have not been delivered, for up to {age}: {count}.",
        _TIMERS,
    ),
    Ailment(
        "late_starts",
        symptoms.LATE_STARTS,
        "Triggered starts that are late, by up to {age}: {count}. They wait for {label}.",
        "Run a worker with the timers role, whose app has their subject type if they have one.",
    ),
    Ailment(
        "failing_starts",
        symptoms.FAILING_STARTS,
        "Triggered starts that keep failing, for up to {age}: {count}. One's error: {cause}",
        "Fix that error. They are tried again by themselves.",
    ),
    Ailment(
        "refused_starts",
        symptoms.REFUSED_STARTS,
        "Triggered starts of {label} that were refused, up to {age} ago: {count}. "
        "One's cause: {cause}",
        "`durable refusals KEY` lists each with its owner and event. None is tried again: fix the "
        "cause, then send the event anew, or start the definition.",
        harmless=True,
    ),
    Ailment(
        "stuck_instances",
        symptoms.BACKING_OFF,
        "Instances of {label} with a step that keeps failing, and a long wait to retry: {count}.",
        "`durable show ID` gives the error. Fix its cause, or cancel the instance.",
    ),
    Ailment(
        "stuck_instances",
        symptoms.ABANDONED,
        "Instances held by a worker that has died: {count}.",
        "Start a worker, which takes them over.",
    ),
    Ailment(
        "stuck_instances",
        symptoms.UNWAKEABLE,
        "Instances asleep with no timer or event that could wake them: {count}.",
        "Their wait rows have been lost. Pause and resume each, which writes them again.",
    ),
    Ailment(
        "failed_compensations",
        symptoms.FAILED_COMPENSATIONS,
        "Instances of {label} that could not undo a step, up to {age} ago: {count}.",
        "`durable show ID` gives the error. Fix its cause, then `durable retry ID`.",
    ),
    Ailment(
        "failing_messages",
        symptoms.FAILING_MESSAGES,
        "Messages for {label} that keep failing, for up to {age}: {count}. One's error: {cause}",
        "Fix the endpoint or the listener. They are tried again by themselves.",
    ),
    Ailment(
        "uncarried_messages",
        symptoms.UNCARRIED_MESSAGES,
        "Messages for {label} that no worker has taken, for up to {age}: {count}.",
        "Run a worker whose app has that endpoint or listener. If it has gone for good, "
        "`durable unsubscribe TOPIC` drops them. Until then their instances cannot be pruned.",
    ),
    Ailment(
        "failing_schedule",
        symptoms.FAILING_SCHEDULES,
        "The schedule of {label} had an error in its last slot: {cause}",
        "Fix that error. `durable schedules` lists it by owner.",
    ),
    Ailment(
        "late_schedule",
        symptoms.LATE_SCHEDULES,
        "The schedule of {label} is late by {age}.",
        "Run a worker with the timers role, whose app has its subject type if it has one.",
    ),
    Ailment(
        "schedule_cut_short",
        symptoms.SHORTENED_SCHEDULES,
        "In the last slot of {label}, more subjects matched than its limit.",
        "Raise for_each.limit, or narrow for_each.where.",
        harmless=True,
    ),
    Ailment(
        "paused_owner",
        symptoms.PAUSED_OWNERS,
        "The owner {label} is paused, so none of its steps run.",
        "`durable owner resume ID` lets it go on. If an erase was cut short, erase it again.",
        harmless=True,
    ),
)
