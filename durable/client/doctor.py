"""`client.doctor`: what is wrong with the engine or its database, and what to do about it."""

from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Literal

from durable.client.ailments import AILMENTS, Ailment
from durable.errors import SchemaMismatch
from durable.graph.durations import to_seconds
from durable.graph.wording import show, span
from durable.store import plans, schema, server_symptoms, symptoms
from durable.store.database import Database
from durable.store.symptoms import Symptom

_LONGEST_PATIENCE = timedelta(days=36_500)
_BLOATS = "Vacuum cannot remove dead rows past it, so the queue slows down."


@dataclass(frozen=True, slots=True)
class Diagnosis:
    """One thing that the doctor found. A `warning` may be just what the operator wants."""

    code: str
    message: str
    remedy: str
    severity: Literal["problem", "warning"] = "problem"
    instances: list[str] = field(default_factory=list)
    """The ids of up to three that it concerns."""


@dataclass(frozen=True, slots=True)
class Checkup:
    """What `Client.doctor` returns. It is `ok` unless a finding is a problem; those come first."""

    ok: bool
    findings: list[Diagnosis]


async def examine(db: Database, owner: str, patience: object) -> Checkup:
    """Examine an owner's instances, or with "" everyone's and the server."""
    seconds = min(to_seconds(patience, "patience"), _LONGEST_PATIENCE.total_seconds())
    late = timedelta(seconds=seconds)
    found = [each async for each in _of_engine(db, owner, late)]
    if not owner:
        found += [each async for each in _of_server(db, late)]
    found.sort(key=lambda finding: finding.severity)
    return Checkup(all(finding.severity == "warning" for finding in found), found)


async def _of_engine(db: Database, owner: str, patience: timedelta) -> AsyncIterator[Diagnosis]:
    try:
        await schema.check_version(db)
    except SchemaMismatch as error:
        if owner:  # A finding is shown to the tenant, and this one names the server.
            raise
        cause, _, remedy = str(error).rpartition(". ")
        yield Diagnosis("schema_mismatch", f"{cause}.", remedy)
        return
    async with db.transaction() as conn:
        await plans.allow_sorts_and_scans(conn)
        steps, timers = await symptoms.live_roles(db, conn)
        found = [
            _diagnosis(ailment, symptom)
            for ailment in AILMENTS
            for symptom in await symptoms.look_for(db, ailment.statement, owner, patience, conn)
        ]
    if not steps:
        message = "No worker with the steps role is running, so only inline runs move."
        yield Diagnosis("no_worker", message, "Start one with `durable-worker MODULE:APP`.")
    elif not timers:
        message = "No worker has the timers role, so no timer fires and no event is delivered."
        yield Diagnosis("no_timers_worker", message, "Start one with `--roles steps,timers`.")
    for finding in found:
        yield finding


def _diagnosis(ailment: Ailment, symptom: Symptom) -> Diagnosis:
    message = ailment.message.format(
        label=show(symptom.label) if symptom.label else "any worker",
        count=f"{'at least ' * symptom.capped}{symptom.count:,}",
        age=span(symptom.age or timedelta()),
        cause=symptom.cause,
    )
    severity: Literal["problem", "warning"] = "warning" if ailment.harmless else "problem"
    return Diagnosis(ailment.code, message, ailment.remedy, severity, symptom.instances)


async def _of_server(db: Database, patience: timedelta) -> AsyncIterator[Diagnosis]:
    for name in await server_symptoms.settings_off(db):
        yield Diagnosis(
            f"{name}_off",
            f"{name} is off, so a crash of PostgreSQL can lose starts and run steps again.",
            f"Set {name} = on in postgresql.conf, or wherever else it was turned off.",
        )
    for it in await server_symptoms.old_transactions(db, patience):
        age = span(it.age) if it.age else f"{it.transactions_behind:,} transactions"
        yield Diagnosis(
            "vacuum_blocked",
            f"Process {it.pid} (user {show(it.user)}, application {show(it.application or '')}) "
            f"has had a transaction open for {age}. {_BLOATS}",
            f"Have it commit, or end it with SELECT pg_terminate_backend({it.pid}). "
            "idle_in_transaction_session_timeout ends such sessions by itself.",
        )
    for name, user, waited in await server_symptoms.old_prepared(db, patience):
        yield Diagnosis(
            "vacuum_blocked",
            f"The transaction {show(name)} (user {show(user)}) was prepared {span(waited)} ago. "
            + _BLOATS,
            "Finish it with COMMIT PREPARED or ROLLBACK PREPARED.",
        )
    for name, pid, behind in await server_symptoms.lagging_slots(db):
        reader = f"read by process {pid}" if pid else "which nobody reads"
        yield Diagnosis(
            "vacuum_blocked",
            f"The replication slot {show(name)}, {reader}, is {behind:,} transactions behind. "
            + _BLOATS,
            "Have its standby or subscriber catch up, or drop it with pg_drop_replication_slot.",
        )
