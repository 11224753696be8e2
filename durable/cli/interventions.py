"""`durable cancel`, `terminate`, `pause`, `resume`, `retry`, `fork` and `upgrade`."""

from typing import Annotated

from cyclopts import Parameter

from durable.cli import terminal
from durable.cli.arguments import AsJson, By, InstanceId, read_version
from durable.cli.connecting import DEFAULT_TARGET, Target
from durable.cli.filters import ANYWHERE, Where
from durable.client.bulk import BulkResult
from durable.client.instance import Instance
from durable.errors import InstanceEnded, InvalidInput
from durable.runtime.operations.interventions import Upgrade

IdOrFilters = Annotated[str | None, Parameter(help="An instance's id. Or else give filters.")]

_UPGRADES = {
    Upgrade.DONE: "Instance {} is now on version {}.",
    Upgrade.REQUESTED: "Instance {} is in mid-step. It moves to version {} if it still fits after.",
    Upgrade.UNCHANGED: "Instance {} was on version {} already.",
}


async def cancel(
    id: IdOrFilters = None,
    /,
    *,
    reason: str | None = None,
    by: By = None,
    as_json: AsJson = False,
    where: Where = ANYWHERE,
    target: Target = DEFAULT_TARGET,
) -> int:
    """Have a worker interrupt an instance, clean up, compensate, and end it as cancelled.

    Parameters
    ----------
    reason
        Why, for the record.
    """
    where.refuse_beside(id)
    async with target.connect() as client:
        if id is None:
            result = await client.cancel_many(reason, by=by, **where.read())
            return _report(result, "Asked to cancel", as_json)
        instance = client.instance(id)
        if not await instance.cancel(reason, by=by):
            raise await _too_late(instance)
    return _tell(instance, "Asked to cancel instance {}. A worker will carry that out.", as_json)


async def terminate(
    id: InstanceId, /, *, by: By = None, as_json: AsJson = False, target: Target = DEFAULT_TARGET
) -> int:
    """End an instance at once as cancelled, with no clean-up, no compensation and no worker."""
    async with target.connect() as client:
        instance = client.instance(id)
        if not await instance.terminate(by=by):
            raise await _too_late(instance)
    return _tell(instance, "Terminated instance {}.", as_json)


async def pause(
    id: InstanceId, /, *, by: By = None, as_json: AsJson = False, target: Target = DEFAULT_TARGET
) -> int:
    """Start no further step of an instance until `durable resume`. A running one finishes."""
    async with target.connect() as client:
        instance = client.instance(id)
        changed = await instance.pause(by=by)
    words = "is now paused" if changed else "was paused already, or is being cancelled"
    return _tell(instance, f"Instance {{}} {words}.", as_json, changed=changed)


async def resume(
    id: InstanceId, /, *, by: By = None, as_json: AsJson = False, target: Target = DEFAULT_TARGET
) -> int:
    """Let a paused instance go on, with the events and deadlines that came meanwhile."""
    async with target.connect() as client:
        instance = client.instance(id)
        changed = await instance.resume(by=by)
    words = "Resumed instance {}." if changed else "Instance {} was not paused."
    return _tell(instance, words, as_json, changed=changed)


async def retry(
    id: IdOrFilters = None,
    /,
    *,
    by: By = None,
    as_json: AsJson = False,
    where: Where = ANYWHERE,
    target: Target = DEFAULT_TARGET,
) -> int:
    """Queue a failed step again, with the same idempotency key and a fresh retry budget."""
    where.refuse_beside(id)
    async with target.connect() as client:
        if id is None:
            return _report(await client.retry_many(by=by, **where.read()), "Retried", as_json)
        instance = client.instance(id)
        await instance.retry(by=by)
    return _tell(instance, "Queued instance {} for a worker to try again.", as_json)


async def fork(
    id: InstanceId,
    node: str,
    /,
    *,
    visit: int = 1,
    version: str | None = None,
    by: By = None,
    as_json: AsJson = False,
    target: Target = DEFAULT_TARGET,
) -> int:
    """Start a new instance that keeps another's history before a visit, and print its id.

    Parameters
    ----------
    node
        The first node to run anew.
    visit
        Which visit to that node, from 1.
    version
        The number of the version to run on. By default, the original's.
    """
    number = None if version is None else _published(version)
    async with target.connect() as client:
        original = client.instance(id)
        forked = await original.fork(node, visit=visit, version=number, by=by)
    return _tell(forked, "{}", as_json, forked_from=original.id)


async def upgrade(
    id: IdOrFilters = None,
    /,
    *,
    version: str,
    by: By = None,
    as_json: AsJson = False,
    where: Where = ANYWHERE,
    target: Target = DEFAULT_TARGET,
) -> int:
    """Move live instances to another version if their histories replay there.

    Parameters
    ----------
    version
        The number of the version to move to.
    """
    where.refuse_beside(id)
    number = _published(version)
    async with target.connect() as client:
        if id is None:
            result = await client.upgrade_many(number, by=by, **where.read())
            return _report(result, "Upgraded", as_json)
        instance = client.instance(id)
        answer = await instance.upgrade(number, by=by)
    words = _UPGRADES[answer].format("{}", number)
    return _tell(instance, words, as_json, version=number, upgrade=answer)


def _published(version: str) -> int:
    number = read_version(version)
    if number == "draft":
        raise InvalidInput("No instance can run a draft. Publish it first.")
    return number


async def _too_late(instance: Instance) -> InstanceEnded:
    status = (await instance.describe()).status
    return InstanceEnded(f"Instance {instance.id} had already ended ({status}).")


def _tell(instance: Instance, words: str, as_json: bool, **facts: object) -> int:
    if as_json:
        terminal.say_json({"id": instance.id, **facts})
    else:
        terminal.say(words.format(instance.id))
    return 0


def _report(result: BulkResult, verb: str, as_json: bool) -> int:
    """Print the counts and the refusals, and return 1 if there are any of those."""
    if as_json:
        terminal.say_json(result)
    else:
        _say_counts(result, verb)
    return int(result.refused > 0)


def _say_counts(result: BulkResult, verb: str) -> None:
    for reason in result.refusals.values():
        terminal.note(reason)
    others = [
        (result.requested, "will move after the running step if they still fit"),
        (result.unchanged, "needed no change"),
        (result.refused, "refused"),
    ]
    rest = "".join(f", {count:,} {words}" for count, words in others if count)
    terminal.say(f"{verb} {result.done:,}{rest}.")
