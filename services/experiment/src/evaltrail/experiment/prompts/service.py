"""The RPCs on saved prompts, and finding a run's."""

from collections.abc import Sequence

from asyncpg import Record

from evaltrail.api.v1 import prompt_pb2 as api
from evaltrail.core import jsontext
from evaltrail.core.errors import Invalid, NotFound
from evaltrail.core.ids import new_id
from evaltrail.core.limits import check_name, check_names, check_size, check_text
from evaltrail.core.paging import Int32, page, page_size, read_cursor
from evaltrail.core.rpc.calls import Call
from evaltrail.core.store.commands import Turn
from evaltrail.core.store.store import Store
from evaltrail.core.times import timestamp
from evaltrail.events.v1 import experiment_pb2 as events
from evaltrail.experiment.prompts import chats
from evaltrail.experiment.shelf import PROMPT
from evaltrail.experiment.sql import SQL

LATEST = "latest"
LABELS_MAX = 100


def _prompt(row: Record) -> api.SavedPrompt:
    prompt = api.SavedPrompt(
        id=row["id"],
        project_id=row["project_id"],
        name=row["name"],
        version=row["version"],
        labels=row["labels"],
        created_at=timestamp(row["created_at"]),
    )
    prompt.MergeFromString(row["details"])
    prompt.variables.extend(chats.variables_of(prompt.template, prompt.messages))
    return prompt


def _checked_labels(labels: Sequence[str]) -> list[str]:
    check_names("labels", labels)
    if len(labels) > LABELS_MAX:
        raise Invalid(f"a version has at most {LABELS_MAX} labels")
    if LATEST in labels:
        raise Invalid(f'the label "{LATEST}" always means the newest version, and cannot be set')
    return list(dict.fromkeys(labels))


async def _list(
    store: Store, project_id: str | None, request: api.ListPromptsRequest
) -> api.ListPromptsResponse:
    store.require_whole(PROMPT.kind, project_id)
    size = page_size(request.limit)
    is_latest = request.label == LATEST
    found = await store.search(
        SQL["list_prompts"],
        *(project_id, request.name, "" if is_latest else request.label, request.version),
        is_latest or not (request.name or request.label or request.version),
        *(read_cursor(request.cursor, tuple[str, Int32, str]) or (None, None, None)),
        size + 1,
    )
    rows, cursor = page(found, size, lambda row: (row["name"], row["version"], row["id"]))
    return api.ListPromptsResponse(prompts=map(_prompt, rows), next_cursor=cursor)


async def pinned_prompt(store: Store, project_id: str, asked: api.Prompt) -> api.Prompt | None:
    """A run's own copy of its prompt."""
    messages = asked.messages if jsontext.is_given(asked.messages) else ""
    if not asked.name:
        if asked.label or asked.version:
            raise Invalid('a prompt\'s "label" or "version" needs its "name"')
        if not (asked.template or messages):
            return None
        chats.check_text(asked.template, messages)
        return api.Prompt(template=asked.template, messages=messages)
    if asked.template or messages or (asked.label and asked.version):
        raise Invalid('a prompt\'s "name" goes with a "label" or a "version", and nothing else')
    query = api.ListPromptsRequest(
        name=asked.name, label=asked.label, version=asked.version, limit=1
    )
    if found := (await _list(store, project_id, query)).prompts:
        saved = found[0]
        if saved.messages and not chats.is_messages(saved.messages):
            raise Invalid(f'the prompt "{saved.name}" has a placeholder, which a run cannot fill')
        return api.Prompt(
            template=saved.template,
            messages=saved.messages,
            name=saved.name,
            label=asked.label or None,
            version=saved.version,
        )
    which = asked.label or asked.version
    raise NotFound.of(PROMPT.noun, f"{asked.name}@{which}" if which else asked.name)


class PromptService:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def create_prompt(
        self, call: Call, request: api.CreatePromptRequest
    ) -> api.CreatePromptResponse:
        check_size("the prompt", request.ByteSize())
        check_name("name", request.name)
        chats.check_text(request.template, request.messages, is_for_a_run=False)
        jsontext.check("config", request.config)
        check_names("tags", request.tags)
        check_text("message", request.message)
        project_id, id_ = await call.project(request.project_id), new_id("prompt")
        saved = events.PromptSaved(
            prompt_id=id_, name=request.name, labels=_checked_labels(request.labels)
        )
        details = api.SavedPrompt(
            template=request.template or None,
            messages="" if request.template else request.messages,
            config=request.config,
            tags=request.tags,
            message=request.message,
        )

        async def create(turn: Turn) -> api.CreatePromptResponse:
            saved.version = await turn.db.fetchval(
                SQL["next_prompt_version"], project_id, request.name
            )
            await turn.record(PROMPT.entry(call, saved, id_, project_id), details=details)
            return api.CreatePromptResponse(prompt=_prompt(await PROMPT.find(turn.db, call, id_)))

        return await self._store.execute(call, PROMPT.entity(project_id), create)

    async def list_prompts(
        self, call: Call, request: api.ListPromptsRequest
    ) -> api.ListPromptsResponse:
        return await _list(self._store, await call.projects(request.project_id), request)

    async def get_prompt(self, call: Call, request: api.GetPromptRequest) -> api.GetPromptResponse:
        row = await PROMPT.read(self._store, call, request.prompt_id)
        return api.GetPromptResponse(prompt=_prompt(row))

    async def label_prompt(
        self, call: Call, request: api.LabelPromptRequest
    ) -> api.LabelPromptResponse:
        id_ = request.prompt_id

        async def label(turn: Turn, row: Record) -> api.LabelPromptResponse:
            if not request.HasField("labels"):
                raise Invalid('"labels" is missing; for other changes, save a new version')
            if (labels := _checked_labels(request.labels.values)) != row["labels"]:
                labelled = events.PromptLabelled(
                    prompt_id=id_, name=row["name"], version=row["version"], labels=labels
                )
                await turn.record(PROMPT.entry(call, labelled, id_, row["project_id"]))
            return api.LabelPromptResponse(prompt=_prompt(await PROMPT.find(turn.db, call, id_)))

        return await PROMPT.change(self._store, call, id_, api.LabelPromptResponse, label)

    async def delete_prompt(
        self, call: Call, request: api.DeletePromptRequest
    ) -> api.DeletePromptResponse:
        id_ = request.prompt_id

        async def delete(turn: Turn, row: Record) -> api.DeletePromptResponse:
            deleted = events.PromptDeleted(prompt_id=id_, name=row["name"], version=row["version"])
            await turn.record(PROMPT.entry(call, deleted, id_, row["project_id"]))
            return api.DeletePromptResponse()

        return await PROMPT.change(self._store, call, id_, api.DeletePromptResponse, delete)
