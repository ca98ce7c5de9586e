"""The user's own program."""

from typing import Any

import msgspec

from evaltrail.api.v1.experiment_pb2 import Row
from evaltrail.core import jsontext
from evaltrail.experiment.models.wire import Dialect, Members, Reply, bearer

_NULL = msgspec.Raw(b"null")


class _Answer(msgspec.Struct, rename="camel"):
    output: msgspec.Raw
    context: msgspec.Raw = _NULL
    tool_calls: msgspec.Raw = _NULL
    metrics: dict[str, Any] | None = None
    trace_id: str | None = None


def _write(model: str, parameters: Members, question: Members) -> Members:
    settings = {"model": model, "parameters": parameters}
    return {**question, **{name: value for name, value in settings.items() if value}}


def _given(value: msgspec.Raw) -> str:
    return "" if value == _NULL else jsontext.written(value)


def _read(reply: bytes) -> Reply:
    answer = msgspec.json.decode(reply, type=_Answer)
    return Reply(
        Row(
            output=jsontext.written(answer.output),
            context=_given(answer.context),
            tool_calls=_given(answer.tool_calls),
            metrics={
                name: n for name, n in (answer.metrics or {}).items() if isinstance(n, int | float)
            },
            trace_id=answer.trace_id or None,
        )
    )


def agent(url: str, api_key: str) -> Dialect:
    return Dialect(url, bearer(api_key), _write, _read, 'JSON like {"output": ...}')
