"""Starting instances: checking their input against the very version that they start on."""

import json
from collections.abc import Iterable, Sequence
from datetime import datetime

from durable import limits, payloads
from durable.client.session import Session
from durable.errors import (
    IdempotencyConflict,
    InvalidInput,
    LimitExceeded,
    UnknownDefinition,
    did_you_mean,
)
from durable.graph.conditions import compile_condition
from durable.graph.failures import EvaluationError
from durable.graph.scope import Scope, Unread
from durable.machine.program import Program
from durable.payloads import Json
from durable.runtime import tracing
from durable.runtime.facts import read_time
from durable.runtime.programs import Compiled
from durable.store import definitions, queue, starts
from durable.store.database import Connection
from durable.store.hints import Hint
from durable.store.starts import Start, Terms

_PRIORITIES = range(-(2**31), 2**31)


def check_terms(owner: str, key: str, priority: int, by: str | int | None) -> Terms:
    """Check the arguments that all the instances of one call share."""
    if type(priority) is not int or priority not in _PRIORITIES:
        raise InvalidInput(f"priority must be a 32-bit integer, not {priority!r:.60}.")
    user = payloads.check_id(by, "by")
    return Terms(owner, payloads.check_name(key, "The definition's key"), priority, user)


def check_bulk(texts: Iterable[str], what: str) -> None:
    """Refuse a call that is too large to be one statement."""
    if (size := sum(map(len, texts))) > limits.BULK_BYTES:
        raise LimitExceeded(
            f"The {what} come to over {size:,} bytes; the limit for one call is "
            f"{limits.BULK_BYTES:,} (256 MiB). Split them over several calls."
        )


async def start(
    session: Session,
    terms: Terms,
    inputs: Sequence[Json],
    key: str | None,
    conn: "Connection | None",
) -> list[str]:
    """Start an instance for each checked input, all or none. A `key` goes with a single input."""
    db, definition = await session.ready(), (terms.owner, terms.definition)
    texts = [payloads.encode(input) for input in inputs]
    check_bulk(texts, "inputs")
    rows: list[Start] = []
    version_id = session.current_versions.get(definition)
    while True:
        refusal: Exception | None = None
        if version_id is not None:
            try:
                await _admit(session, await session.programs.get(version_id, conn), inputs, conn)
            except InvalidInput as error:
                refusal = error
            else:
                rows = rows or _rows(terms, texts, key)
                if await starts.insert(db, terms, version_id, rows, conn) == len(rows):
                    session.hint(Hint.WORK, conn=conn)
                    return [row.id for row in rows]
        # A repeat gets its instance even if the definition has since changed or gone.
        if key and (first := await starts.find_by_key(db, terms, key, conn)):
            return [_repeat(key, *first, inputs[0])]

        current = await definitions.current_version(db, *definition, conn)
        if current is None:
            known = await definitions.active_keys(db, terms.owner, conn)
            raise UnknownDefinition(
                f'No active definition has the key "{terms.definition}".'
                f"{did_you_mean(terms.definition, known)} "
                "Publish one with `durable publish` or `await client.publish(key, graph)`."
            )
        if refusal and current == version_id:
            raise refusal
        version_id = session.current_versions[definition] = current


def _rows(terms: Terms, texts: list[str], key: str | None) -> list[Start]:
    ids = [starts.new_instance_id() for _ in texts]
    if tracing.enabled():
        traces = [tracing.start_trace(terms.definition, id) for id in ids]
    else:
        traces = [tracing.current_context()] * len(ids)
    return [Start(id, text, key, trace) for id, text, trace in zip(ids, texts, traces, strict=True)]


async def _admit(
    session: Session, version: Compiled, inputs: Sequence[Json], conn: "Connection | None"
) -> None:
    condition = version.program.trigger.config.get("condition")
    now = await queue.now(session.db, conn) if condition else None
    for index, input in enumerate(inputs):
        try:
            version.check_input(input)
            if now and not _holds(condition, version.program, input, now):
                raise InvalidInput("The input does not meet the trigger's condition.")
        except (InvalidInput, EvaluationError) as error:
            which = f" with inputs[{index}]" if len(inputs) > 1 else ""
            cause = error.message if isinstance(error, EvaluationError) else error
            raise InvalidInput(f'Cannot start "{version.definition}"{which}. {cause}') from None


def _holds(condition: Json, program: Program, input: Json, now: datetime) -> bool:
    holds = compile_condition(condition, program.zone)
    scope = Scope(input=program.complete_input(input), trigger={})
    while True:
        try:
            return holds(scope)
        except Unread as unread:
            scope.facts[unread.fact] = read_time(unread.fact, program, scope, now)


def _repeat(key: str, instance_id: str, first_input: str, input: Json) -> str:
    # As sorted text, because to Python True == 1, and the order of keys means nothing.
    if json.dumps(payloads.decode(first_input), sort_keys=True) != json.dumps(
        input, sort_keys=True
    ):
        raise IdempotencyConflict(
            f'The idempotency key "{key}" started instance {instance_id} with a different input. '
            "Send the same input, or use a new key."
        )
    return instance_id
