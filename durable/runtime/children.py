"""What a running attempt can do about its instance's children."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from durable import limits, payloads
from durable.errors import InvalidInput, UnknownDefinition, UnknownSubject
from durable.graph.builtins import StartWorkflowConfig, SubjectById
from durable.graph.failures import FailureCode
from durable.graph.inputs import compile_inputs
from durable.machine import events
from durable.machine.child_steps import Brood
from durable.machine.fans import Fan, Word
from durable.machine.records import Origin, Subject
from durable.runtime.outages import persist
from durable.runtime.telemetry import tracing
from durable.steps.results import Fail
from durable.store import fans, starts
from durable.store.database import Connection
from durable.store.fans import Items, StoredFan
from durable.store.hints import Hint
from durable.store.markers import Fence
from durable.store.starts import Parent, Terms

if TYPE_CHECKING:
    from durable.runtime.run import Run


class LiveChildren:
    """The `Children` of a real run. A child has its parent's owner, user and priority."""

    def __init__(self, run: "Run", fence: Callable[[], Fence]) -> None:
        self._run = run
        self._engine = run.engine
        self._fence = fence

    async def start(self, db: Connection, config: StartWorkflowConfig) -> str:
        starter, terms = self._engine.starter, await self._terms(db, config.definition)
        with refusals():
            version = await starter.current(terms.owner, config.definition, db)
            subject = subject_of_child(config, self._run.state.subject, version.subject_type)
            input = payloads.to_payload(config.input, "input")
            (child,) = await starter.start(terms, [input], subject=subject, conn=db)
        return child

    def started(self, instance_id: str) -> None:
        self._engine.on_children([instance_id])

    async def open(self, db: Connection, scope: str, fan: Fan, broods: Sequence[Brood]) -> None:
        engine, terms = self._engine, await self._terms(db, "")
        with refusals():
            groups = [await self._items(db, terms, brood) for brood in broods]
        host, trace = engine.id if engine.lingers else None, tracing.inherited()
        await fans.open_fan(
            engine.db, self._run.id, scope, fan, groups, host=host, trace=trace, conn=db
        )

    async def tell(self, fan_id: int, word: Word) -> None:
        engine = self._engine
        if engine.lingers:  # Another process may have opened it, and there may be no worker.
            await persist(lambda: fans.set_host(engine.db, fan_id, engine.id))
        await persist(lambda: fans.tell(engine.db, self._fence(), fan_id, word))
        engine.hint(Hint.FANS)

    def note_undoable(self) -> None:
        self._fence()
        self._run.record(events.ChildrenUndoable(self._engine.clock.now(), self._run.state.node))

    async def pass_up_consumptions(self, stored: StoredFan, *, failing: bool) -> None:
        # Or else the branches of the next pass of a loop would take the same signals again.
        run = self._run
        if not failing or "error" in run.program.steps[run.state.node].edges:
            await fans.pass_up_consumptions(self._engine.db, stored)

    async def _terms(self, db: Connection, definition: str) -> Terms:
        run, owner = self._run, self._run.state.owner or ""
        root_id, depth, priority = await starts.lineage(self._engine.db, run.id, db)
        check_depth(depth)
        parent = Parent(run.id, root_id, depth + 1)
        return Terms(owner, owner, definition, priority, run.state.by, parent=parent)

    async def _items(self, db: Connection, terms: Terms, brood: Brood) -> Items:
        run, state, starter = self._run, self._run.state, self._engine.starter
        inputs = [payloads.to_payload(input, "input") for input in brood.inputs]
        texts = [payloads.encode(input) for input in inputs]
        payloads.check_bulk(texts, "inputs")
        origin = Origin(since=state.hears_since, ancestors=(*state.origin.ancestors, run.id))
        if brood.definition is None:
            program, version, subject = run.program.inline[brood.inline], run.version, state.subject
            check = compile_inputs(program.trigger.config)
            for input in inputs:
                check(input)
            name = "/".join([version.definition, *program.branch])
            origin = replace(origin, branch=program.branch)
            admitted: list[tuple[str, str | None]] = [("{}", None)] * len(inputs)
        else:
            name = brood.definition
            version = await starter.current(terms.owner, name, db)
            subject = subject_of_child(brood.started_by, state.subject, version.subject_type)
            terms = replace(terms, definition=name)
            if subject and subject != state.subject:
                terms = await starter.with_subject_owner(terms, subject, db)
                version = await starter.current(terms.owner, name, db)
            admitted = await starter.admit(version, terms, inputs, subject, db)
        return Items(
            version.id,
            terms.owner,
            name,
            subject.key if subject else None,
            None if brood.started_by else payloads.encode(origin),
            texts,
            [trigger for trigger, _ in admitted],
            [slot for _, slot in admitted],
        )


def check_depth(depth: int) -> None:
    """Fail the step if an instance at this depth can have no children."""
    if depth >= limits.NESTED_INSTANCES:
        message = f"Instances are nested {depth} deep here, which is the limit."
        raise Fail(FailureCode.DEPTH_EXCEEDED, message)


@contextmanager
def refusals() -> Iterator[None]:
    """Turn the refusal of a start into the failure of the step that asked for it."""
    try:
        yield
    except UnknownDefinition as error:
        raise Fail(FailureCode.UNKNOWN_DEFINITION, str(error)) from None
    except UnknownSubject as error:
        raise Fail(FailureCode.SUBJECT_MISSING, str(error)) from None
    except InvalidInput as error:
        raise Fail(FailureCode.START_REFUSED, str(error)) from None


def subject_of_child(
    config: StartWorkflowConfig | None, own: Subject | None, wanted: str | None
) -> Subject | None:
    """Return the subject of a child whose definition has the subject type `wanted`."""
    if config and isinstance(config.subject, SubjectById):
        subject = Subject(wanted or "", config.subject.id)
        payloads.check_name(subject.key, "The subject")
        return subject
    if config and config.subject_given:
        return own if config.subject == "same" else None
    return own if own and own.type == wanted else None
