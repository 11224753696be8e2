"""The private PostgreSQL that the URL `local` names."""

from durable.store.local.database import LocalDatabase, LocalStatus

__all__ = ["LocalDatabase", "LocalStatus"]
