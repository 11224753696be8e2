"""The addresses and secrets of webhook triggers."""

from dataclasses import dataclass, field
from datetime import datetime

from durable.store.database import Database

_OF_KEY = "d.id = h.definition_id AND h.armed AND d.owner = $1 AND d.key = $2"
_GET = f"SELECT d.key, h.id, h.secret FROM durable.hooks h, durable.definitions d WHERE {_OF_KEY}"
_CHANGE = f"""
UPDATE durable.hooks h SET id = coalesce($3, h.id), secret = coalesce($4, h.secret)
FROM durable.definitions d WHERE {_OF_KEY} RETURNING d.key, h.id, h.secret
"""
_FIND = """
SELECT d.key, d.owner, d.version_id, h.secret, durable.now()
FROM durable.hooks h JOIN durable.definitions d ON d.id = ANY(ARRAY[h.definition_id])
WHERE h.id = $1 AND h.armed
"""


@dataclass(frozen=True, slots=True)
class Hook:
    """Where to send a definition's webhooks, and the secret to sign them with."""

    definition: str
    id: str
    secret: str = field(repr=False)

    @property
    def path(self) -> str:
        """The address, below wherever the host has mounted `durable.web.Hooks`."""
        return f"/hooks/{self.id}"


@dataclass(frozen=True, slots=True)
class Addressee:
    """The definition that a request is for."""

    definition: str
    owner: str
    version_id: int
    secret: str = field(repr=False)
    now: datetime


async def get(db: Database, owner: str, key: str) -> Hook | None:
    """Read the hook of exactly this owner's definition, if it is active and has that trigger."""
    rows = await db.fetch(_GET, owner, key)
    return Hook(*rows[0]) if rows else None


async def change(
    db: Database, owner: str, key: str, *, id: str | None = None, secret: str | None = None
) -> Hook | None:
    """Replace the id or the secret of what `get` would return."""
    rows = await db.fetch(_CHANGE, owner, key, id, secret)
    return Hook(*rows[0]) if rows else None


async def find(db: Database, id: str) -> Addressee | None:
    """Return the definition that listens at an id."""
    rows = await db.fetch(_FIND, id)
    return Addressee(*rows[0]) if rows else None
