"""The built-in `webhook`."""

from durable import payloads
from durable.graph.builtins import WebhookConfig
from durable.graph.failures import FailureCode
from durable.steps.context import Context, host_of
from durable.steps.results import Done, Retry
from durable.steps.step_types import built_in
from durable.store import outbox
from durable.store.database import Connection
from durable.store.hints import Hint


@built_in("webhook")
async def webhook(ctx: Context, config: WebhookConfig) -> Done:
    """Queue a request to an endpoint, exactly once. The outbox signs it and sees it delivered."""
    host, endpoint = host_of(ctx), ctx.app.registry.endpoints.get(config.endpoint)
    if endpoint is None:
        message = f'The app has no endpoint "{config.endpoint}". Register it with app.endpoint().'
        raise Retry(FailureCode.ADAPTER_MISSING, message)
    # A tenant writes its own graphs, so who is speaking is said outside the payload.
    body = {
        "type": config.event,
        "timestamp": ctx.now().isoformat(),
        "owner": ctx.owner,
        "subject": ctx.subject and ctx.subject._asdict(),
        "instance_id": ctx.instance_id,
        "data": config.payload,
    }
    notice = outbox.Notice(endpoint.topic, payloads.encode(body))

    async def queue(db: Connection) -> str:
        return await outbox.post(host.store, ctx.instance_id, notice, db)

    delivery = await ctx.once("queue", queue)
    host.hint(Hint.OUTBOX)
    return Done("queued", {"delivery": delivery})
