"""The mark that a restore keeps in NATS until it is done. No service runs while it is there."""

from collections.abc import Coroutine
from typing import Any

from nats.aio.client import Client

from evaltrail.core.errors import Fatal
from evaltrail.core.log.streams import Entity, Stream

_NOTICE = "evaltrail.all.restoring"


class RestoreMark(Stream):
    """A stream. It holds a message once the restore has begun to replace the other streams."""

    def __init__(self, client: Client) -> None:
        super().__init__(client, "all", "restore")

    async def has_begun(self) -> bool:
        return await self.exists() and await self.head() > 0

    async def begin(self) -> None:
        await self.publish(Entity("begun", "all"), b"")

    async def stop_services(self) -> None:
        await self._client.publish(_NOTICE)

    async def give_way(self) -> Coroutine[Any, Any, None]:
        """Raises `Fatal` if the mark is there. Returns work that does so when a restore starts."""
        notices = await self._client.subscribe(_NOTICE)
        if await self.exists():
            raise Fatal(
                "a restore is under way, or was interrupted."
                " Wait for it to end, or run `evaltrail restore` again"
            )

        async def watch() -> None:
            await notices.next_msg(timeout=None)
            raise Fatal("stopping for a restore; start again once it has ended")

        return watch()
