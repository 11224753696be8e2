"""Trying a start on a graph before it is published, so that a refusal changes nothing."""

from durable import payloads
from durable.client.arguments import SubjectLike, check_subject, check_terms
from durable.client.client import Client
from durable.errors import InvalidInput
from durable.graph.parsing import parse_graph
from durable.machine.program import compile_graph
from durable.payloads import Json
from durable.runtime.programs import Compiled
from durable.store import definitions


async def check_start(
    client: Client,
    key: str,
    graph: dict[str, Json],
    input: object,
    idempotency_key: str | None,
    subject: SubjectLike | None,
    by: str | None,
) -> None:
    """Raise unless this start would run this valid graph, were it published under `key`."""
    session, about = client._session, check_subject(subject)
    terms = check_terms(client.owner or "", key, 0, by)
    value = payloads.to_payload(input, "input")
    repeat_key = payloads.check_id(idempotency_key, "idempotency_key")
    program = compile_graph(parse_graph(graph))
    version = Compiled(0, key, 0, about.type if about else None, graph, program)
    db = await session.ready()
    owner = await session.starter.rehearse(version, terms, value, repeat_key, about)

    own = await definitions.find(db, terms.owner, key, None)
    if own and (own.summary.owner, own.summary.status) == (client.owner, "retired"):
        raise InvalidInput(f'"{key}" is retired. Activate it, or use another key.')
    theirs = await definitions.find(db, owner, key, None) if owner != terms.owner else None
    if theirs and (theirs.summary.owner, theirs.summary.status) == (owner, "active"):
        raise InvalidInput(
            f'The subject belongs to "{owner}", whose own "{key}" would run instead. '
            "Run it as that owner, or use another key."
        )
