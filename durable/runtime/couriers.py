"""Which of the outbox's topics an app can carry, and how."""

from functools import partial

from durable.runtime import listeners
from durable.runtime.outbox import Courier
from durable.steps.registry import Registry


def couriers(registry: Registry) -> dict[str, Courier]:
    """Map each topic to its courier."""
    carried: dict[str, Courier] = {
        event: partial(listeners.tell, heard) for event, heard in registry.listeners.items()
    }
    if registry.endpoints:
        from durable.runtime.deliveries import deliver  # An HTTP client is slow to import.

        carried |= {each.topic: partial(deliver, each) for each in registry.endpoints.values()}
    return carried
