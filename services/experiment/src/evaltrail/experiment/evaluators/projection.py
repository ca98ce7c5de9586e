"""Evaluator events in, rows of `evaluators` out."""

from google.protobuf.message import Message

from evaltrail.core.store.projection import Change, Projection, unknown_event
from evaltrail.core.store.sql import Db
from evaltrail.events.v1 import experiment_pb2 as events
from evaltrail.experiment.shelf import EVALUATOR
from evaltrail.experiment.sql import SQL


async def apply(db: Db, change: Change) -> None:
    match change.event:
        case events.EvaluatorSaved(evaluator_id=id_, name=name, version=version):
            await db.execute(
                SQL["save_evaluator"],
                *(id_, change.entity_id, name, version, change.details, change.time),
            )
        case events.EvaluatorDeleted(evaluator_id=id_):
            await db.execute(SQL["delete_evaluator"], id_)
        case event:
            raise unknown_event(event)


def describe(event: Message) -> str:
    match event:
        case events.EvaluatorSaved(name=name, version=version):
            return f'Saved version {version} of evaluator "{name}"'
        case events.EvaluatorDeleted(name=name):
            return f'Deleted evaluator "{name}"'
    raise unknown_event(event)


EVALUATORS = Projection(EVALUATOR.kind, apply, describe, SQL["forget_evaluators"])
