"""Prompt events in, rows of `prompts` out."""

from google.protobuf.message import Message

from evaltrail.core.store.projection import Change, Projection, unknown_event
from evaltrail.core.store.sql import Db
from evaltrail.events.v1 import experiment_pb2 as events
from evaltrail.experiment.shelf import PROMPT
from evaltrail.experiment.sql import SQL


async def apply(db: Db, change: Change) -> None:
    match event := change.event:
        case events.PromptSaved() | events.PromptLabelled():
            version = (change.entity_id, event.name, event.version)
            if isinstance(event, events.PromptSaved):
                await db.execute(
                    SQL["add_prompt"], event.prompt_id, *version, change.details, change.time
                )
            await db.execute(SQL["label_prompt"], *version, list(event.labels))
        case events.PromptDeleted(prompt_id=id_):
            await db.execute(SQL["delete_prompt"], id_)
        case _:
            raise unknown_event(event)


def describe(event: Message) -> str:
    match event:
        case events.PromptSaved(name=name, version=version, labels=labels):
            labelled = f" as {', '.join(labels)}" if labels else ""
            return f'Saved version {version} of prompt "{name}"{labelled}'
        case events.PromptLabelled(name=name, version=version, labels=labels):
            return f'Labelled version {version} of prompt "{name}": {", ".join(labels) or "none"}'
        case events.PromptDeleted(name=name, version=version):
            return f'Deleted version {version} of prompt "{name}"'
    raise unknown_event(event)


PROMPTS = Projection(PROMPT.kind, apply, describe, SQL["forget_prompts"])
