"""The options of `durable-worker`."""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated

from cyclopts import Parameter

from durable_worker.logs import LogFormat, LogLevel


@Parameter(name="*")
@dataclass(frozen=True)
class Options:
    app: Annotated[str, Parameter(env_var="DURABLE_APP")]
    """The durable.App to serve, as MODULE:APP. MODULE is imported from the current directory."""
    _: KW_ONLY
    database: Annotated[str | None, Parameter(env_var="DURABLE_DATABASE_URL")] = None
    """A PostgreSQL URL, or "local"."""
    schema: Annotated[str, Parameter(env_var="DURABLE_SCHEMA")] = "durable"
    """The schema that holds the engine's tables."""
    concurrency: Annotated[int, Parameter(env_var="DURABLE_CONCURRENCY")] = 200
    """How many instances each process runs at once."""
    processes: Annotated[int, Parameter(env_var="DURABLE_PROCESSES")] = 1
    """How many worker processes to keep running."""
    queues: Annotated[str | None, Parameter(env_var="DURABLE_QUEUES")] = None
    """Serve only the step types on these queues, separated by commas. By default, all."""
    roles: Annotated[str, Parameter(env_var="DURABLE_ROLES")] = "steps,timers"
    """steps runs instances; timers wakes them for their timers and events."""
    lease: Annotated[str, Parameter(env_var="DURABLE_LEASE")] = "10"
    """Seconds after this process dies or freezes until its work is taken over."""
    grace: Annotated[str, Parameter(env_var="DURABLE_GRACE")] = "30"
    """Seconds that running steps get to finish after SIGTERM. A second signal ends them."""
    once_connections: Annotated[int, Parameter(env_var="DURABLE_ONCE_CONNECTIONS")] = 10
    """How many ctx.once transactions each process may have open."""
    retain: Annotated[str | None, Parameter(env_var="DURABLE_RETAIN")] = None
    """Delete instances this long after they end: 30d, or completed=7d,failed=90d."""
    health_port: Annotated[int | None, Parameter(env_var="DURABLE_HEALTH_PORT")] = None
    """Answer HTTP health probes on this port."""
    health_host: Annotated[str, Parameter(env_var="DURABLE_HEALTH_HOST")] = "0.0.0.0"
    """The address for the health port. It tells nothing but ok or unavailable."""
    no_migrate: Annotated[bool, Parameter(env_var="DURABLE_NO_MIGRATE", negative=())] = False
    """Do not apply migrations on starting."""
    log_format: Annotated[LogFormat, Parameter(env_var="DURABLE_LOG_FORMAT")] = "text"
    """Readable lines, or one JSON object for each."""
    log_level: Annotated[LogLevel, Parameter(env_var="DURABLE_LOG_LEVEL")] = "info"
    """The least severe records to log."""
