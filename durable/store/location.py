"""Where the engine's tables are: a database URL and a schema."""

import os
import re
from dataclasses import dataclass, field
from urllib.parse import parse_qs, unquote_plus, urlsplit

from durable.errors import ConfigurationError

LOCAL = "local"
_SCHEMA = re.compile(r"(?!pg_)[A-Za-z_][A-Za-z0-9_-]{0,62}")
_EXAMPLE = "postgresql://user:password@host/database"

# libpq and SQLAlchemy act on these themselves. asyncpg would pass them on, and the server refuse.
_FOR_OTHER_DRIVERS = re.compile(
    r"(connect_timeout|keepalives(_idle|_interval|_count)?|fallback_application_name"
    r"|prepared_statement_cache_size)=.*|(channel_binding|gssencmode)=(disable|prefer)"
)
_CERTIFICATE_FILES = ("sslrootcert", "sslcert", "sslkey", "sslcrl")


@dataclass(frozen=True, slots=True)
class Location:
    """A checked URL and schema. The URL may be `local`."""

    url: str = field(repr=False)
    schema: str

    def servers(self) -> list[str]:
        """Return a URL for each of the hosts that it lists."""
        if not (found := re.fullmatch(r"(\w+://(?:[^/?]*@)?)([^/?@]*)([^@]*)", self.url)):
            return [self.url]
        return [f"{found[1]}{host}{found[3]}" for host in found[2].split(",")]

    def __str__(self) -> str:
        """Name the database for a message, with no credentials."""
        if self.url == LOCAL:
            return "the local database"
        # Cut at the last "@" of the whole URL: an unescaped "/" or "?" in a password would
        # otherwise make a parser take part of it for the host.
        address, option, _ = self.url.partition("://")[2].partition("password=")
        if option and "?" not in address:  # Those letters are part of the password itself.
            address = self.url
        parts = urlsplit("//" + address.rpartition("@")[2])
        host = parts.netloc or parse_qs(parts.query).get("host", ["localhost"])[0]
        return f"PostgreSQL at {host}{parts.path}"


def locate(url: str | None, schema: str) -> Location:
    """Check a URL, or `DURABLE_DATABASE_URL` in its place, and a schema name."""
    if not isinstance(url, str | None):
        raise ConfigurationError(f"The database URL must be text, not {type(url).__name__}.")
    url = (url or os.environ.get("DURABLE_DATABASE_URL", "")).strip()
    if not url:
        raise ConfigurationError(
            f"No database is set. Pass a URL such as {_EXAMPLE}, or set DURABLE_DATABASE_URL. "
            'For development, the URL "local" names a private PostgreSQL that is managed for you.'
        )
    # SQLAlchemy's form names a driver, and applications often keep their URL that way.
    url = re.sub(r"^(postgres(?:ql)?)\+\w+://", r"\1://", url)
    if url != LOCAL and not url.startswith(("postgresql://", "postgres://")):
        raise ConfigurationError(f'The database URL must look like {_EXAMPLE}, or be "local".')
    if not _SCHEMA.fullmatch(schema):
        raise ConfigurationError(
            f"The schema name {schema!r} must be at most 63 letters, digits, hyphens and "
            "underscores, and start with a letter or an underscore, but not with pg_."
        )
    address, _, query = url.partition("?")
    options = [_for_asyncpg(o) for o in query.split("&") if not _FOR_OTHER_DRIVERS.fullmatch(o)]
    return Location(f"{address}?{'&'.join(options)}" if any(options) else address, schema)


def _for_asyncpg(option: str) -> str:
    name, _, value = option.partition("=")
    if option in ("channel_binding=require", "gssencmode=require"):
        raise ConfigurationError(
            f"The database URL has {option}, which asyncpg cannot do. Leave that out, and use "
            "sslmode=verify-full to be sure of the server."
        )
    # The driver's error for a missing file is the same as for a server that is down.
    if name in _CERTIFICATE_FILES and value and not os.access(unquote_plus(value), os.R_OK):
        raise ConfigurationError(f"The {name} of the database URL must be a file that can be read.")
    if name == "ssl":  # SQLAlchemy gives it a mode, and libpq takes "true".
        return f"sslmode={'require' if value == 'true' else value}"
    return option
