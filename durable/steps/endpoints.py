"""Endpoints: where `webhook` steps may send to."""

import re
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from durable.errors import ConfigurationError

# A base64 decoder skips what it does not know, so a passphrase would become another, weaker key.
_SECRET = re.compile(r"(whsec_)?([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2,4})={0,2}")

TOPIC_PREFIX = "webhook "


@dataclass(frozen=True, slots=True)
class Endpoint:
    """What `app.endpoint` registers. A URL may hold a token, so no message quotes either part."""

    name: str
    url: str = field(repr=False)
    secret: str = field(repr=False)

    def __post_init__(self) -> None:
        if not _is_web_address(self.url):
            raise ConfigurationError(
                f'The URL of the endpoint "{self.name}" must be http:// or https:// and a host, '
                "with no spaces."
            )
        if not (isinstance(self.secret, str) and _SECRET.fullmatch(self.secret)):
            raise ConfigurationError(
                f'The secret of the endpoint "{self.name}" must be "whsec_" and a key in base64. '
                "Make one with `echo whsec_$(openssl rand -base64 32)`."
            )

    @property
    def topic(self) -> str:
        """Its topic in the outbox, so that only a worker that knows it takes its deliveries."""
        return TOPIC_PREFIX + self.name


def _is_web_address(url: object) -> bool:
    if not isinstance(url, str) or " " in url or not url.isprintable():
        return False
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
