"""Encryption at rest. It needs `pip install cryptography`."""

from cryptography.fernet import Fernet, MultiFernet


class FernetCodec:
    """Encrypts with the first key, and decrypts with any, so that keys can be rotated."""

    name = "fernet"

    def __init__(self, *keys: str | bytes) -> None:
        self._keys = MultiFernet([Fernet(key) for key in keys])

    def encode(self, data: bytes) -> bytes:
        return self._keys.encrypt(data)

    def decode(self, data: bytes) -> bytes:
        return self._keys.decrypt(data)
