"""A schedule's webhook: what makes it valid, and how it is kept. No I/O."""

import base64
import secrets

from evaltrail.core.errors import Invalid
from evaltrail.core.limits import check_text
from evaltrail.core.outbound import is_web_address
from evaltrail.core.secrets_keys import SecretsKeys
from evaltrail.events.v1.scheduler_pb2 import Webhook

_PREFIX = "whsec_"


def new_secret() -> str:
    return _PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()


def check(webhook: Webhook) -> None:
    check_text("webhookUrl", webhook.url)
    if not is_web_address(webhook.url):
        raise Invalid('"webhookUrl" must be an http or https address')
    try:
        size = len(base64.b64decode(webhook.secret.removeprefix(_PREFIX), validate=True))
    except ValueError:
        size = 0
    if not 24 <= size <= 64:
        raise Invalid(f'"webhookSecret" must be {_PREFIX} and 24 to 64 bytes in base64')


class Vault:
    def __init__(self, keys: SecretsKeys) -> None:
        self._keys = keys

    def seal(self, schedule_id: str, webhook: Webhook) -> bytes:
        return self._keys.seal(schedule_id, webhook.SerializeToString())

    def open(self, schedule_id: str, sealed: bytes) -> Webhook | None:
        """None if there is none, or if it was saved under another secrets key."""
        plain = self._keys.open(schedule_id, sealed)
        return None if plain is None else Webhook.FromString(plain)
