"""A ready notifier, which sends through Apprise: mail, chat, push and many more."""

import json
import logging
from collections.abc import Awaitable, Callable, Iterable, Mapping
from itertools import chain
from typing import Any

import anyio.to_thread

from durable.errors import ConfigurationError
from durable.graph.wording import listed
from durable.steps.callbacks import Callback
from durable.steps.notifications import Notification, PartlySent
from durable.steps.results import Retry

try:
    from apprise import Apprise, NotifyFormat
except ImportError as error:
    raise ConfigurationError(
        "This notifier needs Apprise. Install durable-graph with its `apprise` extra."
    ) from error

log = logging.getLogger("durable.step")


def apprise_notifier(
    addresses: Mapping[str, str | Iterable[str]] | Callable[..., Any],
    *,
    compose: Callable[[Notification], tuple[str, str]] | None = None,
) -> Callable[[Notification], Awaitable[None]]:
    """Return a notifier for `app.notifier`.

    `addresses` gives each user's Apprise URL, or a list of them. It is a dict by user id, or an
    async function `(user, owner)`. `compose(notification)` returns the title and the body, as
    plain text. By default they are the `title` and `body` of the notification's data, or else its
    name and its data.
    """
    find = (lambda user: addresses.get(user)) if isinstance(addresses, Mapping) else addresses
    lookup = Callback(find, ("user", "owner"), "addresses")

    async def notifier(notification: Notification) -> None:
        urls = {}
        for user in notification.recipients:
            found = await lookup(user=user, owner=notification.owner) or ()
            urls[user] = [found] if isinstance(found, str) else list(found)
        title, body = (compose or _plain)(notification)
        await anyio.to_thread.run_sync(
            _send, notification, urls, title, body, abandon_on_cancel=True
        )

    return notifier


def _plain(notification: Notification) -> tuple[str, str]:
    data = notification.data
    title, body = (data.get("title"), data.get("body", data)) if type(data) is dict else ("", data)
    if body is not None and not isinstance(body, str):
        body = json.dumps(body, indent=2, ensure_ascii=False)
    return str(title or notification.name), body or notification.name


def _send(notification: Notification, urls: dict[str, list[str]], title: str, body: str) -> None:
    """An Apprise URL holds credentials, so a failure names its user instead."""
    services, unreached = Apprise(), []
    # A channel that recipients share hears once.
    readable = {url: services.add(url) for url in dict.fromkeys(chain(*urls.values()))}
    fields = {"instance_id": notification.instance_id, "node": notification.node}
    for user, own in urls.items():
        if not own:
            log.warning("The user %r has no address to be notified at.", user, extra=fields)
        elif not any(readable[url] for url in own):
            unreached.append(user)
        elif not all(readable[url] for url in own):
            log.warning("Apprise cannot read one address of the user %r.", user, extra=fields)
    if services and not services.notify(body=body, title=title, body_format=NotifyFormat.TEXT):
        raise Retry("not_sent", "Apprise could not reach every address. Its log says why.")
    if unreached:
        message = f"Apprise can read no address of these users: {listed(unreached)}."
        raise PartlySent("invalid_address", message, list(urls.keys() - unreached))
