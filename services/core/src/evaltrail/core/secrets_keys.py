"""The secrets keys that a process holds. The log says which of them is in use.

So replicas that have been given a new key go on using the old one, which all the others know,
until one event switches them together.
"""

import contextlib

from cryptography.exceptions import InvalidTag

from evaltrail.core.errors import Fatal
from evaltrail.core.sealing import derive, fingerprint, seal, service_key_of, unseal
from evaltrail.core.settings import Settings
from evaltrail.events.v1.access_pb2 import SecretsKeyAdopted

_RECEIPTS = "receipt secret"


class SecretsKeys:
    def __init__(self, settings: Settings) -> None:
        self._newest = settings.secrets_key
        self._held = {
            fingerprint(key): key for key in (settings.previous_secrets_key, self._newest) if key
        }
        self.newest_fingerprint = fingerprint(self._newest)
        self._lost = settings.lost_secrets_key
        self.service_keys = [service_key_of(key) for key in self._held.values()]
        self.follow(SecretsKeyAdopted())

    def follow(self, adopted: SecretsKeyAdopted) -> None:
        self.adopted = adopted
        unrecorded = self._newest if adopted.fingerprint else next(iter(self._held.values()))
        self._in_use = self._held.get(adopted.fingerprint, unrecorded)
        self.service_key = service_key_of(self._in_use)
        carried = self.open(_RECEIPTS, adopted.sealed_receipt_secret)
        self.receipt_secret = carried.decode() if carried else self.service_key

    def require_right(self) -> None:
        wanted = self.adopted.fingerprint
        if wanted not in ("", self._lost, *self._held):
            raise Fatal(
                f"this data's secrets key has the fingerprint {wanted}, but the one given"
                f" (EVALTRAIL_SECRETS_KEY, or secrets.key) has {self.newest_fingerprint}. Give"
                " the right one; during a rotation, as EVALTRAIL_PREVIOUS_SECRETS_KEY. If it is"
                f" lost, set EVALTRAIL_LOST_SECRETS_KEY={wanted} and enter the connections' and"
                " webhooks' secrets again"
            )

    @property
    def has_previous(self) -> bool:
        return len(self._held) > 1

    @property
    def is_newest_in_use(self) -> bool:
        return self._in_use == self._newest

    def adoption(self, *, rotating: bool) -> SecretsKeyAdopted | None:
        """What the log must be told, if anything."""
        key, before = self._newest if rotating else self._in_use, self.adopted.fingerprint
        if fingerprint(key) == before:
            return None
        return SecretsKeyAdopted(
            fingerprint=fingerprint(key),
            sealed_receipt_secret=seal(derive(key, _RECEIPTS), self.receipt_secret.encode()),
            replaces=before,
            was_lost=before not in ("", *self._held),
        )

    def seal(self, purpose: str, plain: bytes) -> bytes:
        return seal(derive(self._in_use, purpose), plain)

    def open(self, purpose: str, sealed: bytes) -> bytes | None:
        """None unless one of the keys sealed it."""
        for key in self._held.values():
            if (plain := _open(key, purpose, sealed)) is not None:
                return plain
        return None

    def is_current(self, purpose: str, sealed: bytes) -> bool:
        return _open(self._in_use, purpose, sealed) is not None

    def resealed(self, purpose: str, sealed: bytes) -> bytes | None:
        """None if it needs no new seal, or cannot be opened."""
        plain = None if self.is_current(purpose, sealed) else self.open(purpose, sealed)
        return None if plain is None else self.seal(purpose, plain)


def _open(key: str, purpose: str, sealed: bytes) -> bytes | None:
    with contextlib.suppress(InvalidTag):
        return unseal(derive(key, purpose), sealed) if sealed else None
    return None
