"""Catalog events in, rows of `experiments` and `runs` out."""

from google.protobuf.message import Message

from evaltrail.api.v1.experiment_pb2 import SOURCE_API, SOURCE_RUN
from evaltrail.api.v1.run_pb2 import Run
from evaltrail.core.store.projection import Change, Projection, unknown_event
from evaltrail.core.store.sql import Db
from evaltrail.core.times import moment_in
from evaltrail.core.wording import counted
from evaltrail.events.v1 import experiment_pb2 as events
from evaltrail.experiment.catalog.domain import branch_of
from evaltrail.experiment.sql import SQL


async def apply(db: Db, change: Change) -> None:
    details = events.ExperimentDetails.FromString(change.details)

    async def add_experiment(created: events.ExperimentCreated, source: int) -> None:
        await db.execute(
            SQL["add_experiment"],
            created.experiment_id,
            change.entity_id,
            created.name,
            source,
            created.dataset_id or None,
            created.dataset_version if created.HasField("dataset_version") else None,
            created.base_experiment_id or None,
            branch_of(details.experiment),
            details.experiment.SerializeToString(),
            change.time,
            details.experiment.external_id or None,
        )

    match change.event:
        case events.ExperimentCreated() as created:
            await add_experiment(created, SOURCE_API)
        case events.RunCreated() as run:
            await add_experiment(run.experiment, SOURCE_RUN)
            await db.execute(
                SQL["add_run"],
                run.experiment.experiment_id,
                run.experiment.dataset_id,
                run.number,
                run.connection_id,
                run.item_count,
                run.slice_count,
                details.run.SerializeToString(),
                run.schedule_id or None,
            )
        case events.ExperimentUpdated(experiment_id=id_, name=name, base_experiment_id=base_id):
            stored = details.experiment.SerializeToString()
            await db.execute(SQL["update_experiment"], id_, name, base_id or None, stored)
        case events.ExperimentDeleted(experiment_id=id_):
            erase_at = moment_in(change.event, "erase_at")
            await db.execute(SQL["set_deleted_at"], id_, change.time, erase_at)
        case events.ExperimentErased():
            ids = [each.target.id for each in change.entries]
            await db.execute(SQL["erase_experiments"], ids, change.time)
        case events.ExperimentUndeleted(experiment_id=id_):
            await db.execute(SQL["set_deleted_at"], id_, None, None)
        case event:
            raise unknown_event(event)


def describe(event: Message) -> str:
    match event:
        case events.ExperimentCreated(name=name):
            return f'Created experiment "{name}"'
        case events.ExperimentUpdated(name=name):
            return f'Changed the settings of "{name}"'
        case events.ExperimentDeleted(name=name, has_expired=has_expired):
            why = ", which had outlived its project's retention" if has_expired else ""
            return f'Deleted experiment "{name}"{why}'
        case events.ExperimentErased(name=name):
            return f'Erased experiment "{name}"'
        case events.ExperimentUndeleted(name=name):
            return f'Brought back experiment "{name}"'
        case events.RunCreated(experiment=run):
            return (
                f'Started run "{run.name}" on {counted(event.item_count, "item")}'
                f" of version {run.dataset_version} of {run.dataset_id}"
            )
    raise unknown_event(event)


CATALOG = Projection(
    "experiments", apply, describe, SQL["forget_catalog"], with_maps={"runs.details": Run}
)
