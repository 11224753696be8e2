"""Starting a child of a running instance."""

from typing import TYPE_CHECKING

from durable import limits, payloads
from durable.errors import InvalidInput, UnknownDefinition, UnknownSubject
from durable.graph.builtins import StartWorkflowConfig, SubjectById
from durable.graph.failures import FailureCode
from durable.machine.records import Subject
from durable.steps.results import Fail
from durable.store import starts
from durable.store.database import Connection
from durable.store.starts import Parent, Terms

if TYPE_CHECKING:
    from durable.runtime.run import Run


async def start(
    run: "Run", db: Connection, config: StartWorkflowConfig, reply_event: str | None
) -> str:
    """Create the child in `db`'s transaction. It has its parent's owner, user and priority."""
    engine, state, owner = run.engine, run.state, run.state.owner or ""
    root_id, depth, priority = await starts.lineage(engine.db, run.id, db)
    if depth >= limits.NESTED_INSTANCES:
        message = f"Instances are nested {depth} deep here, which is the limit."
        raise Fail(FailureCode.DEPTH_EXCEEDED, message)
    parent = Parent(run.id, root_id, depth + 1, reply_event)
    terms = Terms(owner, owner, config.definition, priority, state.by, parent=parent)
    try:
        version = await engine.starter.current(owner, config.definition, db)
        subject = _subject(config, state.subject, version.subject_type)
        input = payloads.to_payload(config.input, "input")
        (child,) = await engine.starter.start(terms, [input], subject=subject, conn=db)
    except UnknownDefinition as error:
        raise Fail(FailureCode.UNKNOWN_DEFINITION, str(error)) from None
    except UnknownSubject as error:
        raise Fail(FailureCode.SUBJECT_MISSING, str(error)) from None
    except InvalidInput as error:
        raise Fail(FailureCode.START_REFUSED, str(error)) from None
    return child


def _subject(
    config: StartWorkflowConfig, own: Subject | None, wanted: str | None
) -> Subject | None:
    if isinstance(config.subject, SubjectById):
        subject = Subject(wanted or "", config.subject.id)
        payloads.check_name(subject.key, "The subject")
        return subject
    if config.subject_given:
        return own if config.subject == "same" else None
    return own if own and own.type == wanted else None
