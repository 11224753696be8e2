"""The configs of `delay` and `wait`."""

from datetime import timedelta
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from pydantic import BeforeValidator, Field, PlainValidator, model_validator

from durable import limits
from durable.graph.durations import Duration, parse_duration, without_calendar
from durable.graph.fields import (
    EventName,
    Filter,
    FixedTimeout,
    Name,
    NullIfAbsent,
    Outcome,
    Part,
    Span,
    at_most_one,
    exactly_one,
    key_rule,
)
from durable.graph.instants import parse_instant
from durable.graph.values import form_of
from durable.graph.wording import listed, show
from durable.payloads import Json, check_name


def _instant(raw: Json) -> Json:
    parse_instant(raw, ZoneInfo("UTC"))
    return raw


_Instant = Annotated[str, BeforeValidator(_instant)]


class DelayConfig(Part):
    """A pause `for` a duration, or `until` an instant moved by `offset`."""

    for_: NullIfAbsent[Span] = Field(None, alias="for")
    until: NullIfAbsent[_Instant] = None
    offset: NullIfAbsent[Duration] = None

    @model_validator(mode="before")
    @classmethod
    def _one_deadline(cls, raw: Json) -> Json:
        if isinstance(raw, dict):
            exactly_one(raw, "a delay", "for", "until", "until_field")
            if "until_field" in raw:
                raise key_rule('"until_field" is a path, such as "input.due_on".')
            at_most_one(raw, "for", "offset")
        return raw


class SinceNode(Part):
    """Reaches back to when the latest visit of `node` began."""

    node: Name


def _since(raw: Json) -> Json:
    if raw is None or raw == "wait" or isinstance(raw, SinceNode):
        return raw
    if isinstance(raw, dict) and raw.keys() == {"node"}:
        return SinceNode(node=check_name(raw["node"], "the node"))
    try:
        duration = without_calendar(parse_duration(raw))
    except ValueError as error:
        raise ValueError(f'"since" is "wait", {{"node": id}} or a duration: {error}') from None
    if not 0 <= duration.seconds <= limits.EVENT_RETENTION.total_seconds():
        raise ValueError(
            f'"since" reaches back between 0 and {limits.EVENT_RETENTION.days} days, '
            f"which is how long events are kept, not {duration}."
        )
    return duration


def _correlation(raw: Json) -> str:
    if type(raw) in (int, float):
        raw = str(raw)
    if not isinstance(raw, str) or not raw:
        raise ValueError(f"a correlation is non-empty text or a number, not {show(raw)}.")
    return check_name(raw, "the correlation")


class _Address(Part):
    correlation: Annotated[str | None, BeforeValidator(_correlation)] = None
    match: Literal["subject", "any"] | None = None
    where: Filter = None
    since: Annotated[Literal["wait"] | SinceNode | Duration | None, PlainValidator(_since)] = None


class ListenConfig(_Address):
    """Which events a wait takes for one of its outcomes."""

    event: EventName


class WaitConfig(_Address):
    """A wait for one `event`, the first of several `events`, or a `condition` to hold."""

    event: NullIfAbsent[EventName] = None
    events: NullIfAbsent[Annotated[dict[Outcome, ListenConfig], Field(min_length=1)]] = None
    condition: Json = None
    poll: FixedTimeout = Duration(exact=timedelta(minutes=15))
    timeout: NullIfAbsent[Span] = None
    until: NullIfAbsent[_Instant] = None

    def listeners(self) -> dict[str, ListenConfig]:
        """Return what to listen for by outcome. The single form's outcome is `received`."""
        if self.event is None:
            return self.events or {}
        fields = {name: getattr(self, name) for name in ListenConfig.model_fields}
        return {"received": ListenConfig.model_construct(**fields)}

    @model_validator(mode="before")
    @classmethod
    def _one_form(cls, raw: Json) -> Json:
        if not isinstance(raw, dict):
            return raw
        exactly_one(raw, "a wait", "event", "events", "condition")
        at_most_one(raw, "timeout", "until")
        stray = [key for key in _Address.model_fields if key in raw]
        if "condition" in raw and stray:
            raise key_rule(f'a wait on a "condition" hears no events. Remove {listed(stray)}.')
        if "poll" in raw and "condition" not in raw:
            raise key_rule('"poll" goes with a "condition". Events need no polling, so remove it.')
        if isinstance(events := raw.get("events"), dict):
            if form_of(events):
                raise key_rule('the keys of "events" are outcomes, so it cannot be a reference.')
            if stray:
                raise key_rule(f'put {listed(stray)} inside each entry of "events".')
            if "timed_out" in events:
                raise key_rule('"timed_out" is the outcome of the deadline. Rename that event.')
        return raw
