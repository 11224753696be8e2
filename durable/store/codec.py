"""Passing payloads through the application's codec on their way into and out of the tables.

A sealed payload is `!<codec's name>:<base64>`. No JSON begins with "!", so rows from before a codec
was set stay readable beside the rest.
"""

import re
from base64 import b64decode, b64encode
from typing import Protocol, TypeVar

from durable.errors import CodecError, ConfigurationError

Text = TypeVar("Text", str, str | None)

_NAME = re.compile(r"[\w.-]{1,64}")
_REMEDY = "Give this process App(codec=...), or the `durable` command --codec MODULE:APP."


class Codec(Protocol):
    """Transforms payloads at rest, as by encrypting them. `name` is stored with each."""

    @property
    def name(self) -> str: ...
    def encode(self, data: bytes, /) -> bytes: ...
    def decode(self, data: bytes, /) -> bytes: ...


def check_codec(codec: Codec) -> Codec:
    """Raise `ConfigurationError` unless it can give back what it is given."""
    name, sample = getattr(codec, "name", None), b'"sample"'
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise ConfigurationError(f'A codec needs a `name` such as "fernet", not {name!r:.60}.')
    if codec.decode(codec.encode(sample)) != sample:
        raise ConfigurationError(f'The codec "{name}" does not decode what it encodes.')
    return codec


class Sealer:
    """One process's codec, if it has one."""

    __slots__ = ("active", "codec", "required")

    def __init__(self, codec: Codec | None) -> None:
        self.codec = codec
        self.required: str | None = None
        self.active = codec is not None
        """False if `seal` changes nothing."""

    def require(self, name: str) -> None:
        """Note that the schema's payloads go through a codec, so that none is written bare."""
        self.required, self.active = name, True

    def check(self) -> None:
        """Raise `CodecError` if this process lacks the schema's codec."""
        if self.required and (self.codec is None or self.codec.name != self.required):
            raise CodecError(f'Payloads here go through the codec "{self.required}". {_REMEDY}')

    def seal(self, text: Text) -> Text:
        """Return what is stored for encoded JSON."""
        if not self.active or text is None:
            return text
        self.check()
        assert self.codec is not None
        return f"!{self.codec.name}:{b64encode(self.codec.encode(text.encode())).decode()}"

    def seal_all(self, texts: list[Text]) -> list[Text]:
        """The same for a column of a batch."""
        return [self.seal(text) for text in texts] if self.active else texts

    def unseal(self, text: Text) -> Text:
        """Return the encoded JSON that was stored."""
        if text is None or text[0] != "!":
            return text
        name, _, data = text[1:].partition(":")
        if self.codec is None or self.codec.name != name:
            raise CodecError(f'This payload was stored through the codec "{name}". {_REMEDY}')
        try:
            return self.codec.decode(b64decode(data)).decode()
        except Exception as error:
            raise CodecError(
                f'The codec "{name}" could not decode a payload: {type(error).__name__}. '
                "If its keys were changed, it still needs the old ones."
            ) from error
