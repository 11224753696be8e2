"""The handle of one instance."""

from typing import Any, TypeVar, overload

from pydantic import ValidationError

from durable import payloads
from durable.client import verifying
from durable.client.arguments import check_cancellation, check_number
from durable.client.description import Description, describe
from durable.client.paging import Page, page_in_history
from durable.client.publishing import Version
from durable.client.results import unknown_instance
from durable.client.sending import outgoing
from durable.client.session import Session
from durable.client.timeline import Timeline, read_timeline
from durable.errors import (
    InstanceCancelled,
    InstanceEnded,
    InstanceFailed,
    InvalidInput,
    ResultMismatch,
    ResultTimeout,
)
from durable.graph.durations import to_seconds
from durable.graph.reading import GraphLike
from durable.machine import exports
from durable.machine.events import Event
from durable.machine.records import Status
from durable.machine.replay import fold
from durable.machine.step_runs import StepRun, step_runs
from durable.payloads import Json
from durable.runtime.operations.interventions import Upgrade
from durable.runtime.programs import Compiled
from durable.runtime.telemetry import tracing
from durable.steps.annotations import adapter_for, explain
from durable.steps.results import DurationLike
from durable.store import events, histories, instances, queue
from durable.store.database import Connection, Database
from durable.store.hints import Hint

T = TypeVar("T")


class Instance:
    """One run of a definition. Get one from `client.start` or `client.instance`."""

    __slots__ = ("_must_belong_to", "_session", "id")

    def __init__(self, session: Session, instance_id: str, must_belong_to: str = "") -> None:
        self._session = session
        self._must_belong_to = must_belong_to
        self.id = instance_id

    def __repr__(self) -> str:
        return f"<Instance {self.id}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Instance) and other.id == self.id

    def __hash__(self) -> int:
        return hash(self.id)

    @overload
    async def result(self, timeout: DurationLike | None = None, *, returns: type[T]) -> T: ...
    @overload
    async def result(self, timeout: DurationLike | None = None, *, returns: Any = None) -> Any: ...
    async def result(self, timeout: DurationLike | None = None, *, returns: Any = None) -> Any:
        """Wait for the instance to end, and return its `end` node's output.

        `returns` is a type to decode the output into. Raises `InstanceFailed`,
        `InstanceCancelled`, or a `TimeoutError`, after which the instance goes on running.
        """
        seconds = None if timeout is None else to_seconds(timeout, "timeout")
        await self._ready()
        ending = await self._session.results.wait(self.id, seconds)
        if ending is None:
            why = (await self.describe()).why or "It is still running."
            late = ResultTimeout(f"Instance {self.id} did not end within {seconds:g} s. {why}")
            late.instance_id = self.id
            raise late
        if failure := ending.failure:
            raise InstanceFailed(
                self.id, failure.code, failure.message, failure.details, ending.node
            )
        if ending.status is Status.CANCELLED:
            raise InstanceCancelled(self.id, ending.reason)
        if returns is None:
            return ending.output
        try:
            return adapter_for(returns).validate_json(payloads.encode(ending.output))
        except ValidationError as error:
            raise ResultMismatch(
                f"Instance {self.id} completed, but its output does not fit `returns`. "
                + explain(error, "output")
            ) from None

    async def describe(self) -> Description:
        """Return the instance's status, node, variables and ending, and why it is not moving."""
        version, stored = await self._load(whole=False)
        standing = await instances.standing(self._session.db, self.id)
        if standing is None:
            raise unknown_instance(self.id)
        interpreter = fold(version.program, stored.events, stored.snapshot)
        return describe(version, interpreter, standing, stored)

    async def steps(self, *, limit: int | None = None, cursor: str | None = None) -> Page[StepRun]:
        """Return every attempt so far, in order, with its input, output, outcome and error.

        With a `limit`, return that many, and a `next_cursor` to pass as `cursor` for more.
        """
        version, stored = await self._load(whole=True)
        first = await self._session.programs.first(version, stored.events)
        return page_in_history(
            step_runs(first.program, stored.events), stored.events, limit, cursor
        )

    async def timeline(self, *, whole: bool = False) -> Timeline:
        """Return its attempts, who did what to it, and the way that it has come.

        Of a history too long to replay at once, it returns only the end, unless `whole`.
        """
        return await read_timeline(self._session, *await self._load(whole=False), whole)

    async def history(self, *, limit: int | None = None, cursor: str | None = None) -> Page[Event]:
        """Return the ordered record that `durable.replay` folds. It is paged like `steps`."""
        history = (await self._load(whole=True))[1].events
        return page_in_history(history, history, limit, cursor)

    async def graph(self) -> dict[str, Json]:
        """Return the graph of the version that it runs now.

        For a branch of a `map` or a `parallel`, that is the whole graph around its inline one.
        """
        graph: dict[str, Json] = payloads.copy((await self._load(whole=False))[0].graph)
        return graph

    async def export(self) -> dict[str, Json]:
        """Return its history, graph and state as one JSON document, for `durable.verify`."""
        await self._ready()
        return exports.write_export((await verifying.read(self._session, self.id))[0])

    async def verify(self, *, against: "GraphLike | None" = None) -> None:
        """Check that its history replays to the state that is stored. Nothing is changed.

        With `against`, a graph that need not be published, check as well that it could be upgraded
        to that. Raises `ReplayMismatch`, which says where they part.
        """
        target = None if against is None else exports.read_target(against)
        await self._ready()
        await verifying.verify(self._session, self.id, target)

    async def signal(
        self,
        event: str,
        payload: object = None,
        *,
        idempotency_key: str | None = None,
        by: str | None = None,
        conn: "Connection | None" = None,
    ) -> None:
        """Send an event to this instance alone. It is kept until a wait for its name takes it.

        Raises `InstanceEnded` if it is too late. `by` is the sender's id, for the history. With
        `conn`, the signal is sent if and when the caller's transaction commits.
        """
        checked = outgoing(event, payload, None, idempotency_key, by=by)
        db = await self._ready(conn)
        answer = await events.signal(db, self.id, checked, tracing.current_context(), conn)
        if answer is None:
            raise unknown_instance(self.id)
        status, accepted = answer
        if not accepted:
            raise InstanceEnded(f'Instance {self.id} has ended ({status}), so it missed "{event}".')
        self._session.hint(Hint.EVENTS, conn=conn)

    async def cancel(self, reason: str | None = None, *, by: str | None = None) -> bool:
        """Interrupt the running step, clean up, compensate, and end the instance as cancelled.

        This returns once the request is stored; a worker carries it out. Returns False, and
        changes nothing, if the instance had already ended. Here and below, `by` is the id of the
        user who asked, for the history.
        """
        asked = check_cancellation(reason, by)
        return await self._done(await queue.request_cancel(await self._ready(), [self.id], asked))

    async def terminate(self, *, by: str | None = None) -> bool:
        """End the instance at once as cancelled, with no clean-up and no compensation.

        The children that it waits for are cancelled. Returns False if it had already ended.
        """
        await self._ready()
        ended = await self._session.interventions.terminate(self.id, payloads.check_id(by, "by"))
        for hint in (Hint.FANS, Hint.OUTBOX):
            self._session.hint(hint)
        self._session.hint(Hint.ENDED, self.id)
        return await self._done(ended)

    async def pause(self, *, by: str | None = None) -> bool:
        """Start no further step until `resume`. One that is running finishes, and children go on.

        Events are kept, and deadlines that pass take effect on resuming. Returns False if it was
        paused already, or is being cancelled. Raises `InstanceEnded` if it is too late.
        """
        return await self._set_paused(True, by)

    async def resume(self, *, by: str | None = None) -> bool:
        """End a pause. Returns False if there was none, and raises `InstanceEnded` if too late."""
        return await self._set_paused(False, by)

    async def retry(self, *, by: str | None = None) -> None:
        """Run the failed visit again, with the same idempotency key and a fresh retry budget.

        Once compensation has begun, only a compensation that failed can be retried. Raises
        `NotRetryable` if there is nothing to run again.
        """
        await self._ready()
        ending = await self._session.results.peek(self.id)
        failure = ending.failure if ending else None
        await self._session.interventions.retry(self.id, failure, payloads.check_id(by, "by"))
        await self._done(True)

    async def fork(
        self,
        node: str,
        *,
        visit: int = 1,
        version: int | Version | None = None,
        by: str | None = None,
    ) -> "Instance":
        """Start a new instance that keeps the history before a visit, and runs on from there.

        This one, live or ended, is not touched. The fork neither repeats nor compensates what it
        inherits, and what it runs has new idempotency keys. Raises `NotForkable` if it would
        inherit a compensated visit, and `ReplayMismatch` if what it keeps does not fit `version`.
        """
        place = payloads.check_name(node, "node"), check_number(visit, "visit")
        await self._ready()
        number = None if version is None else await self._number(version)
        id = await self._session.forker.fork(self.id, *place, number, payloads.check_id(by, "by"))
        if id is None:
            raise unknown_instance(self.id)
        for hint in (Hint.WORK, Hint.ADMISSIONS, Hint.OUTBOX):
            self._session.hint(hint)
        return Instance(self._session, id)

    async def upgrade(self, version: int | Version, *, by: str | None = None) -> Upgrade:
        """Move a live instance to another version, on which its whole history must replay.

        Timers keep their deadlines, and a visit that has begun keeps its config. The answer is
        "done", "unchanged", or "requested" if a worker holds it: then `describe()` shows the new
        `version`, or an `upgrade_refusal`, once the running attempt has ended. Raises
        `ReplayMismatch`, which says where they part, or `InstanceEnded`.
        """
        await self._ready()
        return await self._upgrade(await self._number(version), payloads.check_id(by, "by"))

    async def _upgrade(self, number: int, by: str | None, version_id: int | None = None) -> Upgrade:
        answer = await self._session.interventions.upgrade(
            self.id, number, by, version_id=version_id
        )
        await self._done(answer)
        if answer is None:
            raise InstanceEnded(f"Instance {self.id} has ended. Fork it onto that version instead.")
        return answer

    async def _number(self, version: int | Version) -> int:
        if not isinstance(version, Version):
            return check_number(version, "version")
        own = (await self._load(whole=False))[0].definition
        if version.key != own:
            raise InvalidInput(f'Instance {self.id} runs "{own}", not "{version.key}".')
        return version.number

    async def _set_paused(self, paused: bool, by: str | None) -> bool:
        await self._ready()
        by = payloads.check_id(by, "by")
        changed = await self._session.interventions.set_paused(self.id, paused, by)
        if not await self._done(changed is not None):
            raise InstanceEnded(f"Instance {self.id} has ended.")
        return bool(changed)

    async def _done(self, was_live: object) -> bool:
        """Tell the workers of a change. With none, raise `UnknownInstance` if that is why."""
        if not was_live:
            await self._session.results.peek(self.id)
            return False
        for hint in (Hint.WORK, Hint.HELD, Hint.ADMISSIONS):
            self._session.hint(hint)
        return True

    async def _ready(self, conn: "Connection | None" = None) -> Database:
        """Every call begins here. An instance never changes hands, so one check is enough."""
        db = await self._session.ready()
        if self._must_belong_to:
            if await instances.owner_of(db, self.id, conn) != self._must_belong_to:
                raise unknown_instance(self.id)
            self._must_belong_to = ""
        return db

    async def _load(self, *, whole: bool) -> tuple[Compiled, histories.Stored]:
        stored = await histories.load(await self._ready(), self.id, whole=whole)
        if stored is None:
            raise unknown_instance(self.id)
        return await self._session.programs.get(stored.version_id), stored
