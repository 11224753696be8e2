"""A ready notifier, which sends through Apprise: mail, chat, push and many more."""

import json
import logging
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any

import anyio.to_thread

from durable.errors import ConfigurationError
from durable.steps.callbacks import Callback
from durable.steps.notifications import Notification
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
        users_by_url: dict[str, str] = {}  # A channel that recipients share hears once.
        for user in notification.recipients:
            found = await lookup(user=user, owner=notification.owner)
            if not found:
                fields = {"instance_id": notification.instance_id, "node": notification.node}
                log.warning("The user %r has no address to be notified at.", user, extra=fields)
                continue
            users_by_url |= dict.fromkeys([found] if isinstance(found, str) else found, user)
        title, body = (compose or _plain)(notification)
        await anyio.to_thread.run_sync(_send, users_by_url, title, body, abandon_on_cancel=True)

    return notifier


def _plain(notification: Notification) -> tuple[str, str]:
    data = notification.data
    title, body = (data.get("title"), data.get("body", data)) if type(data) is dict else ("", data)
    if body is not None and not isinstance(body, str):
        body = json.dumps(body, indent=2, ensure_ascii=False)
    return str(title or notification.name), body or notification.name


def _send(users_by_url: dict[str, str], title: str, body: str) -> None:
    """An Apprise URL holds credentials, so a failure names its user instead."""
    services = Apprise()
    for url, user in users_by_url.items():
        if not services.add(url):
            raise Retry("invalid_address", f'Apprise cannot read an address of the user "{user}".')
    if services and not services.notify(body=body, title=title, body_format=NotifyFormat.TEXT):
        raise Retry("not_sent", "Apprise could not reach every address. Its log says why.")
