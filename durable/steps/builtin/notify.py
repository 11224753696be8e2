"""The built-in `notify`."""

from durable.graph.builtins import NotifyConfig
from durable.graph.failures import FailureCode
from durable.payloads import Json
from durable.steps import parties
from durable.steps.callbacks import call_host
from durable.steps.context import Context
from durable.steps.notifications import Notification, PartlySent
from durable.steps.results import Retry
from durable.steps.step_types import built_in


@built_in("notify")
async def notify(ctx: Context, config: NotifyConfig) -> Json:
    """Have the host's notifier send a notification, at least once."""
    notifier = ctx.app.registry.notifier
    if notifier is None:
        raise Retry(FailureCode.ADAPTER_MISSING, "A notification needs app.notifier().")
    recipients = await parties.resolve(ctx, config.recipients)
    reached = set(ctx.checkpoint or ())
    left = [user for user in recipients if user not in reached]
    if left:  # A notifier might take an empty list to mean everyone.
        notification = Notification(
            name=config.notification,
            recipients=left,
            data=config.data,
            owner=ctx.owner,
            subject=ctx.subject,
            instance_id=ctx.instance_id,
            node=ctx.node,
            idempotency_key=ctx.idempotency_key,
        )
        try:
            await call_host(notifier, notification)
        except PartlySent as partly:
            await ctx.progress([*reached, *partly.reached])
            raise
    return {"recipients": len(recipients)}
