"""An erasure of rows, in the tables and in the events before it. The two must agree."""

from collections.abc import Iterable

from google.protobuf.message import Message

from evaltrail.api.v1.experiment_pb2 import Feedback, Row
from evaltrail.core.quotes import QUOTE, without_quote
from evaltrail.core.store.erasing import Aliases, Edits, Plan
from evaltrail.core.store.projection import Change
from evaltrail.core.store.sql import Db
from evaltrail.events.v1 import experiment_pb2 as events
from evaltrail.events.v1.envelope_pb2 import Entry, Positions
from evaltrail.experiment.sql import SQL


async def erase_rows(db: Db, change: Change) -> None:
    id_, positions = change.entity_id, list(Positions.FromString(change.details).positions)
    await db.execute(SQL["erase_rows"], id_, positions, change.revision)
    await db.execute(SQL["close_gaps"], id_, positions)
    await db.execute(SQL["cut_quotes"], id_, QUOTE)


def plan_for(row_ids: Iterable[str]) -> Plan:
    aliases = Aliases(row_ids)

    def awaited(record: bytes) -> bytes:
        old = events.AwaitedScores.FromString(record)
        new = events.AwaitedScores(names={aliases[id_]: each for id_, each in old.names.items()})
        return record if new == old else new.SerializeToString()

    def failure(record: bytes) -> bytes:
        error = without_quote(events.RunFailure.FromString(record).error)
        return events.RunFailure(error=error).SerializeToString()

    edits = {
        events.RowsWritten: Edits(records=aliases.tombstones(Row)),
        events.ResultsRecorded: Edits(details=awaited, records=aliases.tombstones(Row)),
        events.FeedbackAdded: Edits(records=aliases.tombstones(Feedback)),
        events.RunEnded: Edits(details=failure),
    }

    def plan(event: Message, _entry: Entry) -> Edits | None:
        return edits.get(type(event))

    return plan
