"""Moving a service's secrets from the previous secrets key to the new one."""

import contextlib
from collections.abc import Mapping
from typing import Protocol

from evaltrail.api.v1.secrets_pb2 import ResealSecretsRequest, ResealSecretsResponse
from evaltrail.core.errors import Damaged
from evaltrail.core.poller import Poller
from evaltrail.core.rpc.calls import Call
from evaltrail.core.rpc.keyring import Keyring

_INTERVAL_SECONDS = 10


class Keeper(Protocol):
    """Has secrets, each sealed for the id of what it belongs to."""

    async def sealed(self) -> Mapping[str, bytes]: ...

    async def reseal(self, id_: str) -> None: ...


class Resealing:
    def __init__(self, keyring: Keyring) -> None:
        self._keyring = keyring
        self._secrets = keyring.secrets
        self.keepers: list[Keeper] = []
        # A write that was under way at the switch may store the previous key's seal after it.
        self.polling = Poller("the secrets", self._reseal_all, _INTERVAL_SECONDS)

    async def _reseal_all(self) -> None:
        # Never towards the previous key, or a replica that lags would undo the others' work.
        if not (self._secrets.has_previous and self._secrets.is_newest_in_use):
            return
        for keeper in self.keepers:
            for id_, sealed in (await keeper.sealed()).items():
                if self._secrets.resealed(id_, sealed):
                    with contextlib.suppress(Damaged):
                        await keeper.reseal(id_)

    async def reseal_secrets(
        self, _call: Call, _request: ResealSecretsRequest
    ) -> ResealSecretsResponse:
        await self._keyring.following.refresh()
        await self._reseal_all()
        response = ResealSecretsResponse()
        for keeper in self.keepers:
            for id_, sealed in (await keeper.sealed()).items():
                if self._secrets.is_current(id_, sealed):
                    response.current_count += 1
                elif self._secrets.resealed(id_, sealed):
                    response.remaining_ids.append(id_)
                else:
                    response.unreadable_ids.append(id_)
        return response
