"""Which traces a live evaluator scores, and what it sees of them. No I/O."""

import msgspec

from evaltrail.api.v1.evaluator_pb2 import Evaluator
from evaltrail.api.v1.experiment_pb2 import Row
from evaltrail.api.v1.trace_pb2 import Trace, TraceScore
from evaltrail.core import jsontext
from evaltrail.core.ids import derived_trace


def score_id(evaluator: Evaluator, trace: Trace) -> str:
    return derived_trace(evaluator.id, trace.trace_id)[0]


def is_chosen(evaluator: Evaluator, trace: Trace) -> bool:
    """The sample depends on the ids alone, so a trace that comes again gets no second chance."""
    rule, id_ = evaluator.live, score_id(evaluator, trace)
    return (
        rule.trace_name in ("", trace.name)
        and rule.environment in ("", trace.environment)
        and rule.model in ("", *trace.models)
        and set(rule.tags.values) <= set(trace.tags)
        and int(id_[:8], 16) < rule.sampling_rate * (1 << 32)
    )


def earlier_score(evaluator: Evaluator, trace: Trace) -> TraceScore | None:
    id_ = score_id(evaluator, trace)
    return next((score for score in trace.scores if score.id == id_), None)


def metadata_for(root_span_id: str) -> str:
    """A score names the root that it saw, and stands until the trace has another."""
    return jsontext.encode({"rootSpanId": root_span_id or None})


def is_due(evaluator: Evaluator, trace: Trace, root_span_id: str) -> bool:
    if earlier := earlier_score(evaluator, trace):
        return earlier.metadata != metadata_for(root_span_id)
    return is_chosen(evaluator, trace)


def _descend(value: str, keys: list[str]) -> str:
    if not keys:
        return value
    if value.lstrip().startswith("["):
        elements = msgspec.json.decode(value, type=list[msgspec.Raw])
        members = {
            str(n): each for n, each in (*enumerate(elements), *enumerate(elements, -len(elements)))
        }
    else:
        members = jsontext.members(value)
    # An attribute's own name has dots in it.
    for length in range(len(keys), 0, -1):
        if (key := ".".join(keys[:length])) in members:
            return _descend(jsontext.written(members[key]), keys[length:])
    return ""


def value_at(trace: Trace, path: str) -> str:
    """As JSON text, or empty if there is none. Without a span's name, attributes are the root's."""
    span_name, _, rest = path.rpartition(":")
    field, *keys = rest.split(".")
    if not span_name and field != "attributes":
        return _descend(getattr(trace, field), keys)
    spans = sorted(trace.spans, key=lambda span: span.HasField("parent_span_id"))
    values = (
        _descend(getattr(span, field), keys) for span in spans if span_name in ("", span.name)
    )
    return next(filter(None, values), "")


def row_for(evaluator: Evaluator, trace: Trace) -> Row:
    paths = {"input": "input", "output": "output", **evaluator.live.variables}
    values = {name: value for name, path in paths.items() if (value := value_at(trace, path))}
    metadata = {
        name.removeprefix("metadata."): msgspec.Raw(value)
        for name, value in values.items()
        if "." in name
    }
    return Row(
        input=values.get("input", '""'),
        output=values.get("output", ""),
        context=values.get("context", ""),
        tool_calls=values.get("tool_calls", ""),
        metadata=jsontext.encode(metadata),
    )
