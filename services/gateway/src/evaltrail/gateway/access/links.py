"""Links that sign a browser in with a key, once."""

import contextlib
import secrets
from hashlib import sha256

from nats.aio.client import Client
from nats.js import errors
from nats.js.kv import KeyValue

from evaltrail.core.errors import Forbidden

LINK_SECONDS = 3600


class Links:
    def __init__(self, nats: Client, replicas: int) -> None:
        self._jetstream = nats.jetstream()
        self._replicas = replicas

    async def _bucket(self) -> KeyValue:
        return await self._jetstream.create_key_value(
            bucket="evaltrail-sign-in", ttl=LINK_SECONDS, replicas=self._replicas
        )

    async def new_token(self, key_id: str) -> str:
        token = secrets.token_urlsafe(24)
        await (await self._bucket()).put(_digest(token), key_id.encode())
        return token

    async def redeem(self, token: str) -> str:
        """The id of the link's key, for only the first to ask."""
        bucket = await self._bucket()
        with contextlib.suppress(errors.KeyNotFoundError, errors.BadRequestError):
            found = await bucket.get(_digest(token))
            await bucket.delete(_digest(token), last=found.revision)
            return (found.value or b"").decode(errors="replace")
        raise Forbidden("this link has been used, or has expired")


def _digest(token: str) -> str:
    return sha256(token.encode()).hexdigest()
