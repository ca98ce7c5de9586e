"""An erasure moves later rows up, so a list that went on from a position would miss some."""

from evaltrail.core.errors import Conflict
from evaltrail.core.store.sql import Db
from evaltrail.core.store.store import Store
from evaltrail.experiment.sql import SQL


async def read_numbering(db: Db | Store, *experiment_ids: str) -> str:
    """It differs after any erasure of their rows, and is empty before the first."""
    ((erased,),) = await db.fetch(SQL["count_erased_rows"], experiment_ids)
    return str(erased or "")


def require_numbering(now: str, then: str) -> None:
    if now != then:
        raise Conflict("rows have been erased meanwhile; start again", reason="ROWS_ERASED")
