"""Keeping an attempt within what it may spend."""

import asyncio

# The rows under way may turn out this many times dearer than any so far, and still fit.
_MARGIN = 4
# Stands for the prompt and the answer, so that short inputs count as about equal.
_OTHER_BYTES = 1000


class Budget:
    """A row is expected to cost as much as the dearest so far, and more if its input is larger."""

    def __init__(self, dollars: float, mean_so_far: float) -> None:
        self._left = dollars
        self._mean_so_far = mean_so_far
        self._dearest = 0.0
        self._largest = 0
        self._seen = 0
        self._under_way: list[int] = []
        self._settled = asyncio.Event()

    def _expected(self, size: int) -> float:
        return self._dearest * max(1, (size + _OTHER_BYTES) / (self._largest + _OTHER_BYTES))

    async def admit(self, size: int, *, generates: bool) -> bool:
        while True:
            own = self._mean_so_far if generates and not self._seen else self._expected(size)
            reserved = _MARGIN * sum(map(self._expected, self._under_way))
            # Each row that has been seen vouches for one more under way.
            has_room = len(self._under_way) < max(1, self._seen)
            if has_room and self._left > 0 and own + reserved <= self._left:
                self._under_way.append(size)
                return True
            if not self._under_way:
                return False
            self._settled.clear()
            await self._settled.wait()

    def settle(self, size: int, cost: float, *, is_typical: bool) -> None:
        """A row that failed tells nothing of what the next will cost."""
        self._left -= cost
        self._dearest = max(self._dearest, cost)
        if is_typical:
            self._seen, self._largest = self._seen + 1, max(self._largest, size)
        self._under_way.remove(size)
        self._settled.set()
