"""The work queue. It only delivers: all that it holds can be derived from the runs' states."""

import contextlib

from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.errors import NoRespondersError
from nats.js.api import DiscardPolicy, RetentionPolicy, StreamConfig
from nats.js.errors import ServiceUnavailableError

from evaltrail.api.v1.work_pb2 import Slice
from evaltrail.core.log.streams import add_or_update, once_formed

STREAM = "evaltrail-experiment-work"
SUBJECTS = "evaltrail.experiment.work.*.*"
_ROLL_CALL = "evaltrail.experiment.workers"
_ROLL_CALL_SECONDS = 2


class WorkQueue:
    def __init__(self, client: Client, replicas: int) -> None:
        self._client = client
        self.jetstream = client.jetstream()
        self._replicas = replicas

    @once_formed
    async def create(self) -> None:
        await add_or_update(
            self.jetstream,
            StreamConfig(
                name=STREAM,
                subjects=[SUBJECTS],
                retention=RetentionPolicy.WORK_QUEUE,
                max_msgs_per_subject=1,
                discard=DiscardPolicy.NEW,
                discard_new_per_subject=True,
                num_replicas=self._replicas,
            ),
        )

    async def offer(self, slice_: Slice) -> None:
        """Does nothing if the slice is already waiting or being worked on."""
        subject = SUBJECTS.replace("*.*", f"{slice_.run_id}.{slice_.index}")
        with contextlib.suppress(ServiceUnavailableError):  # How NATS refuses the second message.
            await self.jetstream.publish(subject, slice_.SerializeToString())

    async def answer_roll_calls(self) -> None:
        async def answer(message: Msg) -> None:
            await message.respond(b"")

        await self._client.subscribe(_ROLL_CALL, cb=answer)

    async def has_workers(self) -> bool:
        try:
            await self._client.request(_ROLL_CALL, timeout=_ROLL_CALL_SECONDS)
        except (NoRespondersError, TimeoutError):
            return False
        return True
