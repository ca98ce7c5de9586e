"""Answering a request with an idempotency key as it was first answered."""

import hmac

from google.protobuf.any_pb2 import Any
from google.protobuf.message import Message

from evaltrail.core.errors import Conflict, Damaged
from evaltrail.core.log.content import Content, Records
from evaltrail.core.log.journal import unpack
from evaltrail.core.log.streams import Entity
from evaltrail.core.sealing import derive, seal, unseal
from evaltrail.core.store.sql import SQL, Db
from evaltrail.events.v1.envelope_pb2 import Receipt


class Idempotency:
    """A response can hold a secret, such as a new key, so only its caller can open it."""

    def __init__(self, api_key: str, method: str, key: str) -> None:
        secret = derive(api_key, f"{method} {key}")
        self.seed = derive(secret, "seed")
        self._receipt_key = derive(secret, "receipt")
        self._response_key = derive(secret, "response")
        self._fingerprint = hmac.new(derive(secret, "request"), digestmod="sha256")

    def cover(self, part: Message | bytes) -> None:
        """Count this as part of the request, which a repeat must match."""
        data = part.SerializeToString(deterministic=True) if isinstance(part, Message) else part
        self._fingerprint.update(data)

    async def first_response(self, db: Db, content: Content) -> Message | None:
        stored = await db.fetchval(SQL["find_receipt"], self._receipt_key)
        if stored is None:
            return None
        receipt = Receipt.FromString(stored)
        if receipt.request_fingerprint != self._fingerprint.digest():
            raise Conflict(
                "this idempotency key was used for a different request; send a new key",
                reason="IDEMPOTENCY_KEY_REUSED",
            )
        try:
            sealed = await content.read_one(receipt.response)
        except Damaged:  # An erasure takes the answers that could quote what it erased.
            raise Conflict(
                "this request has been carried out, but its answer is no longer kept",
                reason="ANSWER_ERASED",
            ) from None
        return unpack(Any.FromString(unseal(self._response_key, sealed)))

    async def receipt(self, content: Content, entity: Entity, response: Message) -> Receipt:
        packed = Any()
        packed.Pack(response)
        sealed = seal(self._response_key, packed.SerializeToString())
        return Receipt(
            key=self._receipt_key,
            request_fingerprint=self._fingerprint.digest(),
            response=await content.write(entity, Records([sealed])),
        )
