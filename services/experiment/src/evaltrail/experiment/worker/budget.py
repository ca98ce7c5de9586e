"""Keeping an attempt within what it may spend."""

import asyncio


class Budget:
    """A row is begun only if it, and each one under way, could cost as much as the dearest yet."""

    def __init__(self, dollars: float, mean_so_far: float) -> None:
        self._left = dollars
        self._dearest = mean_so_far
        self._has_seen_a_row = False
        self._under_way = 0
        self._settled = asyncio.Event()

    async def admit(self) -> bool:
        while True:
            fits = self._left > 0 and (self._under_way + 1) * self._dearest <= self._left
            if fits and (self._has_seen_a_row or not self._under_way):
                self._under_way += 1
                return True
            if not self._under_way:
                return False
            self._settled.clear()
            await self._settled.wait()

    def settle(self, cost: float, *, is_typical: bool) -> None:
        """A row that failed, or was reused, tells nothing of what the next will cost."""
        self._left -= cost
        self._dearest = max(self._dearest, cost)
        self._has_seen_a_row |= is_typical
        self._under_way -= 1
        self._settled.set()
