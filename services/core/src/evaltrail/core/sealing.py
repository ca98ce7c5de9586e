"""Deriving keys from a secret, and encrypting with them."""

import hmac
import os

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

_NONCE_BYTES = 12


def derive(secret: str | bytes, purpose: str) -> bytes:
    key = secret.encode() if isinstance(secret, str) else secret
    return hmac.digest(key, purpose.encode(), "sha256")


def seal(key: bytes, plain: bytes) -> bytes:
    nonce = os.urandom(_NONCE_BYTES)
    return nonce + AESGCM(key).encrypt(nonce, plain, None)


def unseal(key: bytes, sealed: bytes) -> bytes:
    """Raises `cryptography.exceptions.InvalidTag` if another key sealed it."""
    return AESGCM(key).decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], None)


def fingerprint(secrets_key: str) -> str:
    """Tells one secrets key from another, and is safe to store and to show."""
    return derive(secrets_key, "fingerprint").hex()[:16]


def service_key_of(secrets_key: str) -> str:
    """The key with which Evaltrail's own processes call each other."""
    return derive(secrets_key, "service key").hex()
