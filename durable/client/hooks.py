"""`client.hooks`: the addresses and secrets of webhook triggers, and the way in for requests."""

from collections.abc import Mapping

from durable import limits, payloads
from durable.client.arguments import check_key
from durable.client.session import Session
from durable.errors import InvalidInput, LimitExceeded, UnknownHook
from durable.runtime.triggers.arming import new_hook_id, new_hook_secret
from durable.runtime.triggers.webhooks import HookReceipt, Receiver, Request
from durable.store.triggers import hooks
from durable.store.triggers.hooks import Hook

_SHORTEST_SECRET = 16


class Webhooks:
    """The hooks of this client's own definitions. An owner never sees the application's."""

    def __init__(self, session: Session, owner: str) -> None:
        self._session = session
        self._owner = owner

    async def get(self, key: str) -> Hook:
        """Return a definition's address and secret, or raise `UnknownHook`."""
        check_key(key)
        return _found(await hooks.get(await self._session.ready(), self._owner, key), key)

    async def rotate_id(self, key: str) -> Hook:
        """Move a hook to a new address. The old one stops answering at once."""
        return await self._change(key, id=new_hook_id())

    async def rotate_secret(self, key: str, secret: str | None = None) -> Hook:
        """Replace a hook's secret at once. Pass `secret` where the sender issues its own."""
        if secret is None:
            secret = new_hook_secret()
        elif not (isinstance(secret, str) and secret.isprintable()):
            raise InvalidInput("The secret must be text with no line breaks or control characters.")
        elif len(payloads.check_name(secret, "The secret")) < _SHORTEST_SECRET:
            raise InvalidInput(f"The secret must have at least {_SHORTEST_SECRET} characters.")
        return await self._change(key, secret=secret)

    async def receive(self, id: str, body: bytes, headers: Mapping[str, str]) -> HookReceipt:
        """Verify a request to a hook and start its instance, as `durable.web.Hooks` does.

        `body` is the bytes as they came. Raises `LimitExceeded` for its size, `UnknownHook`,
        `InvalidSignature`, `InvalidInput` or `UnknownSubject`, and has then started nothing.
        """
        if not (isinstance(id, str) and isinstance(body, bytes)):
            raise InvalidInput("receive takes the hook's id as text, and the raw body as bytes.")
        if len(body) > limits.PAYLOAD_BYTES:
            raise LimitExceeded(
                f"The body is {len(body):,} bytes; the limit for one payload is "
                f"{limits.PAYLOAD_BYTES:,} (4 MiB). Keep large data elsewhere and send its key."
            )
        session, db = self._session, await self._session.ready()
        receiver = Receiver(db, session.programs, session.registry, session.hint, self._owner)
        lowered = {name.lower(): value for name, value in headers.items()}
        return await receiver.receive(Request(id, body, lowered))

    async def _change(self, key: str, id: str | None = None, secret: str | None = None) -> Hook:
        check_key(key)
        db = await self._session.ready()
        return _found(await hooks.change(db, self._owner, key, id=id, secret=secret), key)


def _found(hook: Hook | None, key: str) -> Hook:
    if hook is None:
        raise UnknownHook(
            f'No active definition with the key "{key}" has a webhook trigger. Publish one with '
            '{"trigger": "webhook"}, or ask as the owner that it belongs to.'
        )
    return hook
