"""Delivering alerts, signed as Standard Webhooks describes."""

from datetime import UTC, datetime, timedelta
from http import HTTPStatus

import aiohttp
import standardwebhooks
from asyncpg import Record
from prometheus_client import Counter

from evaltrail.api.v1.scheduler_pb2 import Alert
from evaltrail.core import outbound
from evaltrail.core.store.commands import Turn
from evaltrail.core.times import timestamp
from evaltrail.events.v1 import scheduler_pb2 as events
from evaltrail.scheduler.sql import SQL
from evaltrail.scheduler.stored import Decision, Schedules, details_of
from evaltrail.scheduler.webhooks import Vault

ANSWER_SECONDS_MAX = 15
# Together about a day.
RETRY_SECONDS = (1, 5, 30, 120, 600, 1800, 3600, 7200, 18_000, 54_000)

ABANDONED = Counter("evaltrail_alerts_abandoned", "Alerts that were given up")


class Undelivered(Exception):
    def __init__(self, why: str, *, is_final: bool = False, wait_seconds: float = 0) -> None:
        super().__init__(why)
        self.is_final = is_final
        self.wait_seconds = wait_seconds


class Alerts:
    def __init__(self, schedules: Schedules, vault: Vault, session: aiohttp.ClientSession) -> None:
        self._schedules = schedules
        self._vault = vault
        self._session = session

    async def send(self, schedule_id: str, number: int) -> None:
        async def claim(turn: Turn, _row: Record) -> Decision | None:
            (firing,) = await turn.db.fetch(SQL["find_firing"], schedule_id, number)
            if firing["alert_due_at"] is None or firing["alert_due_at"] > turn.time:
                return None  # Another replica got here first.
            retry_at = turn.time + timedelta(seconds=2 * ANSWER_SECONDS_MAX)
            return Decision(events.AlertAttempted(number=number, retry_at=timestamp(retry_at)))

        if not await self._schedules.decide(schedule_id, claim):
            return
        row = await self._schedules.row("find_schedule", schedule_id)
        firing = await self._schedules.row("find_firing", schedule_id, number)
        if row is None or firing is None:
            return
        outcome = Decision(events.AlertDelivered(number=number))
        try:
            await self._post(row, firing)
        except Undelivered as failure:
            failed = events.AlertFailed(number=number)
            waits = () if failure.is_final else RETRY_SECONDS[firing["alert_attempts"] - 1 :]
            if waits:
                seconds = max(waits[0], min(failure.wait_seconds, RETRY_SECONDS[-1]))
                failed.retry_at.FromDatetime(datetime.now(UTC) + timedelta(seconds=seconds))
            else:
                ABANDONED.inc()
            outcome = Decision(failed, Alert(error=str(failure)))

        async def note(_turn: Turn, _row: Record) -> Decision:
            return outcome

        await self._schedules.decide(schedule_id, note)

    async def _post(self, row: Record, firing: Record) -> None:
        webhook = self._vault.open(row["id"], details_of(row).sealed_webhook)
        if webhook is None:
            why = "the webhook has been removed, or was saved under another EVALTRAIL_SECRETS_KEY"
            raise Undelivered(why, is_final=True)
        body = events.Conclusion.FromString(firing["conclusion"]).alert
        id_, now = f"{row['id']}_{firing['number']}", datetime.now(UTC)
        headers = {
            "content-type": "application/json",
            "webhook-id": id_,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": standardwebhooks.Webhook(webhook.secret).sign(
                id_, now, body.decode()
            ),
        }
        timeout = outbound.timeout(ANSWER_SECONDS_MAX)
        # Viewers read these errors, and the address is a secret, so nothing is quoted in them.
        try:
            async with self._session.post(
                webhook.url, data=body, headers=headers, allow_redirects=False, timeout=timeout
            ) as response:
                status, wait = response.status, outbound.retry_after(response.headers)
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            raise Undelivered(f"the webhook did not answer ({type(error).__name__})") from None
        if not HTTPStatus.OK <= status < HTTPStatus.MULTIPLE_CHOICES:
            raise Undelivered(
                f"the webhook answered {status}",
                is_final=status == HTTPStatus.GONE,
                wait_seconds=wait or 0,
            )
