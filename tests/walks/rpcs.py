"""Every RPC that the protos declare, and how to send a sample to it over gRPC or REST."""

import importlib
import pkgutil

import grpc
import msgspec
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2

import evaltrail.api.v1
from evaltrail.api.v1.options_pb2 import ROLE_EDITOR
from evaltrail.core.rpc.declarations import methods_of
from evaltrail.gateway.rest.codec import codec_for
from evaltrail.gateway.rest.routes import Route

_FILES = [
    importlib.import_module(f"evaltrail.api.v1.{module.name}").DESCRIPTOR
    for module in pkgutil.iter_modules(evaltrail.api.v1.__path__)
    if module.name.endswith("_pb2")
]
METHODS = [
    *(m for file in _FILES for each in file.services_by_name.values() for m in methods_of(each)),
    *methods_of(trace_service_pb2.DESCRIPTOR.services_by_name["TraceService"], ROLE_EDITOR),
]
BY_NAME = {method.name: method for method in METHODS}
_ENDLESS = ("WatchAuditEvents",)


def message_of(method, sample):
    if not isinstance(sample, dict):
        return sample
    codec = codec_for(method.descriptor.input_type)
    sent = msgspec.json.decode(msgspec.json.encode(sample), type=codec.struct)
    return method.request_type(**codec.read([sent])[0])


def over_grpc(channel, method, sample, key, request_id="walk"):
    """The code, and the replies or else the error's message."""
    rpc = channel.stream_stream(
        method.path, method.request_type.SerializeToString, method.response_type.FromString
    )
    metadata = [("x-request-id", request_id), *([("x-api-key", key)] if key else [])]
    call = rpc(iter([message_of(method, sample)]), metadata=metadata, timeout=60)
    try:
        return grpc.StatusCode.OK, [next(call)] if method.name in _ENDLESS else list(call)
    except grpc.RpcError as error:
        return error.code(), error.details()
    finally:
        call.cancel()


def over_rest(http, base, method, sample, key):
    route, fields = Route(method), dict(sample)
    named = route.request.fields_by_name
    path = route.path.format(**{n: fields.pop(named[n].json_name) for n in route.path_fields})
    if route.is_upload:
        options = fields.pop("options")
        file = (options["fileName"], fields.pop("data"))
        content = {"data": fields, "files": {"file": file}}
    elif route.has_json_body:
        content = {"json": fields[method.rpc.takes] if method.rpc.takes else fields}
    else:
        content = {"params": fields}
    headers = {"x-api-key": key} if key else {}
    return http.request(route.verb, f"{base}/{path}", headers=headers, **content)
