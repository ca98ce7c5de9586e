"""What a run asks its model or agent about an item. No I/O."""

from typing import Any

import msgspec

from evaltrail.api.v1.connection_pb2 import PROVIDER_AGENT
from evaltrail.api.v1.experiment_pb2 import Row
from evaltrail.api.v1.run_pb2 import Run
from evaltrail.core import jsontext
from evaltrail.experiment.prompts import chats, templates


def values_of(row: Row) -> templates.Values:
    """The variables that the item fills. The expected output is never one."""
    values = templates.metadata_values(row.metadata)
    if not (row.input.lstrip().startswith("[") and chats.is_messages(row.input)):
        values |= {"input": row.input, **jsontext.members(row.input)}
    return values


class Questions:
    def __init__(self, run: Run, provider: int) -> None:
        self._run = run
        self._is_agent = provider == PROVIDER_AGENT
        self._template, self._messages = run.prompt.template, run.prompt.messages
        self.has_prompt = bool(self._template or self._messages)
        self.variables = chats.variables_of(self._template, self._messages)
        # Such messages, a system prompt for one, go before the item's own.
        self.is_preamble = bool(self._messages) and all(map(templates.is_metadata, self.variables))

    def about(self, row: Row) -> dict[str, Any]:
        if not self._is_agent:
            return self._chat(row)
        return {**self._for_agent(row), "itemId": row.dataset_item_id, "runId": self._run.id}

    def content(self, row: Row) -> bytes:
        """The same for any two questions that ask the same."""
        return msgspec.json.encode(self._for_agent(row) if self._is_agent else self._chat(row))

    def _for_agent(self, row: Row) -> dict[str, Any]:
        input_: Any = msgspec.Raw(row.input)
        if self._template:
            input_ = templates.render(self._template, values_of(row))
        elif self._messages:
            chat = self._chat(row)
            input_ = chat if "tools" in chat else chat["messages"]
        metadata = jsontext.members(row.metadata)
        sent = {key: metadata[key] for key in self._run.send_metadata if key in metadata}
        return {"input": input_, "metadata": sent}

    def _chat(self, row: Row) -> dict[str, Any]:
        own = chats.chat_in(row.input)
        if not self.has_prompt:
            return own or {"messages": [chats.user_says(jsontext.plain(row.input))]}
        messages = chats.rendered(self._template, self._messages, values_of(row))
        if own and self.is_preamble:
            return {**own, "messages": [*messages, *chats.split_messages(own["messages"])]}
        # Else the model would never see this item's input.
        if self.is_preamble and not (self.variables and chats.has_user_turn(self._messages)):
            messages.append(chats.user_says(jsontext.plain(row.input)))
        return {"messages": messages}
