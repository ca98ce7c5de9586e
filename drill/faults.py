"""Which faults a seed gives, and striking with them."""

import asyncio
import random
import signal
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Literal, NamedTuple

from nats.aio.client import Client

from drill.cluster import REPLICAS, STALL_SECONDS, Cluster, replicas_of, send
from drill.watching import leader_of, next_append
from evaltrail.core.rpc.peers import JOURNAL_HOSTS
from evaltrail.experiment.worker.consumer import SILENCE_SECONDS_MAX

Kind = Literal["kill", "pause", "stall", "wipe"]

LEADER = "nats leader"
TARGETS = (LEADER, *REPLICAS)
KINDS: tuple[Kind, ...] = ("kill", "pause", "stall", "wipe")
TOGETHER_MAX = 6
# NATS's followers call an election after 4 to 9 seconds of silence.
_ELECTION_SECONDS_MAX = 9


class Fault(NamedTuple):
    kind: Kind
    target: str
    # The process, or for a leader the service whose journal it leads.
    which: str
    delay_seconds: float = 0
    seconds: float = 0

    @property
    def journal(self) -> str:
        """It strikes between an append to this and its commit, where it can do most harm."""
        if self.target == LEADER:
            return self.which
        return self.target if self.target in JOURNAL_HOSTS else "experiment"

    def __str__(self) -> str:
        victim = f"the leader of {self.which}'s journal" if self.target == LEADER else self.which
        return f"{self.kind} {victim}" + (f" for {self.seconds:.1f} s" if self.seconds else "")


Round = Sequence[Fault]


def _fault(chance: random.Random, kind: Kind, target: str) -> Fault:
    which = chance.choice(JOURNAL_HOSTS if target == LEADER else replicas_of(target))
    seconds = chance.uniform(0.5, 2) if kind in ("pause", "stall") else 0
    if kind == "stall":  # Until the others have given it up.
        is_nats = target in (LEADER, "nats")
        seconds += _ELECTION_SECONDS_MAX if is_nats else max(STALL_SECONDS, SILENCE_SECONDS_MAX)
    return Fault(kind, target, which, chance.random(), seconds)


def _dealt(chance: random.Random) -> Iterator[Fault]:
    """As from a pack of cards, so that each kind of fault comes before any comes again."""
    pack = [(k, t) for k in KINDS for t in TARGETS if k != "wipe" or t == "postgres"]
    while True:
        for kind, target in chance.sample(pack, len(pack)):
            yield _fault(chance, kind, target)


def plan(seed: int, count: int) -> list[Round]:
    """The faults of a round overlap."""
    chance, rounds = random.Random(seed), list[Round]()
    faults = islice(_dealt(chance), count)
    while together := list(islice(faults, chance.randint(1, TOGETHER_MAX))):
        rounds.append(together)
    return rounds


async def strike(cluster: Cluster, nats: Client, faults: Round) -> None:
    # Beforehand, since the round's first fault may leave no leader to find.
    victims = [
        await leader_of(nats, fault.which) if fault.target == LEADER else fault.which
        for fault in faults
    ]
    turns = {victim: asyncio.Lock() for victim in victims}

    async def one(fault: Fault, victim: str) -> None:
        await asyncio.sleep(fault.delay_seconds)
        async with turns[victim]:
            await next_append(nats, fault.journal)
            if fault.kind == "kill":
                await cluster.kill(victim)
            elif fault.kind == "wipe":
                await cluster.wipe_database()
            else:
                frozen = await cluster.freeze(victim)
                try:
                    await asyncio.sleep(fault.seconds)
                finally:
                    send(frozen, signal.SIGCONT)

    async with asyncio.TaskGroup() as striking:
        for fault, victim in zip(faults, victims, strict=True):
            striking.create_task(one(fault, victim))
