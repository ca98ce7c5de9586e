"""What the protos declare about each RPC."""

import re
from dataclasses import dataclass
from typing import Any, cast

from google.protobuf.descriptor import Descriptor, MethodDescriptor, ServiceDescriptor
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from evaltrail.api.v1 import options_pb2


def option(descriptor: Any, extension: Any) -> Any:
    return descriptor.GetOptions().Extensions[extension]


def message_class(descriptor: Descriptor) -> type[Message]:
    return GetMessageClass(descriptor)


@dataclass(frozen=True)
class Method:
    name: str
    path: str
    host: str
    rpc: options_pb2.Rpc
    request_type: Any
    response_type: type[Message]
    descriptor: MethodDescriptor

    @property
    def python_name(self) -> str:
        return re.sub(r"(?<!^)(?=[A-Z])", "_", self.name).lower()

    @property
    def shape(self) -> str:
        """The name of gRPC's function for this kind of call, such as `unary_stream`."""
        streams = (self.descriptor.client_streaming, self.descriptor.server_streaming)
        return "_".join("stream" if streaming else "unary" for streaming in streams)


def methods_of(
    service: object, role: options_pb2.Role.ValueType = options_pb2.ROLE_UNSPECIFIED
) -> list[Method]:
    descriptor = cast(ServiceDescriptor, service)
    methods = [
        Method(
            method.name,
            f"/{descriptor.full_name}/{method.name}",
            option(descriptor, options_pb2.host),
            options_pb2.Rpc(role=role) if role else option(method, options_pb2.rpc),
            message_class(method.input_type),
            message_class(method.output_type),
            method,
        )
        for method in descriptor.methods
    ]
    if open_to_all := [method.name for method in methods if not method.rpc.role]:
        raise TypeError(f"no role is declared for {open_to_all}")
    return methods


def spelled(enum: Any, value: int) -> str:
    """An enum's value as users write it, such as `exact_match`."""
    prefix = enum.Name(0).removesuffix("UNSPECIFIED")
    return str(enum.Name(value)).removeprefix(prefix).lower()


def spelled_values(descriptor: Any) -> dict[int, str]:
    """The same for all of an enum's values but the unspecified one, by number."""
    unspecified, *values = descriptor.values
    prefix = unspecified.name.removesuffix("UNSPECIFIED")
    return {value.number: value.name.removeprefix(prefix).lower() for value in values}


def is_map(field: Any) -> bool:
    return bool(field.message_type) and bool(field.message_type.GetOptions().map_entry)


def is_list_wrapper(field: Any) -> bool:
    """A message that only holds `values` is a list that can be absent, or be a map's value."""
    return bool(field.message_type) and list(field.message_type.fields_by_name) == ["values"]
