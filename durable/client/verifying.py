"""Reading a stored instance as an export, and checking it against its own history."""

from durable.client.results import unknown_instance
from durable.client.session import Session
from durable.machine import exports
from durable.machine.exports import Export
from durable.machine.program import Program
from durable.machine.replay import fold
from durable.store import histories


async def read(session: Session, instance_id: str) -> tuple[Export, bool]:
    """Return its export, and whether an attempt may be under way.

    The state in it is what workers and callers go by: the snapshot, and the ending in its row.
    """
    record = await histories.load_record(session.db, instance_id)
    if record is None:
        raise unknown_instance(instance_id)
    history, ending = record.stored.events, record.ending
    version = await session.programs.get(record.stored.version_id)
    state = fold(version.program, history[record.snapshot_seq :], record.snapshot).state
    export = Export(
        schema="durable.history/v1",
        id=instance_id,
        definition=version.definition,
        version=version.number,
        status=(ending or state).status,
        node=state.node,
        output=(ending or state).output,
        failure=(ending or state).failure,
        vars=state.vars,
        graph=(await session.programs.first(version, history)).graph,
        history=history,
    )
    return export, record.taken


async def verify(session: Session, instance_id: str, target: Program | None) -> None:
    """Raise `ReplayMismatch` unless it replays to what is stored, and could move to `target`."""
    export, taken = await read(session, instance_id)
    exports.check(export, target, attempting=taken)
