"""Long histories, made without the wait of running them."""

from durable.machine.events import StepCompleted, encode_events
from durable.machine.replay import fold, program_of
from durable.machine.state import encode_state


async def lengthen(client, db, instance_id, attempts):
    """Give an instance that has yet to begin so many completed attempts, and their snapshot."""
    instance = client.instance(instance_id)
    (started,) = await instance.history()
    interpreter = fold(program_of(await instance.graph()), [started])
    rows = []
    for seq in range(1, attempts + 1):
        event = StepCompleted(started.at, interpreter.state.node, started.at, "next", seq)
        interpreter.apply(event)
        rows.append((instance_id, seq, encode_events([event])))
    await db.copy_records_to_table(
        "history", records=rows, columns=["instance_id", "seq", "events"]
    )
    await db.execute(
        "WITH moved AS (UPDATE queue SET seq = $2 WHERE instance_id = $1) "
        "INSERT INTO snapshots (instance_id, seq, state) VALUES ($1, $2, $3)",
        *(instance_id, attempts + 1, encode_state(interpreter.state)),
    )
