"""The part of `Graph` that says how an instance starts."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from pydantic import BaseModel

from durable.graph.builder.expressions import Condition, Expression, literal_json, refuse
from durable.graph.builder.input_models import schema_of
from durable.graph.builder.nodes import FixedDuration, Node
from durable.graph.builder.outline import Outline, given
from durable.payloads import Json


class Triggers(Outline):
    """A trigger comes before every step. A graph with none is manual, and takes any input."""

    def manual(
        self,
        input: type[BaseModel] | Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
        *,
        when: Condition | None = None,
    ) -> Node:
        """Start by a call, whose `input` must fit a model, a JSON Schema or declared inputs."""
        declared = literal_json(schema_of(input) if isinstance(input, type) else input)
        key = "inputs" if isinstance(declared, list) else "schema"
        return self._trigger("manual", given(**{key: declared}), when)

    def on_event(
        self, event: str, *, debounce: FixedDuration | None = None, when: Condition | None = None
    ) -> Node:
        """Start on each event of this name, whose payload is `g.trigger.payload`."""
        return self._trigger("event", self._values(event=event, debounce=debounce), when)

    def on_schedule(
        self,
        cron: str | None = None,
        *,
        every: Literal["minutes", "hour", "day", "weekday", "week", "month"] | None = None,
        at: str | None = None,
        day: str | int | None = None,
        interval: int | None = None,
        timezone: str | None = None,
        catch_up: Literal["latest", "all", "none"] | None = None,
        overlap: Literal["allow", "skip", "queue"] | None = None,
        for_each: Condition | bool = False,
        limit: int | None = None,
        when: Condition | None = None,
    ) -> Node:
        """Start at each slot of a `cron`, or `every` unit of time.

        `for_each` starts one instance for each subject that meets a condition, or with True for
        all of them, up to `limit` in a slot.
        """
        preset = given(every=every, at=at, day=day, interval=interval) or None
        config = self._values(
            cron=cron, preset=preset, timezone=timezone, catch_up=catch_up, overlap=overlap
        )
        if for_each is not False:
            where = None if for_each is True else self._condition(for_each)
            config["for_each"] = given(where=where, limit=limit)
        elif limit is not None:
            refuse("a schedule's limit counts subjects, so it needs for_each.")
        return self._trigger("schedule", config, when)

    def on_webhook(
        self,
        *,
        idempotency: str | None = None,
        subject: str | Expression | None = None,
        lookup: str | None = None,
        when: Condition | None = None,
    ) -> Node:
        """Start on each signed request, whose body is `g.trigger.payload`.

        `idempotency` is "header:Name" or "payload:path". `subject` is the same or a reference,
        and finds the record whose field `lookup`, or else whose id, has that value.
        """
        config = given(
            idempotency=self._values(**{"from": idempotency}) or None,
            subject=self._values(lookup=lookup, value=subject) or None,
        )
        return self._trigger("webhook", config, when)

    def _trigger(self, kind: str, config: dict[str, Json], when: Condition | None) -> Node:
        if self._flow.nodes:
            refuse("a graph has one trigger, which comes before its steps.", None, "trigger_count")
        config = {"trigger": kind} | config | given(condition=self._condition(when))
        return self._add("trigger", config, "start")
