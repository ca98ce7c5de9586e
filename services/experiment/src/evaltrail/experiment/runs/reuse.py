"""Finding outputs that an earlier run has paid for."""

from collections.abc import Sequence

from evaltrail.api.v1.experiment_pb2 import Row
from evaltrail.api.v1.run_pb2 import Run
from evaltrail.core import jsontext
from evaltrail.core.errors import TooLarge
from evaltrail.core.store.sql import Db
from evaltrail.experiment.prompts.questions import Questions
from evaltrail.experiment.rows.domain import output_of
from evaltrail.experiment.rows.table import own_row_of
from evaltrail.experiment.sql import SQL

CONSIDERED_RUNS_MAX = 200
SOURCES_MAX = 20


def _asks_alike(run: Run) -> tuple[object, ...]:
    prompt = run.prompt
    return run.model, jsontext.canonical(run.parameters), prompt.template, prompt.messages


class Reuse:
    def __init__(self, db: Db, run: Run, provider: int, sources: dict[str, Run]) -> None:
        self._db = db
        self._questions = Questions(run, provider)
        self._sources = {id_: Questions(each, provider) for id_, each in sources.items()}

    @classmethod
    async def among_earlier_runs(cls, db: Db, run: Run) -> "Reuse":
        found = await db.fetch(
            SQL["list_earlier_runs"],
            run.dataset_id,
            run.number,
            run.connection_id,
            CONSIDERED_RUNS_MAX,
        )
        earlier = ((row["id"], Run.FromString(row["details"])) for row in found)
        alike = [(id_, each) for id_, each in earlier if _asks_alike(each) == _asks_alike(run)]
        return cls(db, run, found[0]["provider"] if found else 0, dict(alike[:SOURCES_MAX]))

    async def fill(self, rows: Sequence[Row]) -> None:
        """Each row gets the newest output for the very same question and repetition, if any."""
        wanting = {row.id: row for row in rows}
        for source_id, questions in self._sources.items():
            if not wanting:
                return
            for old in map(
                own_row_of, await self._db.fetch(SQL["find_rows"], source_id, list(wanting))
            ):
                if old.output and self._is_same(questions, old, wanting[old.id]):
                    old.reused_from = old.reused_from or source_id
                    wanting.pop(old.id).MergeFrom(output_of(old))

    def _is_same(self, questions: Questions, old: Row, new: Row) -> bool:
        try:
            return questions.content(old) == self._questions.content(new)
        except TooLarge:
            return False
