"""A worker's options, checked."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from durable.errors import ConfigurationError, InvalidInput, did_you_mean
from durable.graph.durations import to_seconds
from durable.runtime.operations.retention import Ages, AgesLike, check_ages
from durable.steps.app import App
from durable.steps.quotas import check_count
from durable.steps.results import DurationLike
from durable.steps.step_types import DEFAULT_QUEUE

ROLES = ("steps", "timers")
DEFAULT_CONCURRENCY = 200
DEFAULT_GRACE = 30.0
_SHORTEST_LEASE = 0.5


@dataclass(frozen=True, slots=True)
class Settings:
    """What `Worker` was given."""

    concurrency: int
    queues: frozenset[str] | None
    roles: frozenset[str]
    lease: float
    grace: float
    once_connections: int
    retain: Ages | None


def check_settings(
    app: App,
    *,
    concurrency: int,
    queues: Iterable[str] | None,
    roles: Iterable[str],
    lease: DurationLike,
    grace: DurationLike,
    once_connections: int,
    retain: AgesLike | None,
) -> Settings:
    """Raises `ConfigurationError`, naming the option and what it expects."""
    if not isinstance(app, App):
        raise ConfigurationError(f"A worker needs a durable.App, not {type(app).__name__}.")
    app.shapes()  # Reads every annotation, so that a bad one stops the worker and not a step.
    try:
        check_count(concurrency, "concurrency")
        check_count(once_connections, "once_connections")
        lease_seconds, grace_seconds = to_seconds(lease, "lease"), to_seconds(grace, "grace")
        ages = None if retain is None else check_ages(retain, "retain")
    except InvalidInput as error:
        raise ConfigurationError(str(error)) from None
    if lease_seconds < _SHORTEST_LEASE:
        raise ConfigurationError(f"lease must be at least {_SHORTEST_LEASE} s, not {lease!r}.")
    known_queues = {DEFAULT_QUEUE} | {step.options.queue for step in app.step_types.values()}
    chosen_roles = _choose("roles", roles, ROLES)
    if ages and "timers" not in chosen_roles:
        raise ConfigurationError(
            "Only a worker with the timers role prunes. Add that role, or leave out retain."
        )
    return Settings(
        concurrency=concurrency,
        queues=None if queues is None else _choose("queues", queues, known_queues),
        roles=chosen_roles,
        lease=lease_seconds,
        grace=grace_seconds,
        once_connections=once_connections,
        retain=ages,
    )


def _choose(option: str, given: Iterable[str], known: Collection[str]) -> frozenset[str]:
    names = given.split(",") if isinstance(given, str) else given
    chosen = frozenset(filter(None, map(str.strip, names)))
    if not chosen or not chosen.issubset(known):
        name = min(chosen.difference(known), default="")
        raise ConfigurationError(
            f'{option} takes some of {", ".join(sorted(known))}; not "{name}".'
            + did_you_mean(name, known)
        )
    return chosen
