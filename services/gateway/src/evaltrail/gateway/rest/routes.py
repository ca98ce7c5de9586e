"""The REST routes, as the protos declare them."""

import re
from dataclasses import dataclass
from typing import Any

from evaltrail.api.v1 import (
    access_pb2,
    audit_pb2,
    connection_pb2,
    dataset_pb2,
    erasure_pb2,
    evaluator_pb2,
    experiment_pb2,
    prompt_pb2,
    run_pb2,
    scheduler_pb2,
    trace_pb2,
)
from evaltrail.core.rpc.declarations import Method, methods_of

_FILES = (
    access_pb2,
    audit_pb2,
    dataset_pb2,
    experiment_pb2,
    connection_pb2,
    prompt_pb2,
    evaluator_pb2,
    run_pb2,
    scheduler_pb2,
    erasure_pb2,
    trace_pb2,
)


@dataclass(frozen=True)
class Route:
    method: Method

    @property
    def verb(self) -> str:
        return self.method.rpc.route.split()[0]

    @property
    def path(self) -> str:
        return self.method.rpc.route.split()[1]

    @property
    def request(self) -> Any:
        return self.method.descriptor.input_type

    @property
    def body(self) -> Any:
        """The descriptor of what the request's body holds."""
        takes = self.method.rpc.takes
        return self.request.fields_by_name[takes].message_type if takes else self.request

    @property
    def reply(self) -> Any:
        """The descriptor of what the response's body holds."""
        response: Any = self.method.descriptor.output_type
        body = self.method.rpc.body
        return response.fields_by_name[body].message_type if body else response

    @property
    def path_fields(self) -> list[str]:
        return re.findall(r"\{(\w+)\}", self.path)

    @property
    def is_upload(self) -> bool:
        """A stream of requests is a file in a form, whose other parts fill `options`."""
        return self.method.descriptor.client_streaming

    @property
    def is_download(self) -> bool:
        return bool(self.reply.name == "FilePart")

    @property
    def is_event_stream(self) -> bool:
        return self.method.descriptor.server_streaming and not self.is_download

    @property
    def has_json_body(self) -> bool:
        return self.verb in ("POST", "PUT", "PATCH") and not self.is_upload


def declared_methods() -> list[Method]:
    services = [each for file in _FILES for each in file.DESCRIPTOR.services_by_name.values()]
    return [method for service in services for method in methods_of(service)]


def declared_routes() -> list[Route]:
    return [Route(method) for method in declared_methods() if method.rpc.route]
