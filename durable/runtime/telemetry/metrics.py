"""The instruments, and the caps that keep their series few."""

from collections.abc import Sequence
from functools import lru_cache

from opentelemetry import metrics
from opentelemetry.metrics import Histogram, Meter, MeterProvider

from durable.graph.failures import FailureCode
from durable.machine.events import Interruption

MOST_DEFINITIONS = 200
MOST_CODES = 50
MOST_LANES = 200
OTHER = "_OTHER"

_MILLISECONDS_TO_MINUTES = (0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)
_STEP_SECONDS = (*_MILLISECONDS_TO_MINUTES, 180, 600, 3_600)
_LATE_SECONDS = (*_MILLISECONDS_TO_MINUTES[1:], 600, 3_600)
_HOUR, _DAY = 3_600, 86_400
_INSTANCE_SECONDS = (0.01, 0.05, 0.25, 1, 5, 15, 60, 300, 900, _HOUR, 6 * _HOUR, _DAY)
_LONG_INSTANCE_SECONDS = (3 * _DAY, 7 * _DAY, 30 * _DAY, 90 * _DAY)
_BATCH_SIZES = (1, 2, 4, 8, 16, 32, 48, 64)


class Cap:
    """The values of a label that tenants or handlers can make up. Latecomers share `OTHER`."""

    def __init__(self, most: int, *always: str) -> None:
        self.values = set(always)
        self._most = most + len(self.values)

    def __call__(self, value: str) -> str:
        if value not in self.values:
            if len(self.values) >= self._most:
                return OTHER
            self.values.add(value)
        return str(value)


class Metrics:
    """What a process measures. All its engines share these, and so their caps."""

    def __init__(self, meter: Meter) -> None:
        def histogram(name: str, unit: str, about: str, edges: Sequence[float]) -> Histogram:
            return meter.create_histogram(
                name, unit, about, explicit_bucket_boundaries_advisory=edges
            )

        self.definition = Cap(MOST_DEFINITIONS)
        self.code = Cap(MOST_CODES, *FailureCode, *Interruption)
        self.lane = Cap(MOST_LANES, "")
        self.started = meter.create_counter(
            "durable.instance.started", "{instance}", "Instances that have begun to run"
        )
        self.ended = meter.create_counter(
            "durable.instance.ended", "{instance}", "Instances that have ended"
        )
        self.instance_duration = histogram(
            "durable.instance.duration",
            "s",
            "The time from an instance's creation to its end",
            _INSTANCE_SECONDS + _LONG_INSTANCE_SECONDS,
        )
        self.step_duration = histogram(
            "durable.step.duration", "s", "The time that an attempt ran for", _STEP_SECONDS
        )
        self.timer_lateness = histogram(
            "durable.timer.lateness",
            "s",
            "The time from a deadline until a worker acted on it",
            _LATE_SECONDS,
        )
        self.lease_losses = meter.create_counter(
            "durable.lease.losses", "{attempt}", "Attempts lost with a worker that died or froze"
        )
        self.batch_size = histogram(
            "durable.commit.batch.size", "{instance}", "Instances in one commit", _BATCH_SIZES
        )
        self.queue_depth = meter.create_gauge(
            "durable.queue.depth", "{instance}", "Instances that are ready and await a worker"
        )
        self.queue_age = meter.create_gauge(
            "durable.queue.age", "s", "How long the oldest of those has waited"
        )


def current() -> Metrics | None:
    """Return the instruments, if the process has set up a meter provider."""
    return _of(metrics.get_meter_provider())


def is_stand_in(provider: object) -> bool:
    """Say whether this is what the API gives until a provider is set. Its classes are private."""
    kind = type(provider)
    return kind.__module__.startswith("opentelemetry.") and "Proxy" in kind.__name__


@lru_cache(maxsize=1)
def _of(provider: MeterProvider) -> Metrics | None:
    if is_stand_in(provider):
        return None
    meter = provider.get_meter("durable")
    return None if isinstance(meter, metrics.NoOpMeter) else Metrics(meter)
